# shellcheck shell=bash
# Runs a command on an E2B sandbox: supervise.sh MARK PROGRAM [ARGUMENT]...
#
# E2B signals one process only, and reports an end only once every holder of the output pipes has
# closed them. So the command gets a process group, which SIGTERM to this shell kills, and its end is
# told on both pipes, by MARK and the status in three digits.
#
# It sets no variable, since one of that name may be on its way to the command.

finish() {
    printf '\377%s%03d' "$1" "$2"
    printf '\377%s%03d' "$1" "$2" >&3
    exit "$2"
}

# What this shell has to say of its job is not the command's output.
exec 3>&2 2>/dev/null
trap 'kill -KILL -- "-$!"; wait; finish "$1" 137' TERM
set -m
"${@:2}" 2>&3 3>&- &
set +m
wait "$!"
finish "$1" "$?"
