"""The images are built once, and each file of tests gets a node of its own."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("images", "one_node")

from harness import BUILD, require  # noqa: E402
from images import Images  # noqa: E402
from one_node import Node, require_programs  # noqa: E402

HIERARCHIES = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids")


@pytest.fixture(scope="session")
def images():
    require(os.geteuid() == 0, "needs root")
    require_programs("buildah", "skopeo", "mmdebstrap", "docker-registry", "helm")
    return Images(BUILD / "images")


@pytest.fixture(scope="module")
def node(request):
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    require(
        {*HIERARCHIES, "name=systemd"} <= {line.split(":")[1] for line in lines},
        "the node is confined only on cgroup v1, with a hierarchy for each controller",
    )
    require_programs("kubelet", "kubectl", "etcd", "containerd", "runc", "dnsmasq", "iptables")
    with Node(request.getfixturevalue("images").registry_folder) as running:
        yield running
