"""Looking at jails from both sides: probes that run inside, and the host's view of a service."""

import inspect
import json
import os
import shlex
import signal
import subprocess
import textwrap
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PATIENCE, QUICK, require, wait_for

# A real zygote that has little to import.
LIGHT = {"SANDBOX_PYTHON_PRELOAD": "", "SANDBOX_WARM_POOL_MIN": 1}
MIB = 1 << 20

PRELUDE = """
import ctypes, errno, fcntl, json, os, resource, signal, socket, stat, subprocess, termios, time

def outcome(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"

def syscall(number, *args):
    words = [a if isinstance(a, bytes) else ctypes.c_long(a) for a in (number, *args, 0, 0, 0, 0)]
    if ctypes.CDLL(None, use_errno=True).syscall(*words) < 0:
        raise OSError(ctypes.get_errno(), "")

def read(path):
    with open(path, errors="replace") as file:
        return file.read()

def write(path, text="x"):
    with open(path, "w") as file:
        file.write(text)
"""
# Probes use these names on both sides of the wall.
_prelude = {}
exec(PRELUDE, _prelude)
outcome, syscall, read, write = map(_prelude.get, ("outcome", "syscall", "read", "write"))


def program(probe, *args):
    """Python source that calls a function of the tests, and prints its result as JSON."""
    source = textwrap.dedent(inspect.getsource(probe))
    return f"{PRELUDE}\n{source}\nprint(json.dumps({probe.__name__}(*{args!r})))"


@dataclass
class Place:
    """A kind of process in a sandbox: "kernel", "bash" or "sudo". Each call gets a new sandbox."""

    service: object
    kind: str

    def __call__(self, probe, *args, **fields):
        code = program(probe, *args)
        if self.kind == "kernel":
            return json.loads(self.service.output(code, **fields))
        sudo = "sudo " * (self.kind == "sudo")
        command = f"exec {sudo}/usr/bin/python3 -IS -c {shlex.quote(code)}"
        return json.loads(self.service.output(command, "bash", **fields))


def places(service):
    kinds = ["kernel", "bash"] + ["sudo"] * (service.account.kind == "root")
    return [Place(service, kind) for kind in kinds]


def everywhere():
    """A fixture of each kind of process. An ordinary user has a kernel's child in sudo's place."""

    @pytest.fixture(params=["kernel", "bash", "sudo"])
    def inside(request, service):
        if request.param == "sudo" and service.account.kind != "root":
            return ChildOfKernel(service, "child")
        return Place(service, request.param)

    return inside


class ChildOfKernel(Place):
    def __call__(self, probe, *args, **fields):
        command = ["/usr/bin/python3", "-IS", "-c", program(probe, *args)]
        code = f"import subprocess\n_ = subprocess.run({command!r}, check=True)"
        return json.loads(self.service.output(code, **fields))


def unique():
    return "berth-canary-" + uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class Process:
    """A process of the host. Its start time tells it from a later one with the same pid."""

    pid: int
    started: str

    @staticmethod
    def _stat(pid):
        try:
            return read(f"/proc/{pid}/stat").rpartition(") ")[2].split()
        except OSError:
            return []

    @classmethod
    def of(cls, pid):
        return cls(pid, "".join(cls._stat(pid)[19:20]))

    @property
    def alive(self):
        fields = self._stat(self.pid)
        return bool(fields) and fields[19] == self.started and fields[0] not in "ZX"

    def read(self, name):
        try:
            return read(f"/proc/{self.pid}/{name}")
        except OSError:
            return ""

    @property
    def name(self):
        return self.read("comm").strip()

    @property
    def status(self):
        lines = (line.partition(":") for line in self.read("status").splitlines())
        return {name: value.split() for name, _, value in lines}

    @property
    def stands_by(self):
        """It is a standby, and waits for its order."""
        return self.name == "berth-standby" and self._stat(self.pid)[:1] == ["S"]

    def children(self):
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [Process.of(pid) for pid in pids if self._stat(pid)[1:2] == [str(self.pid)]]

    def descendants(self):
        return [found for child in self.children() for found in (child, *child.descendants())]

    def kill(self, number=signal.SIGKILL):
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class Family:
    """The processes of one service."""

    def __init__(self, service):
        self.service = Process.of(service.process.pid)
        (self.keeper,) = self.service.children()
        (self.controller,) = self.keeper.children()

    def zygotes(self):
        return [p for p in self.controller.children() if "\0zygote\0" in p.read("cmdline")]


