#!/bin/bash
# The node's PID 1, which confine.sh starts in the state folder. Prints a line once the network is
# there, and ends when standard input does. Each program writes NAME.log.
set -euo pipefail
[ $$ -eq 1 ] || { echo "start this through confine.sh" >&2 && exit 1; }

NODE=10.88.0.1
SERVICES=10.96.0.0/24
here=$(dirname "$0")

start() {
    "$@" >"$1.log" 2>&1 </dev/null &
}

make_network() {
    ip link set lo up
    # Without an address of its own, a bridge changes it as pods come and go.
    ip link add cni0 address 02:00:0a:58:00:01 type bridge
    ip address add "$NODE/24" dev cni0
    ip link set cni0 up
    ip route add "$SERVICES" dev cni0
    mkdir -p /run/cni.d names
    cp "$here/pods.conflist" /run/cni.d/
}

make_credentials() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >tokens.csv
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=api \
        -addext "subjectAltName=IP:$NODE,IP:${SERVICES%0/24}1" -keyout api.key -out ca.crt 2>/dev/null
    (umask 077 && sed "s/TOKEN/$token/" "$here/kubeconfig.yaml" >kubeconfig)
}

start_control_plane() {
    start etcd --data-dir etcd --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:2380 \
        --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
    start kube-apiserver --etcd-servers http://127.0.0.1:2379 --authorization-mode RBAC \
        --bind-address "$NODE" --advertise-address "$NODE" --service-cluster-ip-range "$SERVICES" \
        --tls-cert-file ca.crt --tls-private-key-file api.key --token-auth-file tokens.csv \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --service-account-issuer "https://$NODE:6443" --kubelet-preferred-address-types Hostname
    until kubectl --kubeconfig kubeconfig get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
    start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
        --service-account-private-key-file accounts.key --root-ca-file ca.crt \
        --flex-volume-plugin-dir /var/lib/flex \
        --controllers deployment,replicaset,endpointslice,serviceaccount,root-ca-cert-publisher,garbagecollector,resourcequota,nodelifecycle,disruption
    start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
}

start_node() {
    start kubelet --config "$here/kubelet.yaml" --kubeconfig kubeconfig --node-ip "$NODE"
    start kube-proxy --kubeconfig kubeconfig --masquerade-all --oom-score-adj 0 \
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
        --conntrack-tcp-timeout-close-wait 0
    # Answers from the files in names/ alone.
    start dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ \
        --listen-address "$NODE" --bind-interfaces --hostsdir "$PWD/names"
}

make_network
make_credentials
start containerd --config "$here/containerd.toml"
echo started
{ start_control_plane && start_node; } &
while read -r _; do :; done
