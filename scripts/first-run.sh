#!/bin/bash
# The end of `make run`: starts the service, runs a first cell through it, says what to try next,
# and stays until Ctrl-C.
set -euo pipefail
berth=$1
unset SANDBOX_URL

if "$berth" status >/dev/null 2>&1; then
    echo "A service is already running here:"
    exec "$berth" status
fi

# On cgroup v2, limits need a cgroup that is ours alone, and systemd hands those out.
launcher=(systemd-run --quiet --scope -p Delegate=yes)
[ "$(id -u)" -eq 0 ] || launcher+=(--user)
"${launcher[@]}" true 2>/dev/null || launcher=()

"${launcher[@]}" "$berth" serve &
service=$!
trap 'kill "$service" 2>/dev/null; wait "$service"' EXIT
trap 'exit 0' INT TERM
until status=$("$berth" status 2>/dev/null); do
    kill -0 "$service" 2>/dev/null || exit 1
    sleep 0.1
done

if [ "$(id -u)" -eq 0 ]; then
    state=/var/lib/berth
else
    state=${XDG_STATE_HOME:-$HOME/.local/state}/berth
fi
key=${SANDBOX_API_KEY:-$(cat "${SANDBOX_STATE_DIR:-$state}/key")}
url=$(grep -E -o -m 1 'https?://[^,]*' <<<"$status")

printf '\nA first cell, from a fresh sandbox:\n\n'
"$berth" run -c 'import pandas as pd
pd.DataFrame({"city": ["Oslo", "Lima", "Oslo"], "sold": [3, 5, 4]}).groupby("city").sum()'

cat <<TEXT

Berth is running. Ctrl-C stops it. Its admin page is $url/admin, and takes this key:

    export SANDBOX_URL=$url
    export SANDBOX_API_KEY=$key

In another terminal, try:

    $berth run examples/sales.py
    $berth run -l bash -c 'id; ls /'
    $berth status
    curl \$SANDBOX_URL/v1/run -H "Authorization: Bearer \$SANDBOX_API_KEY" -d '{"code": "1 + 2"}'

TEXT
wait "$service"
