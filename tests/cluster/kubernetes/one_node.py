"""A real Kubernetes of one node, and a real registry, in a network that nothing leaves."""

import ctypes
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness import PATIENCE, ROOT, require, wait_for

HERE = Path(__file__).parent
ADDRESS = "10.88.0.1"
REGISTRY = "127.0.0.1:5000"
PATH = f"{ROOT}/build/tools/kubernetes/bin:{os.environ['PATH']}:/usr/sbin"
CLONE_NEWNET = 0x40000000


def require_programs(*names):
    missing = [name for name in names if not shutil.which(name, path=PATH)]
    require(not missing, f"needs {', '.join(missing)}: run scripts/install-deps.sh kubernetes")


def run(*command, env=None, check=True, timeout=2 * PATIENCE, **options):
    done = subprocess.run(
        command,
        env={**os.environ, "PATH": PATH, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout[-3000:]}{done.stderr}"
    return done


def eventually(condition, what):
    """wait_for, at a pace that suits a condition which starts a program."""
    return wait_for(lambda: condition() or time.sleep(0.3), what)


@contextmanager
def network(of=None):
    """Moves this thread, and so what it starts, to the network of a process, or to a new one."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result):
        assert result == 0, os.strerror(ctypes.get_errno())

    with open("/proc/thread-self/ns/net") as before:
        try:
            if of:
                with open(f"/proc/{of}/ns/net") as theirs:
                    check(libc.setns(theirs.fileno(), CLONE_NEWNET))
            else:
                check(libc.unshare(CLONE_NEWNET))
                run("ip", "link", "set", "lo", "up")
            yield
        finally:
            check(libc.setns(before.fileno(), CLONE_NEWNET))


@contextmanager
def registry(folder):
    """At REGISTRY in the current network, with its images in `folder`."""
    host, port = REGISTRY.split(":")

    def listens():
        assert process.poll() is None, "the registry did not start"
        with suppress(ConnectionError), socket.create_connection((host, int(port))):
            return True

    with subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", "docker-registry", "serve", HERE / "registry.yaml"],
        env={"PATH": PATH, "REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            wait_for(listens, "the registry")
            yield
        finally:
            process.kill()


class Node:
    """Inside a `with`, this thread is in the node's network. node/confine.sh limits its life."""

    def __init__(self, registry_folder):
        self._registry_folder = registry_folder

    def __enter__(self):
        with ExitStack() as stack:
            self.state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
            self.env = {"KUBECONFIG": str(self.state / "kubeconfig"), "HOME": str(self.state)}
            # Leaving this `with` closes its input, which ends it, and then waits.
            process = stack.enter_context(
                subprocess.Popen(
                    [HERE / "node/confine.sh", self.state],
                    env={"PATH": PATH},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,
                )
            )
            assert process.stdout.readline() == b"started\n"
            timeout = run("pgrep", "--parent", str(process.pid)).stdout.strip()
            stack.enter_context(network(of=run("pgrep", "--parent", timeout).stdout.strip()))
            stack.enter_context(registry(self._registry_folder))
            try:
                eventually(self._takes_pods, "the node")
            except AssertionError:
                print(run("tail", *self.state.glob("*.log")).stdout)
                raise
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _takes_pods(self):
        if not (self.state / "kubelet.log").exists():
            return False
        return any("taints" not in node["spec"] for node in self.items("nodes"))

    def kubectl(self, *args, **options):
        return run("kubectl", *args, env=self.env, **options)

    def items(self, kind, namespace="default", *args):
        found = self.kubectl("get", kind, "--namespace", namespace, "--output=json", *args)
        return json.loads(found.stdout)["items"]

    def create(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--filename=-", input=json.dumps(listed))

    def make_restricted_namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        eventually(lambda: self.items("serviceaccounts", name), "the namespace's account")

    def publish_services(self, namespace):
        """Gives their names to the node's DNS server, and returns their addresses."""
        services = self.items("services", namespace)
        found = {name_of(service): service["spec"]["clusterIP"] for service in services}
        lines = (f"{ip} {name}.{namespace}.svc.cluster.local\n" for name, ip in found.items())
        (self.state / "names" / namespace).write_text("".join(lines))
        return found


def name_of(thing):
    return thing["metadata"]["name"]
