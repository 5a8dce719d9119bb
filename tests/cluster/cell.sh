# The cell that the clients run. It reports which jail it is in, when it ran, and what it found.
# shellcheck shell=bash disable=SC2154 # Its caller sets name, bytes, mark and seconds.
read -r began _ </proc/uptime
# The number of a namespace comes back, but not with the same start time of its first process.
read -ra guest </proc/1/stat
jail=$(readlink /proc/self/ns/pid)@${guest[21]}

if [ -n "$name" ]; then
    head -c "$bytes" /dev/urandom >"$name.kept"
    # Each of these makes garbage of the one before.
    head -c "$bytes" /dev/urandom >scratch
fi
(exec -a "$mark" sleep "$seconds") 2>/dev/null
if compgen -G '*.kept' >/dev/null; then sha256sum -- *.kept; fi

read -r ended _ </proc/uptime
echo "$jail $began $ended"
