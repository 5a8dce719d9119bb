#!/bin/bash
# usage: confine.sh STATE
# Runs a one-node cluster until standard input ends, with its files in the empty folder STATE.
#
# A kubelet takes the machine for its own: it makes cgroups at the root, and sets sysctls that
# decide whether the kernel panics. So the node gets its own namespaces, child cgroups that look
# like roots, and copies of those sysctls. All of it ends with its PID 1. Needs cgroup v1.
set -euo pipefail

LIFETIME_SECONDS=240
HIERARCHIES=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)
KUBELET_SYSCTLS=(vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes)

here=$(dirname "$(realpath "$0")")
cgroups=()

make_cgroups() {
    local hierarchy parent child
    for hierarchy in "${HIERARCHIES[@]}"; do
        parent=/sys/fs/cgroup/$hierarchy$(sed -nE "s/^[0-9]+:(name=)?$hierarchy://p" /proc/self/cgroup)
        child=${parent%/}/berth-node-$$
        mkdir "$child"
        cgroups+=("$child")
        if [ "$hierarchy" = cpuset ]; then
            cat "$parent/cpuset.cpus" >"$child/cpuset.cpus"
            cat "$parent/cpuset.mems" >"$child/cpuset.mems"
        fi
    done
}

# A cgroup stays busy for a moment after its last process has gone.
remove_cgroups() {
    local cgroup deadline=$((SECONDS + 30))
    for cgroup in "${cgroups[@]}"; do
        until find "$cgroup" -depth -type d -delete 2>/dev/null; do
            if [ "$SECONDS" -ge "$deadline" ]; then
                echo "could not remove $cgroup" >&2
                break
            fi
            sleep 0.1
        done
    done
}

enter() (
    for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
    exec env -i PATH="$PATH" HOME="$PWD" timeout --signal KILL "$LIFETIME_SECONDS" \
        unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
        --propagation private "$here/confine.sh" "$PWD"
)

mount_own_cgroups() {
    local hierarchy
    umount --recursive /sys
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for hierarchy in "${HIERARCHIES[@]}"; do
        mkdir "/sys/fs/cgroup/$hierarchy"
        mount -t cgroup -o "${hierarchy/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$hierarchy"
        # Only a real root has this file.
        if [ -e "/sys/fs/cgroup/$hierarchy/release_agent" ]; then
            echo "the machine's root of the $hierarchy hierarchy is in reach" >&2
            exit 1
        fi
    done
}

# Those under net/ belong to the network namespace, and stay writable.
shield_sysctls() {
    local name
    mkdir -p sysctl/net
    mount --bind /proc/sys/net sysctl/net
    mount --bind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    mount --move sysctl/net /proc/sys/net
    for name in "${KUBELET_SYSCTLS[@]}"; do
        cat "/proc/sys/$name" >"sysctl/${name//\//.}"
        mount --bind "sysctl/${name//\//.}" "/proc/sys/$name"
    done
}

shield_files() {
    local folder
    mount --bind /dev/null /dev/kmsg
    for folder in /run /var/lib /var/log /opt; do
        mkdir -p "root$folder"
        mount --bind "root$folder" "$folder"
    done
}

cd "$1"
if [ $$ -ne 1 ]; then
    trap remove_cgroups EXIT
    make_cgroups
    enter
else
    mount_own_cgroups
    shield_sysctls
    shield_files
    hostname localhost
    # The kubelet needs shared mounts. They were made private above, so none reaches the host.
    mount --make-rshared /
    exec "$here/start.sh"
fi
