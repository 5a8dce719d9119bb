#!/bin/bash
# enter.sh ROOT COMMAND...
# Runs the command as PID 1 of a system whose files are ROOT, in cgroups beneath ours. It shares only
# the network. It pivots, since a process in a chroot may not make user namespaces.
set -euo pipefail
umask 022

hierarchies() {
    findmnt -rn -t cgroup,cgroup2 -o TARGET | grep -E '^/sys/fs/cgroup(/(memory|pids|cpu.*|systemd|unified))?$' |
        grep -v cpuset
}

# The folder of our cgroup in the hierarchy that is mounted at $1.
own_cgroup() {
    local name=${1##*/}
    case $name in cgroup | unified) name= ;; systemd) name=name=systemd ;; esac
    echo "$1$(awk -F: -v name="$name" '$2 == name { print $3 }' /proc/self/cgroup)"
}

if [ $$ -ne 1 ]; then
    made=()
    for mount in $(hierarchies); do made+=("$(mktemp -d "$(own_cgroup "$mount")/system.XXXXXX")"); done
    chmod 755 "${made[@]}"
    trap 'find "${made[@]}" -depth -type d -delete' EXIT
    (
        for folder in "${made[@]}"; do echo 0 >"$folder/cgroup.procs"; done
        exec unshare --mount --pid --ipc --uts --cgroup --kill-child "$0" "$@"
    )
    exit
fi

root=$1
shift
mount --bind "$root" "$root"
cd "$root"
mount -t tmpfs -o mode=755 tmpfs run
mount -t proc proc proc
if [[ $1 == */systemd ]]; then
    # It would change the host's kernel settings. Jails need one /proc with nothing over it.
    mount --bind -o ro proc/sys proc/sys
    mkdir -m 700 run/host && mkdir run/host/proc && mount -t proc proc run/host/proc
fi
mount -t sysfs -o ro sysfs sys
[ -e /sys/fs/cgroup/cgroup.controllers ] || mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
for mount in $(hierarchies); do
    read -r type options < <(findmnt -rn -o FSTYPE,FS-OPTIONS "$mount")
    mkdir -p ".$mount"
    mount -t "$type" -o "$options" "$type" ".$mount"
done

mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/pts && mkdir -m 1777 dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
for name in null zero full random urandom tty; do cp -a "/dev/$name" dev/; done
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin && ln -s fd/1 dev/stdout && ln -s fd/2 dev/stderr

pivot_root . mnt
hash -r
umount -l /mnt
exec env -i container=berth-test HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