@dataclass
class Held:
    """A sandbox whose call is still running."""

    guest: Process
    workload: Process
    events: object

    def finish(self):
        """Lets the call end, and returns its last event."""
        self.workload.kill(signal.SIGUSR1)
        return list(self.events)[-1]


@contextmanager
def held(service, first="true"):
    mark = unique()
    wait = f"trap 'exit 0' USR1; echo ready; sleep 600 & wait # {mark}"
    with service.events(f"{first} || exit\n{wait}", "bash") as events:
        assert any(
            "ready" in event.get("text", "") for event in events if event["type"] == "stdout"
        )
        for guest in Family(service).controller.children():
            for workload in guest.children():
                if mark in workload.read("cmdline"):
                    try:
                        yield Held(guest, workload, events)
                    finally:
                        workload.kill()
                    return
        pytest.fail("the sandbox's processes are not beneath the controller")


class Cgroup:
    """A cgroup beneath the tests' own, delegated to an account. `wrapper` runs a command in it.

    On v2 only the root cgroup can hold both the tests and this. Elsewhere BERTH_CGROUP names one
    that was delegated to the tests and holds no process."""

    def __init__(self, account):
        require(os.geteuid() == 0, "needs root, to delegate a cgroup")
        own = dict(line.split(":", 2)[1:] for line in read("/proc/self/cgroup").splitlines())
        own = {name: path for names, path in own.items() for name in names.split(",")}
        self.version = 1 if "memory" in own else 2
        if self.version == 1:
            parents = [Path(f"/sys/fs/cgroup/{n}{own[n]}") for n in ("memory", "pids", "cpu")]
        else:
            parents = [Path(os.environ.get("BERTH_CGROUP", f"/sys/fs/cgroup{own['']}"))]
            offered = (parents[0] / "cgroup.subtree_control").read_text().split()
            require({"memory", "pids", "cpu"} <= set(offered), "needs a cgroup with controllers")
        require(all(os.access(p, os.W_OK) for p in parents), "needs a writable cgroup")

        name = unique()
        self.folders = [parent / name for parent in parents]
        for folder in self.folders:
            folder.mkdir()
            for file in (".", "tasks", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
                with suppress(FileNotFoundError):
                    os.chown(folder / file, account.uid, -1)
        joins = "".join(f"echo 0 >{shlex.quote(str(f))}/cgroup.procs; " for f in self.folders)
        self.wrapper = ("sh", "-ec", joins + 'exec "$@"', "sh")

    def trees(self):
        """The names of what services have made in it."""
        return {path.name for folder in self.folders for path in folder.glob("berth.*")}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for folder in self.folders:
            for path, _, _ in os.walk(folder, topdown=False):
                wait_for(lambda p=path: outcome(os.rmdir, p) != "EBUSY", f"{path} to be empty")


def in_own_mounts(script):
    """A wrapper that runs `script` in a mount namespace of its own, and then the command."""
    require(os.geteuid() == 0, "needs root, to mount")
    return (
        "unshare",
        "--mount",
        "--propagation=private",
        "sh",
        "-ec",
        f'{script}\nexec "$@"',
        "sh",
    )


def without_cgroups():
    """A wrapper under which no cgroup can be had. An ordinary user's is shared, or not theirs."""
    return in_own_mounts("umount -R -l /sys/fs/cgroup") if os.geteuid() == 0 else ()


def without_namespaces(account, kind):
    """Runs berth as an ordinary user, inside a user namespace that allows none of that kind."""
    script = f"echo 0 >/proc/sys/user/max_{kind}_namespaces; "
    script += 'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    wrapper = ("unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-ec", script)

    env = {"PATH": "/usr/sbin:/usr/bin", "SANDBOX_STATE_DIR": account.folder(), **QUICK}

    def berth(*args):
        return subprocess.run(
            [*wrapper, "sh", account.binary, *args],
            env={name: str(value) for name, value in env.items()},
            user=account.uid,
            group=account.uid if os.geteuid() == 0 else None,
            cwd=account.home,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return berth
