#!/bin/sh
# A session over plain HTTP. Set SANDBOX_API_KEY, and SANDBOX_URL unless it is the default.
set -eu

# The key goes by standard input, since other users can read a command's arguments.
api() {
    path=$1
    shift
    curl -sS --fail-with-body -H @- "${SANDBOX_URL:-http://127.0.0.1:7710}/v1/$path" "$@" <<END
Authorization: Bearer $SANDBOX_API_KEY
END
}

api sessions/curl-example/files/name.txt -X PUT -d 'world'
api run -d '{"session": "curl-example", "language": "bash", "code": "sed s/^/hello-/ name.txt"}'

# The same as events, a line each, while the code runs.
api run -N -H 'Accept: application/x-ndjson' -d '{"language": "bash", "code": "echo streamed"}'

api sessions/curl-example -X DELETE
