"""Three replicas on real servers, the load on them, and the means to disturb and inspect them."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from clients import Cell, Failed, Member, Session, unique
from harness import PATIENCE, Account, wait_for
from history import History
from jails import Process
from load import Load
from proxy import Proxy
from replicas import Cluster
from services import ObjectStore, Postgres, Valkey

REPLICAS, CEILING, MEMBER_CAP = 3, 5, 2
NAME = "chaos"
SETTINGS = {
    "SANDBOX_DEPLOYMENT_ID": NAME,
    "SANDBOX_POOL_MAX_ALLOCATED": CEILING,
    "SANDBOX_MAX_CONCURRENT_PER_MEMBER": MEMBER_CAP,
    "SANDBOX_LEASE_TTL_SECONDS": 6,
    "SANDBOX_LEASE_HEARTBEAT_SECONDS": 1,
    "SANDBOX_REPLICA_TTL_SECONDS": 3,
}
EMPTY_TABLES = {
    "home": "SELECT encode(subject, 'escape') FROM homes",
    "session": "SELECT name FROM sessions",
    "rental": "SELECT id FROM rentals",
    "sandbox": "SELECT id FROM sandboxes",
    "chunk": "SELECT id FROM chunks",
}
MARK_OF_THE_STORE = f"{NAME}/00/{'0' * 32}"


def insist(action):
    """Repeats a call until it succeeds, as a client would after an outage."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return action()
        except Failed:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def processes():
    return [Process.of(int(name)) for name in os.listdir("/proc") if name.isdigit()]


def is_guest_of(process, controller):
    if process.name != "berth-guest" or process.status.get("NSpid", [])[-1:] != ["1"]:
        return False
    while process.pid not in (0, controller):
        process = Process.of(int(process.status.get("PPid", [0])[0]))
    return process.pid == controller


class Holding:
    """A call whose cell runs until it is told to finish."""

    def __init__(self, cell, call):
        self.cell, self._call = cell, call

        def find():
            assert not call.done(), call.result()
            return next((p for p in processes() if p.read("cmdline").startswith(cell.mark)), None)

        self.process = wait_for(find, "the cell to start")

    @property
    def running(self):
        return self.process.alive

    def finish(self):
        self.process.kill()
        return self._call.result(PATIENCE)


