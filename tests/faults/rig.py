"""A service that holds no worker unless it is asked to, the faults for it, and what it leaks."""

import os
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness import BUILD, PATIENCE, wait_for
from jails import Family
from running import quick_service
from storage import Store

INJECTOR = BUILD / "tests/faults/injector"
SETTINGS = {
    "SANDBOX_WARM_POOL_MIN": 0,
    "SANDBOX_POOL_TARGET_IDLE": 0,
    "SANDBOX_BURST_IDLE_TTL_SECONDS": 0,
}
TARGETS = ("service", "controller", "guest", "messages")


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


class Rig:
    def __init__(self, account, cgroup):
        self.account, self.cgroup = account, cgroup
        self.start()

    def start(self):
        self.service = quick_service(self.account, wrapper=self.cgroup.wrapper, **SETTINGS)
        self.family, self.store = Family(self.service), Store(self.service.state)
        self.service.output("true", "bash")
        self.await_pool(allocated=0)
        wait_for(lambda: not self.family.controller.children())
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

    @contextmanager
    def fault(self, target, nth):
        controller = self.family.controller
        if target in ("service", "controller"):
            pids = [0, getattr(self.family, target).pid]
        else:
            pids = [controller.pid, *(guest.pid for guest in controller.children())]
        command = [INJECTOR, "kill" if target == "messages" else "fail", *map(str, [nth, *pids])]
        fault = Fault(target)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as injector:
            try:
                assert injector.stdout.readline() == "armed\n"
                yield fault
            finally:
                injector.terminate()
                fault.call = injector.stdout.read().strip()
                assert injector.wait(PATIENCE) == 0
