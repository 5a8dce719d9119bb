"""What an E2B sandbox keeps through pauses, copies, restarts and crashes."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from conversations import sandbox_ids, sql
from harness import ROOT, Service, wait_for
from rentals import Rental, control, refusal

NO_PRELOAD = {"SANDBOX_PYTHON_PRELOAD": ""}
BACKGROUND = "setsid sleep 999 >/dev/null 2>&1 &"


@pytest.fixture(scope="module")
def service(user):
    with Service(user, SANDBOX_WORKSPACE_MAX_BYTES="4M", **NO_PRELOAD) as running:
        yield running


def value(rental, code):
    """The text of a cell's value, or the name of its error."""
    lines = [line for line in rental.execute(code) if line["type"] in ("result", "error")]
    return lines[0].get("text") or lines[0]["name"]


def furnish(rental):
    rental.execute("x = 41")
    rental.output(f"echo kept > f; {BACKGROUND}")
    return rental


def inventory(rental):
    """Its file, its variable, and how many of its background processes there are."""
    return rental.output("cat f"), value(rental, "x"), rental.output("pgrep -cx sleep; true")


WHOLE = ("kept\n", "41", "1\n")
NO_PROCESSES = ("kept\n", "41", "0\n")
FILES_ONLY = ("kept\n", "NameError", "0\n")


@pytest.mark.parametrize(
    ("pause", "connect", "expected"),
    [({}, {}, WHOLE), ({"memory": False}, {}, FILES_ONLY), ({}, {"memory": False}, FILES_ONLY)],
)
def test_a_pause_keeps_what_it_was_asked_to(service, pause, connect, expected):
    with Rental(service) as rental:
        assert furnish(rental).control("POST", "pause", pause).status == 204
        assert rental.control("POST", "connect", connect).status == 201
        assert inventory(rental) == expected


def test_forks_have_the_files_and_variables_and_their_source_runs_on(service):
    with Rental(service, envVars={"E": "v"}, metadata={"m": "1"}) as source:
        before = furnish(source).control("GET").json
        for fork in source.control("POST", "fork", {"count": 2}).json:
            with Rental(service, fork["sandbox"]) as copy:
                assert inventory(copy) == NO_PROCESSES
                assert copy.output("echo $E; echo changed > f") == "v\n"
                assert copy.access["envdAccessToken"] != source.access["envdAccessToken"]
        assert inventory(source) == WHOLE
        assert source.control("GET").json == before


def test_a_snapshot_outlives_its_source_and_is_replaced_by_name(service):
    before = sandbox_ids(service)
    with Rental(service, envVars={"A": "1", "B": "1"}) as source:
        source.control("POST", "snapshots", {"name": "ready"})
        made = furnish(source).control("POST", "snapshots", {"name": "ready"}).json
        source.control("POST", "snapshots", {"name": "bare", "memory": False})
        assert inventory(source) == WHOLE
    assert made == {"snapshotID": "ready:default", "names": ["ready:default"]}

    with Rental(service, templateID="ready", envVars={"B": "2"}) as copy:
        assert inventory(copy) == NO_PROCESSES
        assert copy.output("echo $A $B") == "1 2\n"
    with Rental(service, templateID="bare:default") as copy:
        assert inventory(copy) == FILES_ONLY
    other = {"Berth-Member": "other"}
    refusal(control(service, "POST", "/sandboxes", {"templateID": "ready"}, headers=other), 404)

    first = control(service, "GET", "/snapshots?limit=1")
    rest = control(service, "GET", f"/snapshots?nextToken={first.headers['X-Next-Token']}")
    assert [entry["snapshotID"] for entry in first.json + rest.json] == [
        "bare:default",
        "ready:default",
    ]
    for name in ["ready%3Adefault", "bare"]:
        assert control(service, "DELETE", f"/templates/{name}").status == 204
    assert sandbox_ids(service) == before


def test_a_pause_that_cannot_commit_leaves_the_sandbox_running(service):
    with Rental(service) as rental:
        furnish(rental).output("head -c 8M /dev/urandom > large")
        assert "SANDBOX_WORKSPACE_MAX_BYTES" in refusal(rental.control("POST", "pause"), 413)
        assert inventory(rental) == WHOLE
        rental.output("rm large")
        assert rental.control("POST", "pause").status == 204


def test_each_new_deadline_brings_time_to_mend_a_pause_that_fails(service):
    with Rental(service, autoPause=True) as rental:
        rental.output("head -c 8M /dev/urandom > large")
        warning = f"{rental.id} cannot be paused"
        for times in (1, 2):
            rental.control("POST", "timeout", {"timeout": 0})
            wait_for(lambda times=times: service.log.count(warning) == times)
            assert rental.is_running()


