#!/bin/bash
# usage: packaging/install.sh PROGRAM PREFIX, or packaging/install.sh --remove PREFIX
# Puts Berth's files beneath $DESTDIR$PREFIX, or takes them away.
set -euo pipefail
program=${1:?name the program, or --remove}
prefix=${2:?name the prefix}
[[ $prefix != \~/* ]] || prefix=$HOME/${prefix:2}
here=$(dirname "$0")
umask 022

if [[ ! $prefix =~ ^/[[:alnum:]/._+-]*$ ]]; then
    echo "PREFIX must be an absolute path of letters, digits and /._+-, and it is: $prefix" >&2
    exit 2
fi
root=${DESTDIR-}${prefix%/}

# place MODE PATH COMMAND...: what the command prints becomes the file.
place() {
    local mode=$1 path=$root/$2
    shift 2
    if [ "$program" = --remove ]; then
        rm -f "$path"
        return
    fi
    mkdir -p "${path%/*}"
    "$@" >"$path.new"
    chmod "$mode" "$path.new"
    mv -f "$path.new" "$path"
}

fill() {
    sed "s|@BINDIR@|${prefix%/}/bin|" "$here/$1"
}

manual() {
    env -i "$program" manual "$1"
}

place 755 bin/berth cat "$program"
place 644 share/man/man1/berth.1 manual man
place 644 share/bash-completion/completions/berth manual bash
place 644 share/zsh/site-functions/_berth manual zsh
place 644 share/fish/vendor_completions.d/berth.fish manual fish
place 644 lib/systemd/system/berth.service fill berth.service
place 644 lib/sysusers.d/berth.conf fill sysusers.conf
for file in apparmor as-root.conf berth.env; do place 644 "share/berth/$file" fill "$file"; done

if [ "$program" = --remove ] && [ -d "$root/share/berth" ]; then
    rmdir --ignore-fail-on-non-empty "$root/share/berth"
fi
