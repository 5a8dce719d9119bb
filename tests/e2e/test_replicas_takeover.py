"""Replicas that die, stall and stop, and PostgreSQL that goes away."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from conversations import Session, answer, await_no_leases, background, process_named, told
from harness import QUICK, Service, wait_for
from rentals import Rental
from replicas import Cluster
from running import refusal
from services import Postgres, Valkey

SHORT = {"SANDBOX_REPLICA_TTL_SECONDS": 4}


@pytest.fixture(scope="module")
def cluster(user, shared_server):
    servers = shared_server(Valkey), shared_server(Postgres)
    with Cluster(
        user, *servers, replicas=1, SANDBOX_SESSION_REAP_IDLE_SECONDS=1, **SHORT
    ) as running:
        yield running


@pytest.fixture
def heir(cluster):
    return cluster.replicas[0]


@pytest.fixture
def home(cluster, heir):
    replica = cluster.add_replica()
    yield replica
    replica.resume()
    if replica.alive:
        assert replica.stop() == 0, replica.log
    await_no_leases(heir)


class Work:
    """A turn and an E2B sandbox with an uncommitted file, variable and process each."""

    def __init__(self, cluster, replica, **options):
        self.name = Session(replica).name
        session = Session(replica, self.name)
        self.turn = session.begin()["turn"]
        session.output(f"echo kept >/tmp/f; {background(self.name)}", turn=self.turn)
        session.run("v = 6", "python", turn=self.turn)
        rental = Rental(replica, **options)
        self.access = rental.access
        rental.output(f"echo kept >/tmp/f; {background(rental.id)}")
        rental.execute("v = 6")
        self.processes = [process_named(cluster.controller, one) for one in (self.name, rental.id)]

    def check_turn(self, replica):
        session = Session(replica, self.name)
        assert session.output("cat /tmp/f", turn=self.turn) == "kept\n"
        assert session.value("v * 7", turn=self.turn) == "42"
        assert self.processes[0].alive

    def check_rental(self, replica):
        rental = Rental(replica, self.access)
        assert rental.state() == "running"
        assert rental.output("cat /tmp/f") == "kept\n"
        assert "42" in [line.get("text") for line in rental.execute("v * 7")]
        assert self.processes[1].alive

    def finish(self, replica):
        self.check_turn(replica)
        self.check_rental(replica)
        assert Session(replica, self.name).end(self.turn)["committed"]
        assert Rental(replica, self.access).control("DELETE").status == 204


def holders(cluster):
    return cluster.postgres.query("SELECT subject, replica FROM homes ORDER BY subject")


@contextmanager
def locked(postgres, table):
    """Whoever writes to the table waits meanwhile."""
    sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor() as threads:
        threads.submit(postgres.query, f"LOCK {table} IN SHARE MODE; SELECT pg_sleep(600)")
        wait_for(lambda: postgres.query(f"SELECT 1 {sleeper}"), "the lock")
        try:
            yield
        finally:
            postgres.query(f"SELECT pg_terminate_backend(pid) {sleeper}")


def test_a_killed_replicas_turn_and_sandbox_go_on_with_their_uncommitted_state(cluster, home, heir):
    work = Work(cluster, home)
    home.kill()
    work.finish(heir)


def test_an_adopted_turn_tells_once_what_it_has_lost(home, heir):
    session = Session(home)
    turn = session.begin()["turn"]
    assert not told(session.run("true", turn=turn), "budgets")
    home.kill()
    afar = Session(heir, session.name)
    assert told(afar.run("true", turn=turn), "its budgets start anew")
    assert not told(afar.end(turn), "budgets")


def test_what_can_be_adopted_keeps_its_worker_while_the_adoption_waits(cluster, heir):
    home = cluster.add_replica(SANDBOX_WORKSPACE_MAX_BYTES="1M")
    work = Work(cluster, home)
    resumed = Rental(home)
    assert resumed.control("POST", "pause").status == 204
    assert resumed.control("POST", "connect", {"timeout": 600}).status == 201
    opened, kept = Session(home), Session(home)
    turn = opened.begin(open=True)["turn"]
    assert not kept.run("head -c 2M /dev/urandom >big")["committed"]
    with Session(home).busy(), locked(cluster.postgres, "homes"):
        home.kill()
        wait_for(lambda: heir.pool()["leased"] < 6, "the single call's worker to be deleted")
        assert heir.pool()["leased"] == 5
    work.finish(heir)
    assert Rental(heir, resumed.access).control("DELETE").status == 204
    assert Session(heir, opened.name).end(turn)["committed"]
    assert Session(heir, kept.name).run("rm big")["status"] == "ok"
    await_no_leases(heir)


def test_a_lease_that_no_record_names_yet_ends_with_its_replica(cluster, home, heir):
    with locked(cluster.postgres, "sandboxes"), closing(Session(home).start("true")):
        wait_for(lambda: heir.pool()["leased"] == 1, "the lease")
        home.kill()
    await_no_leases(heir)


def test_a_call_that_was_queued_at_a_stalled_replica_is_told_so(home, heir):
    with ExitStack() as stack:
        for _ in range(2):  # the member's cap
            stack.enter_context(Session(heir, member="eager").busy())
        call = home.send("POST", "/v1/run", {"code": "1"}, {"Berth-Member": "eager"})
        wait_for(lambda: heir.pool()["queued"] == 1, "the ticket")
        home.pause()
        wait_for(lambda: heir.pool()["queued"] == 0, "the ticket to expire")
        home.resume()
        status, reply = answer(call)
    assert status == 503 and "this replica stood still" in reply["error"]["message"]


def test_a_call_in_flight_gets_503_and_is_not_run_again(cluster, home, heir):
    session = Session(home)
    turn = session.begin(open=True)["turn"]
    afar = Session(heir, session.name)
    call = afar.start(f"echo ran >>log; (exec -a {session.name} sleep 600)", turn=turn)
    process_named(cluster.controller, session.name)
    home.kill()
    status, reply = answer(call)
    assert status == 503 and "may or may not have taken effect" in reply["error"]["message"]
    assert afar.read("log", turn=turn) == b"ran\n"
    afar.end(turn)


def test_a_single_call_that_dies_with_its_replica_leaves_the_last_commit(home, heir):
    session = Session(home)
    session.output("echo acknowledged >f")
    with session.busy("echo half-done >f"):
        home.kill()
    await_no_leases(heir)
    assert Session(heir, session.name).output("cat f") == "acknowledged\n"


def test_a_turn_whose_worker_went_too_gets_409(cluster, home, heir):
    session = Session(home)
    turn = session.begin()["turn"]
    session.output(background(session.name), turn=turn)
    process = process_named(cluster.controller, session.name)
    home.pause()
    cluster.controller.stop()
    wait_for(lambda: not process.alive, "the worker to end")
    home.kill()
    cluster.controller.start()
    response = Session(heir, session.name).attempt("true", turn=turn)
    assert "lost its worker" in refusal(response, 409, "conflict")
    # After creates have failed, the pool refuses calls until its next try.
    wait_for(lambda: Session(heir).attempt("true").status == 200, "workers to be made again")


def test_deadlines_of_a_dead_replica_are_kept_though_nobody_calls(cluster, heir):
    home = cluster.add_replica(SANDBOX_SESSION_TIMEOUT_SECONDS=6)
    rental = Rental(home, autoPause=True)
    rental.output("echo kept >f")
    session = Session(home)
    session.output("echo kept >f", turn=session.begin()["turn"])
    assert rental.control("POST", "timeout", {"timeout": 4}).status == 204
    home.kill()
    await_no_leases(heir)
    assert Session(heir, session.name).read("f") == b"kept\n"
    with Rental(heir, rental.access) as rental:
        wait_for(lambda: rental.state() == "paused")
        assert rental.control("POST", "connect", {"timeout": 60}).status == 201
        assert rental.output("cat f") == "kept\n"


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_that_is_kept_after_a_failed_commit_is_adopted(cluster, heir, end):
    home = cluster.add_replica(SANDBOX_WORKSPACE_MAX_BYTES="1M")
    session = Session(home)
    assert not session.run("echo kept >f; head -c 2M /dev/urandom >big")["committed"]
    home.stop(end)
    reply = Session(heir, session.name).run("rm big; cat f")
    assert (reply["stdout"], reply["committed"]) == ("kept\n", True)


def test_a_stalled_replica_is_replaced_and_harms_nothing_when_it_wakes(cluster, home, heir):
    work = Work(cluster, home)
    home.pause()
    response = Session(heir, work.name).attempt("true", turn=work.turn)
    assert "has been silent" in refusal(response, 503, "unavailable")
    work.check_turn(heir)
    work.check_rental(heir)
    home.resume()
    work.finish(home)


def test_sigterm_commits_open_turns_and_hands_e2b_sandboxes_on_alive(cluster, heir):
    home = cluster.add_replica(SANDBOX_DRAIN_SECONDS=600)
    work = Work(cluster, home)
    other, unused = Session(home), Session(home)
    turn = unused.begin()["turn"]
    with other.busy():
        home.process.send_signal(signal.SIGTERM)
        wait_for(lambda: not home.ready, "readiness to fail")
        assert home.request("GET", "/healthz").status == 200
        assert Session(home).output("echo passed on") == "passed on\n"
        assert Session(home, unused.name).output("echo first use", turn=turn) == "first use\n"
        assert home.request("POST", "/v1/run", {"code": "1"}).status == 200
        late = Rental(home)
        late.output("echo late >/tmp/f")
    assert home.process.wait() == 0, home.log
    session = Session(heir, work.name)
    assert "suspended for you" in refusal(session.attempt("1", turn=work.turn), 409, "conflict")
    assert session.value("v") == "6"
    work.check_rental(heir)
    Rental(heir, work.access).control("DELETE")
    with Rental(heir, late.access) as rental:
        assert rental.output("cat /tmp/f") == "late\n"


def test_a_call_that_still_waits_for_a_worker_at_sigterm_is_told_to_try_again(cluster, heir):
    home = cluster.add_replica(SANDBOX_DRAIN_SECONDS=2, SANDBOX_MAX_CONCURRENT_PER_MEMBER=1)
    with Session(heir, member="ann").busy(), ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(Session(home, member="ann").attempt, "true")
        wait_for(lambda: heir.pool()["queued"], "the call to wait")
        assert home.stop() == 0, home.log
        assert "shutting down" in refusal(waiting.result(), 503, "unavailable")
        assert waiting.result().headers["Retry-After"]
    await_no_leases(heir)


def test_an_outage_of_postgresql_moves_no_home(cluster, home, heir):
    work = Work(cluster, home)
    wait_for(lambda: len(holders(cluster)) == 2, "the idle homes to be released")
    before = holders(cluster)
    cluster.postgres.stop()
    wait_for(lambda: not home.ready and not heir.ready, "readiness to fail")
    assert home.request("GET", "/healthz").status == 200
    assert Rental(home, work.access).output("sleep 4; cat /tmp/f") == "kept\n"
    cluster.postgres.start()
    wait_for(lambda: home.ready and heir.ready, "readiness")
    work.check_turn(heir)
    work.check_rental(heir)
    assert holders(cluster) == before
    work.finish(heir)


def test_the_reaper_spares_a_session_that_is_busy_at_another_replica(home, heir):
    busy, idle = Session(home), Session(home)
    turn = busy.begin()["turn"]
    idle.output("true")

    def reaped():
        report = heir.request("POST", "/v1/reap", {}).json
        return idle.name in [one["name"] for one in report["sessions"]]

    wait_for(reaped, "the idle session to be retired")
    assert busy.output("echo alive", turn=turn) == "alive\n"


def test_one_replica_sweeps_in_each_interval(cluster, heir):
    def make_idle():
        session = Session(heir)
        session.output("true")
        wait_for(lambda: session.name.encode() in heir.request("POST", "/v1/reap", dry).body)
        wait_for(lambda: not holders(cluster), "the dry run's home to be released")
        return session

    dry, scheduled = {"dry_run": True}, {"SANDBOX_SESSION_REAP_ENABLED": "true"}
    early = make_idle()
    first = cluster.add_replica(**scheduled)
    wait_for(lambda: "the reaper retired" in first.log, "the sweep at the start")
    assert early.request("GET").status == 404
    late = make_idle()
    second = cluster.add_replica(**scheduled)
    assert Session(second).output("echo up") == "up\n"
    assert (first.stop(), second.stop()) == (0, 0)
    assert late.request("GET").status == 200 and "the reaper" not in second.log


def test_a_lone_replica_on_postgresql_starts_again_at_once_after_a_kill(user):
    with Postgres() as postgres:
        settings = {**QUICK, **postgres.settings(), "SANDBOX_REPLICA_TTL_SECONDS": 3600}
        with Service(user, **settings) as first:
            session = Session(first)
            session.output("echo acknowledged >f")
            turn = session.begin(open=True)["turn"]
            rental = Rental(first)
            first.kill()
        with Service(user, state=first.state, **settings) as second:
            session = Session(second, session.name)
            assert "lost its worker" in refusal(session.attempt("1", turn=turn), 409, "conflict")
            assert session.output("cat f") == "acknowledged\n"
            assert Rental(second, rental.access).state() == 404
