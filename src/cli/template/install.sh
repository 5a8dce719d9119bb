#!/bin/bash
# What `berth template create` runs in its sandbox. The arguments are pip's.
set -eu
umask 022
cd ~/.berth-template
if ! python=$(command -v python3) || ! "$python" -c 'import pip' 2>/dev/null; then
    echo "The template has no python3 with pip. Add that to its image, or to the host." >&2
    exit 1
fi

# Without root, pip installs where it can: in /usr/local or in ~/.local.
as_root=()
if sudo -n true 2>/dev/null; then as_root=(sudo -n -E -H); fi
"${as_root[@]}" "$python" -m pip install --no-input --no-cache-dir --no-warn-script-location "$@"
cd
"${as_root[@]}" rm -rf ~/.berth-template
