#!/bin/bash
# Installs what is missing for each GROUP (see packages_of), and says what first.
# With --list, it only prints one group's Debian packages.
# Debian packages need root or sudo. Other tools go into build/tools and node_modules.
set -euo pipefail
cd "$(dirname "$0")/.."

RUFF_VERSION=0.16.9
NODE_VERSION=22
KUBERNETES_VERSION=1.34
tools=$PWD/build/tools

# Sandboxes see only /usr. Debian's npm conflicts with a Node that brings its own, as NodeSource's does.
npm_if_missing() {
    PATH=/usr/local/bin:/usr/bin command -v npm >/dev/null || echo npm
}

packages_of() {
    case $1 in
    build)
        echo gcc libc6-dev make meson ninja-build pkg-config python3 libarchive-dev \
            libcurl4-openssl-dev libhiredis-dev libjansson-dev libmicrohttpd-dev libpq-dev \
            libseccomp-dev libsqlite3-dev libssl-dev libxxhash-dev libyaml-dev libzstd-dev zlib1g-dev
        ;;
    sandbox)
        echo python3-ipython python3-cloudpickle python3-numpy python3-pandas python3-matplotlib \
            python3-scipy python3-openpyxl python3-pil python3-jinja2 python3-pip nodejs \
            node-acorn esbuild git curl procps sudo
        ;;
    test)
        echo libcmocka-dev python3-pytest python3-pytest-xdist python3-hypothesis python3-httpx \
            python3-venv python3-setuptools python3-wheel util-linux mount iproute2 openssl \
            buildah zstd "$(npm_if_missing)"
        ;;
    kubernetes) echo buildah skopeo mmdebstrap runc containernetworking-plugins dnsmasq-base iptables ;;
    fuzz) echo clang libclang-rt-dev libcmocka-dev ;;
    package) echo dpkg-dev binutils ;;
    install) echo mmdebstrap lintian podman runc ;;
    vm) echo qemu-system-x86 mmdebstrap uidmap fakeroot e2fsprogs kmod ;;
    bench) echo bubblewrap runc python3-ipykernel python3-pytest util-linux iproute2 ;;
    lint) echo clang-format clang-tidy mypy shellcheck python3-venv "$(npm_if_missing)" ;;
    *) echo "unknown group $1" >&2 && return 1 ;;
    esac
}

# Fedora's names for the groups that Berth itself needs.
fedora_packages_of() {
    case $1 in
    build)
        echo gcc make meson ninja-build pkgconf-pkg-config python3 libarchive-devel libcurl-devel \
            hiredis-devel jansson-devel libmicrohttpd-devel libpq-devel libseccomp-devel \
            sqlite-devel openssl-devel xxhash-devel libyaml-devel libzstd-devel zlib-devel
        ;;
    sandbox)
        echo python3-ipython python3-cloudpickle python3-numpy python3-pandas python3-matplotlib \
            python3-scipy python3-openpyxl python3-pillow python3-jinja2 python3-pip nodejs \
            git-core curl procps-ng sudo
        ;;
    esac
}

have() {
    PATH=$tools/bin:$PATH command -v "$1" >/dev/null
}

