#!/bin/bash
# usage: make-kernel.sh FOLDER PACKAGE
# Makes FOLDER, with the package's kernel as vmlinuz and its modules as modules.img.
set -euo pipefail
PATH=$PATH:/usr/sbin
work=$(mktemp -d "$1.XXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$2"
dpkg-deb -x ./*.deb .
[ -d lib ] || ln -s usr/lib lib

# With these built in, no initrd is needed. Debian's cloud kernels have them.
for option in EXT4_FS BLK_DEV_NVME; do
    grep -qx "CONFIG_$option=y" boot/config-* ||
        { echo "$2 lacks CONFIG_$option=y. Choose a cloud kernel." >&2 && exit 1; }
done
depmod -b . "$(ls lib/modules)"
mkdir made
mv boot/vmlinuz-* made/vmlinuz
mke2fs -q -t ext4 -d lib/modules made/modules.img 1G >/dev/null
mv made "$1"
