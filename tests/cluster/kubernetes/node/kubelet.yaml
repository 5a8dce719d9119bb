apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
volumePluginDir: /var/lib/kubelet/volumeplugins

# Anybody may use its port, which is on the loopback of the node's own network namespace.
address: 127.0.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}

clusterDNS: [10.88.0.1]
clusterDomain: cluster.local
resolvConf: ""
hairpinMode: none
makeIPTablesUtilChains: false

# The defaults take CAP_SYS_RESOURCE, which root lacks on some hosts.
oomScoreAdj: 0
maxOpenFiles: 20000

# The host's swap and the state of its disk are none of this node's business.
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