def test_a_sandbox_with_no_room_for_another_call_survives_a_snapshot(service):
    listen = "import socket, time; s = socket.create_server(('', 8000), backlog=999); print()"
    server = {"cmd": "python3", "args": ["-uc", f"{listen}; time.sleep(999)"]}
    with Rental(service) as rental, ExitStack() as calls:
        events = calls.enter_context(rental.stream("process.Process/Start", {"process": server}))
        listener = {"process": next(events)["event"]["start"]}
        next(events)
        for _ in range(80):
            next(calls.enter_context(rental.stream("process.Process/Connect", listener)))
        for _ in range(190):
            calls.enter_context(closing(rental.send("GET", "/", port=8000)))

        def is_refused():
            # Another visitor, in case a snapshot had the stream that the last one wanted.
            calls.enter_context(closing(rental.send("GET", "/", port=8000)))
            return rental.control("POST", "snapshots", {"name": "full"}).status == 429

        wait_for(is_refused)
        assert rental.is_running()
        assert rental.control("POST", "pause").status == 204
    control(service, "DELETE", "/templates/full")


def test_metrics_follow_the_work(service):
    with Rental(service) as rental:
        (idle,) = rental.control("GET", "metrics").json[-1:]
        rental.execute("ballast = b'x' * 200_000_000")
        rental.output("head -c 50M /dev/zero > /tmp/f; setsid yes >/dev/null 2>&1 &")

        def shows_it():
            last = rental.control("GET", "metrics").json[-1]
            return (
                last["memUsed"] > idle["memUsed"] + 150e6
                and last["diskUsed"] > idle["diskUsed"] + 50e6
                and last["cpuUsedPct"] > 0
            )

        wait_for(shows_it)
        assert rental.control("GET", "metrics?end=1").json == []


def test_calls_that_race_with_pauses_lose_nothing_acknowledged(service):
    with Rental(service, autoPause=True, autoResume={"enabled": True}) as rental:

        def write(worker):
            names = [f"w{worker}-{number}" for number in range(25)]
            octets = {"Content-Type": "application/octet-stream"}
            written = []
            for name in names:
                try:
                    status = rental.request("POST", f"/files?path={name}", b"x", octets).status
                except ConnectionError:
                    continue
                assert status in (200, 502)
                written += [name] * (status == 200)
            return written

        def disturb(seed):
            for memory in random.Random(seed).choices([True, False], k=8):
                assert rental.control("POST", "pause", {"memory": memory}).status in (204, 409)
                assert rental.control("POST", "snapshots", {"name": "race"}).status == 201
                assert rental.control("POST", "connect").status in (200, 201)
            return []

        with ThreadPoolExecutor(5) as threads:
            jobs = [threads.submit(disturb, seed) for seed in range(2)]
            jobs += [threads.submit(write, worker) for worker in range(3)]
        written = {name for job in jobs for name in job.result()}
        assert written
        assert written <= set(rental.output("ls").split())
    control(service, "DELETE", "/templates/race")


def test_a_restart_keeps_sandboxes_paused_or_running_and_the_reaper_leaves_them(user):
    with Service(user, **NO_PRELOAD) as first:
        paused, running, doomed = (furnish(Rental(first)) for _ in range(3))
        paused.control("POST", "pause")
        paused.control("POST", "snapshots", {"name": "seed"})
    sql(first, "UPDATE rentals SET end_at = 0 WHERE id = ?", doomed.id)
    sql(first, "UPDATE sandboxes SET created_at = 0")

    with Service(user, state=first.state, **NO_PRELOAD) as second:
        paused.service = running.service = doomed.service = second
        wait_for(lambda: doomed.state() == 404)
        assert second.request("POST", "/v1/reap", {}).json["orphans"] == []
        assert (paused.state(), running.state()) == ("paused", "running")
        assert running.request("GET", "/health", headers={"X-Access-Token": ""}).status == 204
        assert inventory(running) == NO_PROCESSES
        assert "1 background process" in " ".join(paused.control("POST", "connect").json["notices"])
        assert inventory(paused) == NO_PROCESSES
        assert Rental(second, templateID="seed").output("cat f") == "kept\n"


def test_a_crash_rolls_nothing_back_unseen(user):
    with Service(user, **NO_PRELOAD) as first:
        never_paused = Rental(first)
        resumed = furnish(Rental(first, autoPause=True, autoResume={"enabled": True}))
        resumed.control("POST", "pause")
        resumed.output("echo provisional > f")
        first.kill()

    with Service(user, state=first.state, **NO_PRELOAD) as second:
        never_paused.service = resumed.service = second
        assert (never_paused.state(), resumed.state()) == (404, "paused")
        assert sandbox_ids(second) == {resumed.id}
        assert not resumed.is_running()
        assert "connect again" in refusal(resumed.control("POST", "connect"), 409)
        assert resumed.control("POST", "connect").status == 201
        assert inventory(resumed) == NO_PROCESSES


def test_records_of_format_1_are_migrated(user):
    with Service(user, **NO_PRELOAD) as first:
        first.output("echo kept > f", "bash", session="old")
    initial = (ROOT / "src/store/sqlite/001_initial.sql").read_text()
    for table in sql(first, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        if f"CREATE TABLE {table['name']} " not in initial and table["name"] != "sqlite_sequence":
            sql(first, f"DROP TABLE {table['name']}")
    for column in ("lease", "template_name"):
        sql(first, f"ALTER TABLE sandboxes DROP COLUMN {column}")
    sql(first, "PRAGMA user_version = 1")
    with Service(user, state=first.state, **NO_PRELOAD) as second:
        assert second.output("cat f", "bash", session="old") == "kept\n"
        assert Rental(second).is_running()
