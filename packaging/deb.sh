#!/bin/bash
# usage: packaging/deb.sh BUILD_DIR
# Makes BUILD_DIR/berth.deb for the release that it runs on. It needs no root.
set -euo pipefail
build=$(realpath "${1:?name the build folder}")
cd "$(dirname "$0")/.."
umask 022

# dpkg's tools expect a folder named debian.
work=$(mktemp -d "$build/deb.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/debian/berth
doc=$root/usr/share/doc/berth

version=${DEB_VERSION:-$("$build/berth" --version | cut -d ' ' -f 2)}
# Whoever makes the package answers for it.
name=$(git config user.name 2>/dev/null || id -un)
address=$(git config user.email 2>/dev/null || echo "$(id -un)@$(uname -n)")
maintainer=${DEB_MAINTAINER:-$name <$address>}
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

DESTDIR=$root packaging/install.sh "$build/berth" /usr
strip --remove-section=.comment --remove-section=.note "$root/usr/bin/berth"
mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
# It may come to hold secrets. systemd reads it as root.
install -D -m 600 packaging/berth.env "$root/etc/berth/berth.env"
rm "$root/usr/share/berth/berth.env"
install -D -m 644 packaging/debian/lintian-overrides "$root/usr/share/lintian/overrides/berth"
install -D -m 644 -t "$doc" packaging/debian/copyright README.md
install -D -m 644 -t "$doc/docs" docs/*.md
printf 'berth (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -R -u -d "@$SOURCE_DATE_EPOCH")" >"$doc/changelog"
gzip -9n "$doc/changelog" "$root/usr/share/man/man1/berth.1"

install -D -m 755 -t "$root/DEBIAN" packaging/debian/{postinst,prerm,postrm}
echo /etc/berth/berth.env >"$root/DEBIAN/conffiles"
(cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)

control=$(<packaging/debian/control)
printf '%s\n' "${control/@MAINTAINER@/"$maintainer"}" >"$work/debian/control"
zcat "$doc/changelog.gz" >"$work/debian/changelog"
sandbox=$(scripts/install-deps.sh --list sandbox)
cd "$work"
dpkg-shlibdeps "$root/usr/bin/berth"
dpkg-gencontrol -Pdebian/berth "-Vsandbox:Depends=${sandbox// /, }"
dpkg-deb --root-owner-group --build "$root" "$build/berth.deb" >/dev/null
echo "Made $build/berth.deb. Install it with: sudo apt install $build/berth.deb"