class Deployment:
    """`serving` has the replicas that a load balancer would send calls to."""

    def __init__(self):
        self.history = History(CEILING, MEMBER_CAP)
        self.image = "worker:1"
        self.serving = []
        self._told = {}
        with ExitStack() as stack:
            self.account = Account("root" if os.geteuid() == 0 else "user")
            stack.callback(self.account.remove)
            self.valkey = stack.enter_context(Valkey(durable=True))
            self.postgres = stack.enter_context(Postgres())
            self.object_store = stack.enter_context(ObjectStore())
            self._servers = (self.valkey, self.postgres, self.object_store)
            # The replicas need it until they have stopped.
            proxy_stack = stack.enter_context(ExitStack())
            self.cluster = stack.enter_context(Cluster(self.account, *self._servers, 0, **SETTINGS))
            self.proxy = proxy_stack.enter_context(
                Proxy(self.cluster.controller.port, self.history)
            )
            self.heal()
            self.load = Load(self.member)
            stack.callback(self.load.stop)
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self._stack.__exit__(*details)

    def news(self):
        """What has been logged, and how the load's calls have failed, since it was last asked."""
        sources = {f"replica {one.port}": one.log.splitlines() for one in self.cluster.replicas}
        sources["controller"] = self.cluster.controller.log.splitlines()
        sources["load"] = list(self.load.failures)
        lines = []
        for name, all_lines in sources.items():
            lines += [f"{name}: {line}" for line in all_lines[self._told.get(name, 0) :]]
            self._told[name] = len(all_lines)
        return "\n".join(lines)

    def member(self, name=None):
        return Member(self.history, name or unique(), lambda: random.choice(self.serving))

    def add_replica(self, **changes):
        settings = {"SANDBOX_CONTROLLER_URL": self.proxy.url, "SANDBOX_WORKER_IMAGE": self.image}
        replica = self.cluster.add_replica(**settings | changes)
        self.serving = [*self.serving, replica]
        return replica

    def _withdraw(self, replica):
        self.serving = [other for other in self.serving if other is not replica]

    def pause(self, replica):
        self._withdraw(replica)
        replica.pause()

    def retire(self, replica):
        self._withdraw(replica)
        assert replica.stop() == 0, replica.log

    def heal(self):
        """Ends every fault, and replaces the replicas that have ended."""
        self.proxy.cut = False
        for server in self._servers:
            server.start()
        for replica in self.cluster.alive:
            replica.resume()
        self.serving = self.cluster.alive
        while len(self.serving) < REPLICAS:
            self.add_replica()
        wait_for(lambda: all(replica.ready for replica in self.serving), "all to be ready")

    @contextmanager
    def holding(self, run, size=0):
        cell = Cell(size, 600, f"held-{unique()}")
        with ThreadPoolExecutor(1) as thread:
            holding = Holding(cell, thread.submit(run, cell))
            try:
                yield holding
            finally:
                holding.process.kill()
                for replica in self.cluster.alive:
                    replica.resume()

    @contextmanager
    def neighbour(self):
        """A member of another deployment, which has the same host and Valkey database."""
        database = self.postgres.database
        settings = {"SANDBOX_DEPLOYMENT_ID": "neighbour", "SANDBOX_POOL_TARGET_IDLE": 0}
        try:
            cluster = Cluster(self.account, self.valkey, self.postgres.fresh(), None, 1, **settings)
        finally:
            self.postgres.database = database
        with cluster:
            yield Member(History(1, 1), "neighbour", lambda: cluster.replicas[0])

    def flush(self):
        """Deletes this deployment's keys, all at one moment."""
        assert self.valkey.call("DEL", *self.valkey.call("KEYS", f"*{NAME}*"))

    def jails(self):
        """Those that exist on the host, named as their cells name them."""
        found = set()
        for process in processes():
            if is_guest_of(process, self.cluster.controller.process.pid):
                with suppress(OSError):
                    found.add(f"{os.readlink(f'/proc/{process.pid}/ns/pid')}@{process.started}")
        return found

    def inventory(self):
        response = self.cluster.controller.request("GET", f"/v1/workers?deployment={NAME}")
        return response.json["workers"]

    def images(self):
        """Of the workers that the controller has, leaving out those that it is still making."""
        workers = self.inventory()
        ordered = {o.worker: o.image for o in list(self.history.orders) if o.verb == "create"}
        return {ordered[worker] for worker in workers if worker in ordered}

    def wind_down(self):
        """Reads all back from the snapshots, deletes it, and notes what then stays behind."""
        self.load.stop()
        members = map(self.member, {use.member for use in self.history.uses})
        with ThreadPoolExecutor(REPLICAS) as threads:
            list(threads.map(self._empty, members))
        # What a crash leaves between two steps is the reaper's, once it is this old.
        reaper = self.add_replica(SANDBOX_SESSION_TIMEOUT_SECONDS=1)
        deadline = time.monotonic() + PATIENCE
        while any((orphans := self._orphans()).values()) and time.monotonic() < deadline:
            if orphans["sandbox"]:
                assert reaper.request("POST", "/v1/reap", {}).status == 200
            time.sleep(0.2)
        self.history.orphans = orphans

    def _empty(self, member):
        while page := member.request("GET", "/v2/sandboxes?state=running,paused").json:
            for one in page:
                if sandbox := self.load.sandboxes.get(one["sandboxID"]):
                    sandbox.member = member
                    insist(sandbox.connect)
                    sandbox.run(Cell())
                member.request("DELETE", f"/sandboxes/{one['sandboxID']}")
        while sessions := member.request("GET", "/v1/sessions").json["sessions"]:
            for session in (Session(member, one["name"]) for one in sessions):
                insist(lambda session=session: session.store(force=True))
                session.run(Cell())
                member.request("DELETE", session.path)

    def _orphans(self):
        pool = self.serving[0].pool()
        jails = self.jails()
        counts = (len(jails), len(self.inventory()), pool["idle"])
        busy = ("leased", "parked", "resetting", "creating", "retiring")
        return {
            "used jail": jails & {use.jail for use in self.history.uses},
            "worker": [f"{counts} jails, listed and idle"] if len(set(counts)) > 1 else [],
            "lease": [f"{pool[state]} {state}" for state in busy if pool[state]],
            "ticket": [f"{pool['queued']} queued"] if pool["queued"] else [],
            "blob": set(self.object_store.keys()) - {MARK_OF_THE_STORE},
            **{kind: self.postgres.query(sql) for kind, sql in EMPTY_TABLES.items()},
        }
