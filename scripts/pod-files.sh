#!/bin/sh
# Puts beneath ROOT what a worker image needs from the build. See src/guest/pod/pod.h.
set -eu
if [ $# -ne 2 ]; then
    echo "usage: $0 BUILD_DIR ROOT" >&2
    exit 2
fi
source=$(dirname "$0")/..
build=$1
root=$2
umask 022

mkdir -p "$root/opt/berth" "$root/etc" "$root/home" "$root/tmp" "$root/var/tmp" \
    "$root/var/lib/berth" "$root/usr/local/bin"
install -m 755 "$build/src/guest/guest" "$root/opt/berth/guest"
"$build/src/jail/pod-filter" >"$root/opt/berth/filter.bpf"
for folder in bash node python python/berth_kernel; do
    mkdir -p "$root/opt/berth/$folder"
    find "$source/kernels/$folder" -maxdepth 1 \( -name '*.sh' -o -name '*.js' -o -name '*.py' \) \
        -exec install -m 644 -t "$root/opt/berth/$folder" {} +
done
install -m 644 -t "$root/etc" "$source/src/jail/skeleton/etc/profile" \
    "$source/src/jail/skeleton/etc/pip.conf"
# Debian has no `python`, and people and models both type it.
ln -sf /usr/bin/python3 "$root/usr/local/bin/python"
