#!/bin/bash
# Runs pytest in the virtual machine. Its output goes to the second serial port, and its status to
# the third. run.py wrote the file `command`.
set -eu
stty -F /dev/ttyS1 -opost
exec >/dev/ttyS1 2>&1
echo "Linux $(uname -r), $(systemctl --version | head -n 1), $(stat -fc %T /sys/fs/cgroup)"

# A cgroup that hands its controllers down may hold no process.
export BERTH_CGROUP=/sys/fs/cgroup/system.slice/tests.service
mkdir "$BERTH_CGROUP/pytest"
echo 0 >"$BERTH_CGROUP/pytest/cgroup.procs"
echo '+memory +pids +cpu' >"$BERTH_CGROUP/cgroup.subtree_control"

status=0
BERTH_SCOPES=1 sh ./command || status=$?
echo "$status" >/dev/ttyS2
