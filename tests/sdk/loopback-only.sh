#!/bin/sh
# Runs a command in a new network namespace that has only loopback. E2B's SDKs call its cloud
# whenever a setting is missing, so they never run anywhere else.
set -eu

if [ "$(id -u)" -eq 0 ]; then
    exec unshare --net sh -ec 'ip link set lo up; exec "$@"' sh "$@"
fi
# The capabilities that come with the user namespace are kept only to bring loopback up.
exec unshare --map-current-user --keep-caps --net \
    sh -ec 'ip link set lo up; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh "$@"
