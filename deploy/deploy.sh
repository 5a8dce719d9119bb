#!/bin/bash
# Publishes the images and installs or upgrades the chart, with both images pinned to digests.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
release=berth
namespace=berth
targets=(worker service) # The worker first, so that no service is ever without its companion.
build_options=()

usage() {
    cat <<'END'
usage: deploy/deploy.sh [OPTION...] REPOSITORY TAG [-- HELM_OPTION...]

Builds and pushes REPOSITORY/worker:TAG and REPOSITORY/service:TAG, then runs `helm upgrade
--install` with their digests. Give it your values each time, as in `-- --values mine.yaml`.

  --service-only     build only the service; refused unless the worker is in the registry
  --no-build         build nothing; refused unless both are in the registry
  --build=OPTION     pass OPTION to `buildah build`; may be repeated
  --release=NAME     the Helm release (berth)
  --namespace=NAME   its namespace (berth)
END
}

fail() {
    echo "deploy.sh: $1" >&2
    exit "${2:-1}"
}

# Prints REPOSITORY/TARGET@DIGEST. The raw manifest, so that an index of platforms stays one.
resolve() {
    local image=$repository/$1:$tag why
    if why=$(skopeo inspect --raw "docker://$image" 2>&1 >"$manifest"); then
        echo "$repository/$1@$(skopeo manifest-digest "$manifest")"
    elif grep -qiE 'manifest unknown|name unknown|not found' <<<"$why"; then
        fail "$image is not in the registry, so nothing was rolled out. A service works only with the worker of its own revision: run this without --service-only and --no-build to publish both."
    else
        fail "could not ask the registry for $image, so nothing was rolled out: $why"
    fi
}

publish() {
    buildah build --layers --file "$root/deploy/Containerfile" --target "$1" \
        --tag "$repository/$1:$tag" "${build_options[@]}" "$root"
    buildah push "$repository/$1:$tag"
}

words=()
while [ $# -gt 0 ]; do
    case $1 in
    --service-only) targets=(service) ;;
    --no-build) targets=() ;;
    --build=*) build_options+=("${1#*=}") ;;
    --release=*) release=${1#*=} ;;
    --namespace=*) namespace=${1#*=} ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    -*) fail "unknown option $1; see --help" 2 ;;
    *) words+=("$1") ;;
    esac
    shift
done
[ ${#words[@]} -eq 2 ] || { usage >&2 && exit 2; }
repository=${words[0]%/}
tag=${words[1]}
for program in helm skopeo ${targets[0]:+buildah}; do
    command -v "$program" >/dev/null || fail "$program is missing; install it and try again"
done
manifest=$(mktemp)
trap 'rm -f "$manifest"' EXIT

# Before a build is spent on it.
if [ "${targets[*]}" = service ]; then resolve worker >/dev/null; fi
for target in "${targets[@]}"; do publish "$target"; done
worker=$(resolve worker)
service=$(resolve service)

echo "Rolling out $service with $worker"
helm upgrade --install "$release" "$root/deploy/chart" --namespace "$namespace" --create-namespace \
    "$@" --set-string "image=$service" --set-string "workers.image=$worker"
