#!/bin/bash
# usage: make-root.sh IMAGE PACKAGE...
# Makes an ext4 image of this host's release. It needs no root.
set -euo pipefail
image=$1
shift
# shellcheck disable=SC1091 # It is the host's.
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
work=$(mktemp -d "$image.XXXX")
trap 'rm -rf "$work"' EXIT

# As root, a mount namespace takes mmdebstrap's mounts along when it ends.
apart=()
[ "$(id -u)" -ne 0 ] || apart=(unshare --mount)
"${apart[@]}" mmdebstrap --variant=apt --include="$*" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --format=tar "$release" - >"$work/root.tar"

mkdir "$work/root"
# shellcheck disable=SC2016 # The inner shell expands them.
fakeroot sh -ec 'tar -xpf "$1/root.tar" -C "$1/root" --numeric-owner --exclude="./dev/*"
    /sbin/mke2fs -q -t ext4 -d "$1/root" "$1/image" 4G' sh "$work"
mv "$work/image" "$image"
