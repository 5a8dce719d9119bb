#!/bin/bash
# container.sh IMAGE FOLDER ARGUMENT...
# As PID 1 of new namespaces, becomes a container like a restricted pod's, and runs the guest in it.
# FOLDER is an empty one to mount on. BEFORE may hold commands to run at the root before it is entered.
set -eu
image=$1
cd "$2"
shift 2
umask 022

mount -t tmpfs tmpfs "$PWD"
cd "$PWD"
mkdir root volume
mount --bind "$image" root
mount -t tmpfs -o size=48m tmpfs volume
for path in home tmp var/tmp var/lib/berth; do
    mkdir -m 777 "volume/${path//\//-}"
    mount --bind "volume/${path//\//-}" "root/$path"
done

cd root
for path in usr etc/alternatives; do mount --bind -o ro "/$path" "$path"; done
mount -t proc proc proc
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/pts dev/shm dev/mqueue
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
mount -t mqueue mqueue dev/mqueue
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
touch dev/{null,zero,random,urandom,termination-log}
for name in null zero random urandom; do mount --bind "/dev/$name" "dev/$name"; done
install -m 666 /dev/null ../volume/log
mount --bind ../volume/log dev/termination-log
# One that no list names, and whose root the user owns.
mount -t tmpfs -o uid=1000,gid=1000 tmpfs 'mnt/one more'
mount -o remount,bind,ro .
eval "${BEFORE-}"

python3 -ISc 'import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up'
pivot_root . media
umount -l /media
exec setpriv --reuid 1000 --regid 1000 --clear-groups --no-new-privs --bounding-set -all \
    /opt/berth/guest pod "$@"
