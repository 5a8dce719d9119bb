"""A service that holds no worker unless it is asked to, the faults for it, and what it leaks."""

import os
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pytest

from harness import BUILD, PATIENCE, has_address_sanitizer, require, wait_for
from jails import Cgroup, Family, in_own_mounts
from running import quick_service
from storage import Store
from stores import RemoteStore

INJECTOR = BUILD / "tests/faults/injector"
SETTINGS = {
    "SANDBOX_ACQUIRE_WAIT_SECONDS": int(PATIENCE),
    "SANDBOX_WARM_POOL_MIN": 0,
    "SANDBOX_POOL_TARGET_IDLE": 0,
    "SANDBOX_BURST_IDLE_TTL_SECONDS": 0,
}
TARGETS = ("service", "controller", "zygote", "guest", "messages", "postgres", "s3")


@dataclass
class Fault:
    target: str
    call: str = ""  # such as "fsync EIO /path", or empty if none was struck


def descriptors(process):
    """Counts by kind."""
    found = Counter()
    for entry in os.scandir(f"/proc/{process.pid}/fd"):
        with suppress(FileNotFoundError):
            found[os.readlink(entry).partition(":[")[0]] += 1
    return found


def is_guest(process):
    return process.read("cmdline") == "berth\0guest\0"


class Rig:
    """On SQLite and local blobs, with no zygote."""

    def __init__(self, account, **settings):
        require(INJECTOR.exists(), "needs x86-64")
        if has_address_sanitizer():
            pytest.skip("a sanitizer ends the process when a call of its own fails")
        self.account, self.settings, self.service = account, SETTINGS | settings, None

    def __enter__(self):
        with ExitStack() as stack:
            self.cgroup = stack.enter_context(Cgroup(self.account))
            stack.callback(lambda: self.service and self.service.__exit__())
            self.start()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    @property
    def store(self):
        return Store(self.service.state)

    def start(self):
        # With mounts of its own, so that none of the host's is taken for a leak.
        wrapper = (*self.cgroup.wrapper, *in_own_mounts(""))
        self.service = quick_service(self.account, wrapper=wrapper, **self.settings)
        self.family = Family(self.service)
        self.service.output("true", "bash")
        self.await_pool(allocated=0)
        wait_for(lambda: self.family.controller.children() == self.family.zygotes())
        # A request or an inventory may still hold a descriptor, so the least of several counts.
        self.at_rest = self.holdings() & self.holdings() & self.holdings()

    def restart(self):
        self.service.kill()
        wait_for(lambda: not self.family.keeper.alive, "the keeper to end")
        self.start()

    def request(self, *args):
        return self.service.request(*args)

    def keep_warm(self, count):
        return self.request("PUT", "/v1/pool/policy", {"warm_pool_min": count})

    def await_pool(self, **counts):
        def reached():
            assert self.service.process.poll() is None, "the service has ended"
            with suppress(ConnectionError):
                return counts.items() <= self.service.pool().items()

        wait_for(reached, f"a pool with {counts}")

    def holdings(self):
        held = Counter(f"process {p.name}" for p in self.family.controller.children())
        for name in ("service", "controller"):
            process = getattr(self.family, name)
            for kind, count in descriptors(process).items():
                held[f"descriptor of the {name}: {kind}"] = count
            held.update(f"mount {line.split()[1]}" for line in process.read("mounts").splitlines())
        for folder in self.cgroup.folders:
            held.update(f"cgroup {path}" for path, _, _ in os.walk(folder))
        return held

    def leftovers(self):
        pool = self.service.pool()
        busy = Counter({f"{name} in the pool": pool[name] for name in ("allocated", "queued")})
        return busy + (self.holdings() - self.at_rest)

    def await_rest(self):
        """Nothing may be left, and the service must be ready."""
        try:
            wait_for(lambda: not self.leftovers())
        except AssertionError:
            raise AssertionError(f"left: {dict(self.leftovers())}") from None
        wait_for(lambda: self.request("GET", "/readyz").status == 200, "readiness")

    def await_empty_store(self):
        """A sandbox whose record could not be deleted is the reaper's, once it is old."""
        self.store.sql("UPDATE sandboxes SET created_at = 0")
        assert self.request("POST", "/v1/reap", {}).json["errors"] == []
        self.store.await_empty()
        assert not self.store.sql("SELECT id FROM rentals")

    def traced(self, target):
        """The injector's PARENT and PIDs."""
        controller = self.family.controller
        if target in ("service", "controller"):
            return [0, getattr(self.family, target).pid]
        if target == "zygote":
            return [-1, *(zygote.pid for zygote in self.family.zygotes())]
        return [controller.pid, *(one.pid for one in controller.descendants() if is_guest(one))]

    @contextmanager
    def fault(self, target, nth):
        numbers = map(str, [nth, *self.traced(target)])
        command = [INJECTOR, "kill" if target == "messages" else "fail", *numbers]
        fault = Fault(target)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as injector:
            try:
                assert injector.stdout.readline() == "armed\n"
                yield fault
            finally:
                injector.terminate()
                fault.call = injector.stdout.read().strip()
                assert injector.wait(PATIENCE) == 0


class ZygoteRig(Rig):
    def __init__(self, account):
        super().__init__(account, SANDBOX_ZYGOTE="true")

    def has_kernel(self):
        guests = filter(is_guest, self.family.controller.children())
        return any("python" in one.read("cmdline") for guest in guests for one in guest.children())


class RemoteRig(Rig):
    """On PostgreSQL and S3, whose calls are what fails."""

    SPARE_SOCKETS = 12  # for the pools of connections; a leak soon goes past it

    def __init__(self, account, records, blobs):
        self.cutters = {"postgres": records, "s3": blobs}
        settings = records.settings | blobs.settings
        super().__init__(account, SANDBOX_DATABASE_CONNECTIONS=4, **settings)

    @property
    def store(self):
        return RemoteStore(*(cutter.target for cutter in self.cutters.values()))

    def start(self):
        super().start()
        self.at_rest["descriptor of the service: socket"] += self.SPARE_SOCKETS

    @contextmanager
    def fault(self, target, nth):
        fault = Fault(target)
        with self.cutters[target].armed(fault, nth):
            yield fault
