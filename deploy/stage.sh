#!/bin/bash
# usage: deploy/stage.sh BUILD_DIR FOLDER
# Puts into FOLDER what the images take from a build: `berth`, the list of the Debian packages with
# its libraries, and the files of a worker.
set -euo pipefail
build=${1:?name the build folder}
folder=${2:?name the folder to fill}

mkdir -p "$folder/worker"
install -m 755 "$build/berth" "$folder/berth"
objdump -p "$build/berth" | awk -v arch="$(gcc -print-multiarch)" '$1 == "NEEDED" { print "*/" arch "/" $2 }' |
    xargs dpkg-query --search | cut -d: -f1 | sort -u >"$folder/libraries"
"$(dirname "$0")/../scripts/pod-files.sh" "$build" "$folder/worker"
