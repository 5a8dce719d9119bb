"""Sessions outside turns: parking, storing, ordering, interrupting and deleting."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations import (
    ONE_WORKER,
    Session,
    answer,
    await_no_leases,
    background,
    kill_worker,
    kill_worker_of,
    process_named,
    sandbox_ids,
    sql,
    told,
)
from harness import ROOT, wait_for
from running import next_of, quick_service, refusal


@pytest.fixture(scope="module")
def quick(user):
    with quick_service(user) as service:
        yield service
        await_no_leases(service)


@pytest.fixture
def session(quick):
    return Session(quick)


@pytest.fixture(scope="module")
def narrow(user):
    with quick_service(user, **ONE_WORKER) as service:
        yield service
        await_no_leases(service)


def test_sessions_see_a_sandbox_only_through_the_backend():
    sources = "".join(path.read_text() for path in ROOT.glob("src/session/*.[ch]"))
    included = set(re.findall(r'#include "((?:sandbox|pool|controller|wire)/.*)"', sources))
    # The other two ask nothing of a provider: what only the native one can do, the others refuse.
    assert included == {"sandbox/backend.h", "sandbox/network.h", "sandbox/takeover.h"}


def test_the_backend_is_no_wider_than_every_provider_can_be():
    declared = set(re.findall(r"\bbackend_(\w+)", (ROOT / "src/sandbox/backend.h").read_text()))
    operations = {"run_python", "run_bash", "read_file", "write_file", "list_files", "id"}
    lifecycle = {"open", "suspend", "close", "kill", "list_paused"}
    assert declared == operations | lifecycle | {
        "describe",
        "is_lost",
        "take_notices",
        "check_template",
    }


def test_a_call_is_committed_before_its_reply_and_holds_no_lease_after(session):
    reply = session.run("echo 1 >a")
    assert reply["committed"] and reply["files"] == ["a"] and reply["notices"] == []
    assert session.record["sandbox_id"] == reply["sandbox_id"]
    assert (session.sandbox["generation"], session.sandbox["unsaved"]) == (1, 0)
    assert session.state == "parked" and session.service.pool()["leased"] == 0


def test_files_of_every_resume_add_up(session):
    first = session.run("echo a >a")["sandbox_id"]
    session.store()
    session.run("echo b >b")
    session.store()
    reply = session.run("cat a b")
    assert (reply["stdout"], reply["sandbox_id"]) == ("a\nb\n", first)


def test_suspending_keeps_memory_by_default_because_processes_live_there(session):
    session.run(f"echo 1 >/tmp/scratch; {background(session.name)}")
    assert session.ok("POST", "/suspend")["state"] == "parked"
    assert session.sandbox["parked"]
    assert session.output(
        f"cat /tmp/scratch; grep -la ^{session.name} /proc/*/cmdline | wc -l"
    ) == ("1\n1\n")


def test_storing_loses_tmp_and_processes_and_the_next_reply_says_so(session):
    session.run(f"echo 1 | tee /tmp/scratch kept; {background(session.name)}")
    process = process_named(session.service, session.name)
    session.store()
    assert session.sandbox["parked"] == 0
    wait_for(lambda: not process.alive)
    reply = session.run("ls /tmp; cat kept")
    assert reply["stdout"] == "1\n"
    assert told(reply, "/tmp is empty") and told(reply, "1 background process(es) were lost")
    assert session.run("true")["notices"] == []


def test_a_parked_workload_is_frozen_until_the_next_call(session):
    assert told(session.run(background(session.name)), "1 background process(es) are frozen")
    process = process_named(session.service, session.name)
    assert process.status["State"][0] == "T"
    with session.busy():
        assert process.status["State"][0] != "T"


WAKER = """
import ctypes, signal, struct, sys, time
signal.signal(signal.SIGCONT, lambda *_: None)
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
assert libc.timer_create(1, struct.pack("Qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
assert libc.timer_settime(timer, 0, struct.pack("4q", 0, 300_000_000, 0, 300_000_000), None) == 0
open("armed", "w").close()
while True:
    time.sleep(float(sys.argv[1]))
"""


@pytest.mark.parametrize("pause", [0, 600], ids=["to compute", "to wait"])
def test_a_parked_workload_that_a_timer_wakes_is_killed(session, pause):
    turn = session.begin()["turn"]
    session.file("PUT", "waker.py", WAKER.encode(), turn=turn)
    start = f"{background(session.name)}; python3 waker.py {pause} &>/dev/null &"
    session.output(f"{start} until [ -e armed ]; do sleep 0.01; done", turn=turn)
    bystander = process_named(session.service, session.name)
    assert session.end(turn)["committed"]
    wait_for(lambda: not bystander.alive, "the workload to be killed")
    reply = session.run("ls armed")
    assert reply["stdout"] == "armed\n" and told(reply, "woke itself")


def test_losing_a_parked_worker_loses_no_file(session):
    session.run("echo 1 >a")
    kill_worker(session)
    reply = session.run("cat a")
    assert reply["stdout"] == "1\n" and told(reply, "were lost")


def test_a_refusal_that_follows_a_restore_says_what_was_lost(session):
    session.run(background(session.name))
    session.store()
    assert "process(es) were lost" in refusal(session.file("DELETE", "none"), 404, "not_found")


def test_a_worker_lost_in_a_call_leaves_the_last_commit(session):
    session.run("echo 1 >a")
    with session.busy(f"echo 2 >a; {background(session.name)}") as events:
        kill_worker_of(process_named(session.service, session.name), session.service)
        assert next_of(events, "done")["http_status"] == 502
    reply = session.run("cat a")
    assert reply["stdout"] == "1\n" and told(reply, "not committed was lost")


def test_the_oldest_parked_worker_is_given_up_to_the_memory_budget(user):
    with quick_service(user, SANDBOX_PARKED_MEMORY_BYTES="25M") as service:
        sessions = [Session(service) for _ in range(3)]
        for session in sessions:
            session.run("head -c 10M /dev/zero >a")
        assert [session.state for session in sessions] == ["stored", "parked", "parked"]
        assert sessions[0].output("wc -c <a; head -c 30M /dev/zero >b") == f"{10 << 20}\n"
        assert sessions[0].state == "stored"


def test_a_changed_template_is_used_at_once_and_announced_once(user):
    with quick_service(user) as first:
        Session(first, "s").run("x = 1", "python")
    sql(first, "UPDATE sandboxes SET template = 1")
    with quick_service(user, state=first.state) as second:
        session = Session(second, "s")
        reply = session.run("print(x)", "python")
        assert reply["stdout"] == "1\n" and told(reply, "template has changed")
        session.store()
        assert not told(session.run("true"), "template")


def test_parallel_calls_lose_no_write(session):
    add = "n=$(cat n 2>/dev/null || echo 0); echo $((n + 1)) | tee n"
    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(session.run, [add] * 60))
    assert sorted(int(reply["stdout"]) for reply in replies) == list(range(1, 61))
    assert {reply["sandbox_id"] for reply in replies} == {session.record["sandbox_id"]}
    assert session.read("n") == b"60\n" and session.sandbox["generation"] == 60


def test_many_sessions_share_two_workers(user):
    def converse(session):
        for number in range(3):
            session.output(f"echo {session.name} {number} >>log")
        return session.output("cat log")

    with quick_service(user, SANDBOX_POOL_MAX_ALLOCATED=2) as service:
        sessions = [Session(service) for _ in range(12)]
        with ThreadPoolExecutor(6) as threads:
            for session, log in zip(sessions, threads.map(converse, sessions), strict=True):
                assert log == "".join(f"{session.name} {number}\n" for number in range(3))
        assert service.pool()["allocated"] <= 2 and service.pool()["leased"] == 0


def test_a_call_that_waits_too_long_for_its_session_is_told_the_setting(user):
    with quick_service(user, SANDBOX_SESSION_WAIT_SECONDS=0) as service:
        session = Session(service)
        with session.busy():
            assert "SANDBOX_SESSION_WAIT_SECONDS" in refusal(session.attempt("true"), 429, "busy")


def test_an_interrupted_cell_answers_and_is_committed(session):
    with session.busy("echo 1 >a") as events:
        assert session.ok("POST", "/interrupt") == {"interrupted": 1}
        done = next_of(events, "done")
    assert done["error"]["name"] == "Interrupted" and done["committed"]
    assert session.read("a") == b"1\n"
    assert session.ok("POST", "/interrupt") == {"interrupted": 0}


def test_a_caller_that_leaves_loses_no_work(session):
    with session.busy("echo 1 >a"):
        pass
    assert session.output("cat a") == "1\n"


def test_a_forced_suspension_interrupts_a_call(session):
    with session.busy("echo 1 >a") as events:
        assert session.ok("POST", "/suspend", {"force": True})["state"] == "parked"
        assert next_of(events, "done")["committed"]


def test_a_call_interrupted_before_it_has_a_worker_is_told_so(narrow):
    session = Session(narrow)
    with Session(narrow).busy():
        call = session.start("true")
        wait_for(lambda: narrow.pool()["queued"])
        assert session.ok("POST", "/interrupt") == {"interrupted": 1}
        status, body = answer(call)
    assert status == 409 and "interrupt" in body["error"]["message"]
    assert session.record["sandbox_id"] == ""


def assert_nothing_is_left(session):
    service = session.service
    refusal(session.request("GET"), 404, "not_found")
    assert session.record is None
    assert sandbox_ids(service) <= {
        row["sandbox_id"] for row in sql(service, "SELECT * FROM sessions")
    }
    assert not sql(
        service, "SELECT 1 FROM holdings WHERE sandbox NOT IN (SELECT id FROM sandboxes)"
    )


def test_deleting_a_session_that_is_starting_leaves_nothing(narrow):
    session = Session(narrow)
    with Session(narrow).busy():
        call = session.start("true")
        wait_for(lambda: narrow.pool()["queued"])
        session.ok("DELETE")
        assert answer(call)[0] == 410 and narrow.pool()["queued"] == 0
    assert_nothing_is_left(session)


@pytest.mark.parametrize("in_turn", [False, True], ids=["in a call", "in a turn"])
def test_deleting_a_running_session_leaves_nothing(session, in_turn):
    fields = {"turn": session.begin()["turn"]} if in_turn else {}
    with session.busy(background(session.name), **fields) as events:
        process = process_named(session.service, session.name)
        session.ok("DELETE")
        assert next_of(events, "done")["http_status"] == 410
    assert_nothing_is_left(session)
    wait_for(lambda: not process.alive)
    await_no_leases(session.service)


def test_deleting_a_parked_session_leaves_nothing_and_frees_its_name(session):
    old = session.run(f"echo 1 >a; {background(session.name)}")["sandbox_id"]
    process = process_named(session.service, session.name)
    session.ok("DELETE")
    assert_nothing_is_left(session)
    wait_for(lambda: not process.alive)
    reply = session.run("ls")
    assert reply["stdout"] == "" and reply["sandbox_id"] != old


def test_deleting_a_session_that_is_committing_leaves_nothing(session):
    code = f"""
import subprocess
class Slow:
    def __reduce__(self):
        subprocess.run(["bash", "-c", "exec -a {session.name} sleep 600"])
slow = Slow()
"""
    call = session.start(code, "python")
    process = process_named(session.service, session.name)
    session.ok("DELETE")
    assert answer(call)[0] == 410
    assert_nothing_is_left(session)
    wait_for(lambda: not process.alive)


def test_calls_that_need_a_session_never_bring_back_a_deleted_one(quick):
    with ThreadPoolExecutor(4) as threads:
        for _ in range(40):
            session = Session(quick)
            session.end(session.begin()["turn"])
            calls = [
                ("POST", "/suspend"),
                ("DELETE", ""),
                ("GET", "/files/"),
                ("DELETE", "/files/a"),
            ]
            statuses = {
                one.status for one in threads.map(session.request, *zip(*calls, strict=True))
            }
            assert statuses <= {200, 404, 410} and session.record is None


def test_a_fork_goes_its_own_way_and_a_taken_name_leaves_no_copy(session):
    session.run("echo 1 >a")
    fork = Session(session.service)
    assert session.ok("POST", "/fork", {"name": fork.name})["state"] == "stored"
    before = sandbox_ids(session.service)
    refusal(session.request("POST", "/fork", {"name": fork.name}), 409, "conflict")
    assert sandbox_ids(session.service) == before
    fork.run("echo 2 >>a")
    assert (session.read("a"), fork.read("a")) == (b"1\n", b"1\n2\n")


def test_without_workspace_persistence_a_session_holds_a_worker_and_stores_nothing(user):
    with quick_service(user, SANDBOX_WORKSPACE_PERSIST="false") as service:
        session = Session(service)
        assert not session.run("echo 1 | tee a /tmp/b")["committed"]
        assert service.pool()["leased"] == 1 and session.state == "running"
        assert session.output("cat a /tmp/b") == "1\n1\n" and session.read("a") == b"1\n"
        assert session.sandbox["generation"] == 0 and not sql(service, "SELECT 1 FROM chunks")
        session.ok("DELETE")
        await_no_leases(service)


def test_a_held_worker_is_given_back_when_its_session_falls_idle(user):
    idle = {"SANDBOX_WORKSPACE_PERSIST": "false", "SANDBOX_SESSION_TIMEOUT_SECONDS": 1}
    with quick_service(user, **idle) as service:
        session = Session(service)
        old = session.run("echo 1 >a")["sandbox_id"]
        await_no_leases(service)
        assert session.state == "empty"
        reply = session.run("ls")
        assert reply["stdout"] == "" and reply["sandbox_id"] != old and told(reply, "gone for good")


def test_without_session_persistence_each_turn_ends_with_its_sandbox(user):
    with quick_service(user, SANDBOX_SESSION_PERSIST="false") as service:
        session = Session(service)
        turn = session.begin()["turn"]
        session.run("echo 1 >a", turn=turn)
        assert session.output("cat a", turn=turn) == "1\n"
        assert session.end(turn)["kept"] is False
        assert session.output("ls") == ""
        assert session.record["sandbox_id"] == "" and not sandbox_ids(service)
        assert service.pool()["leased"] == service.pool()["parked"] == 0


def test_the_list_is_paged_by_name_and_has_sizes(quick):
    names = sorted(["a", "a b", "a&b=c", "a+b", "b%41", "z?", "é"])
    sessions = [Session(quick, name, member="pager") for name in names]
    for session in sessions:
        session.file("PUT", "f", b"x" * 5000)

    def page(query):
        return quick.request("GET", f"/v1/sessions?{query}", headers=sessions[0].headers)

    found, after = [], ""
    while after is not None:
        reply = page(f"limit=2&after={Session(quick, after).path.split('/')[-1] if after else ''}")
        found += reply.json["sessions"]
        after = reply.json["next"]
    assert [one["name"] for one in found] == names
    assert all(one["bytes"] >= 5000 for one in found)
    assert page("limit=7").json["next"] is None
    for limit in ("0", "1001", "x", ""):
        refusal(page(f"limit={limit}"), 400, "invalid_request")


@pytest.mark.parametrize("name", ["..", "a/b", "a\nb", "x" * 129])
def test_a_bad_name_makes_no_session(quick, name):
    session = Session(quick, name)
    refusal(session.attempt("true"), 400, "invalid_request")
    refusal(session.request("POST", "/turns"), 400, "invalid_request")
    assert session.record is None