is_installed() {
    # Some names are only provided by another package, as pkg-config is by pkgconf.
    dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides},\n' |
        grep -E "^installed( .*,)? ${1//+/\\+}( \\(.*\\))?," >/dev/null
}

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Berth needs your system's counterparts of: $*" >&2
        return
    fi
    local missing=() as_root=() package
    for package; do is_installed "$package" || missing+=("$package"); done
    [ ${#missing[@]} -gt 0 ] || return 0

    echo "Installing with apt-get: ${missing[*]}"
    if [ "$(id -u)" -ne 0 ]; then
        as_root=(sudo)
        if ! command -v sudo >/dev/null || ! sudo true; then
            echo "That needs root. Ask an administrator to run this, then try again:" >&2
            echo "    apt-get install --no-install-recommends ${missing[*]}" >&2
            exit 1
        fi
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Puts the files of each package into the folder. Installing them would start servers.
unpack_packages() {
    local folder=$1 file
    shift
    rm -rf "$folder"
    mkdir -p "$folder" "$tools/bin"
    (cd "$folder" && apt-get download -qq "$@" 2>/dev/null) || return 1
    for file in "$folder"/*.deb; do dpkg-deb -x "$file" "$folder" && rm "$file" || return 1; done
}

learn_of_package() {
    if [ "$(id -u)" -eq 0 ] && ! apt-cache show "$1" >/dev/null 2>&1; then apt-get update -qq; fi
}

dependencies_of() {
    apt-cache depends "$@" | sed -n 's/^  Depends: //p' | sort -u
}

unpack_promtool() {
    if have promtool; then return; fi
    command -v apt-get >/dev/null || return 0
    local package=prometheus folder=$tools/promtool
    learn_of_package "$package"
    if apt-cache show promtool 2>/dev/null | grep '^Package:' >/dev/null; then package=promtool; fi
    echo "Unpacking promtool from the package $package into build/tools"
    if unpack_packages "$folder" "$package"; then
        mv "$folder/usr/bin/promtool" "$tools/bin/"
    else
        echo "It could not be downloaded, so the test of /metrics that needs it cannot run." >&2
    fi
    rm -rf "$folder"
}

unpack_postgresql() {
    local folder=$tools/postgresql initdb='usr/lib/postgresql/*/bin/initdb' server client
    if compgen -G "/$initdb" >/dev/null || compgen -G "$folder/$initdb" >/dev/null; then return; fi
    command -v apt-get >/dev/null || return 0
    learn_of_package postgresql
    server=$(dependencies_of postgresql | grep -xE 'postgresql-[0-9]+') || server=postgresql
    client=${server/-/-client-}
    echo "Unpacking $server and $client into build/tools"
    if unpack_packages "$folder" "$server" "$client"; then
        # LLVM is only for compiling queries, which the tests turn off.
        rm -rf "$folder"/usr/lib/postgresql/*/lib/bitcode "$folder"/usr/share/locale
        # shellcheck disable=SC2046 # It is a list of words.
        install_packages tzdata $(dependencies_of "$server" "$client" | grep '^lib' | grep -v llvm)
    else
        echo "They could not be downloaded, so the tests that need PostgreSQL cannot run." >&2
    fi
}

# Installs PACKAGE from conda-forge into build/tools, and links the PROGRAMs that follow into bin.
install_from_conda() {
    local folder=${1%%=*} program
    command -v micromamba >/dev/null || return 1
    echo "Installing $1 into build/tools"
    rm -rf "${tools:?}/$folder"
    micromamba create -y -q -p "$tools/$folder" -c conda-forge "$1" || return 1
    mkdir -p "$tools/bin"
    for program in "${@:2}"; do ln -sf "../$folder/bin/$program" "$tools/bin/"; done
}

install_valkey() {
    if have valkey-server || install_from_conda valkey-server valkey-server || have redis-server; then
        return
    fi
    # This package has the server, under another name. The package redis-server would start it.
    install_packages redis-tools
    mkdir -p "$tools/bin"
    ln -sf /usr/bin/redis-check-rdb "$tools/bin/redis-server"
}

install_minio() {
    have minio || install_from_conda minio-server minio ||
        echo "The tests of the object store cannot run: put minio, or micromamba, on PATH." >&2
}

# Ubuntu has no such package. In a subshell, since a user who cannot install it goes on without.
install_chromium() {
    have chromium || (install_packages chromium) ||
        echo "The admin page cannot be tested: put chromium on PATH." >&2
}

# Into a folder of their own, so that no other test finds this containerd or etcd on its PATH.
install_kubernetes() {
    local folder=$tools/kubernetes
    [ ! -x "$folder/bin/docker-registry" ] || return 0
    if ! command -v micromamba >/dev/null || ! command -v apt-get >/dev/null; then
        echo "The tests on Kubernetes cannot run: their tools come through micromamba and apt-get." >&2
        return
    fi
    echo "Installing Kubernetes $KUBERNETES_VERSION, etcd, Helm, containerd and a registry into build/tools"
    rm -rf "$folder"
    micromamba create -y -q -p "$folder" -c conda-forge "kubernetes-server=$KUBERNETES_VERSION" \
        "kubernetes-client=$KUBERNETES_VERSION" etcd kubernetes-helm
    learn_of_package containerd
    if unpack_packages "$folder/debian" containerd docker-registry; then
        mv "$folder"/debian/usr/bin/{containerd,containerd-shim-runc-v2,docker-registry} "$folder/bin/"
    else
        echo "They could not be downloaded, so the tests on Kubernetes cannot run." >&2
    fi
    rm -rf "$folder/debian"
}

suits_e2b() {
    local version
    version=$("$1" --version 2>/dev/null) &&
        [[ $version != v21.* ]] && printf 'v20.18.1\n%s\n' "$version" | sort -CV
}

# Under a name of its own, so that everything else is still tested on the system's Node.
link_sdk_node() {
    suits_e2b "$tools/bin/sdk-node" && return
    mkdir -p "$tools/bin"
    rm -f "$tools/bin/sdk-node"
    if suits_e2b node; then
        ln -s "$(command -v node)" "$tools/bin/sdk-node"
    else
        install_from_conda "nodejs=$NODE_VERSION" && ln -s ../nodejs/bin/node "$tools/bin/sdk-node"
    fi
}

# Each argument is a folder with a lock file.
install_sdks() {
    if ! link_sdk_node; then
        echo "E2B's and MCP's SDKs and the browser's driver need Node 20.18.1, or 22 or later, so nothing that uses them can run." >&2
        echo "Put such a Node, or micromamba, on PATH and try again." >&2
        return
    fi
    local PATH=$tools/nodejs/bin:$PATH folder
    for folder; do
        [ "$folder/node_modules/.package-lock.json" -nt "$folder/package-lock.json" ] && continue
        command -v npm >/dev/null || install_packages npm
        echo "Installing pinned SDKs into $folder/node_modules"
        npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund --loglevel=error >/dev/null ||
            echo "They could not be installed, so nothing that uses them can run." >&2
    done
}

install_ruff_from_pypi() {
    echo "Installing ruff $RUFF_VERSION into build/tools, with pip"
    rm -rf "$tools/ruff"
    /usr/bin/python3 -m venv "$tools/ruff"
    "$tools/ruff/bin/pip" install -q "ruff==$RUFF_VERSION"
    mkdir -p "$tools/bin"
    ln -sf ../ruff/bin/ruff "$tools/bin/ruff"
}

install_linters() {
    if [ "$("$tools/bin/ruff" --version 2>/dev/null)" != "ruff $RUFF_VERSION" ]; then
        install_from_conda "ruff=$RUFF_VERSION" ruff || install_ruff_from_pypi
    fi
    if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
        echo "Installing ESLint and TypeScript into node_modules"
        npm ci --silent
    fi
}

if [ "${1-}" = --list ]; then
    packages_of "$2"
    exit
fi

wanted=
fedora=
for group; do
    wanted+=" $(packages_of "$group")"
    fedora+=" $(fedora_packages_of "$group")"
done
# shellcheck disable=SC2086 # They are lists of words.
if grep -Eqs '^ID(_LIKE)?=.*fedora' /etc/os-release; then
    rpm -q --quiet --whatprovides $fedora ||
        echo "Berth needs these, and installs nothing on Fedora: sudo dnf install" $fedora >&2
else
    install_packages $wanted
fi
for group; do
    case $group in
    test)
        unpack_promtool
        unpack_postgresql
        install_valkey
        install_minio
        install_sdks tests/sdk/e2b-* tests/sdk/mcp tests/sdk/browser
        # It is large, and of no use without its driver.
        [ ! -d tests/sdk/browser/node_modules ] || install_chromium
        ;;
    kubernetes) install_kubernetes ;;
    bench)
        install_sdks tests/sdk/e2b-*
        install_valkey
        ;;
    lint) install_linters ;;
    esac
done
