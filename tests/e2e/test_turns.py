"""Turns: who opens and ends them, and what becomes of the sandbox."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations import (
    ONE_WORKER,
    Session,
    answer,
    await_no_leases,
    kill_worker,
    kill_worker_of,
    process_named,
    sandbox_ids,
    sql,
    told,
)
from harness import wait_for
from running import next_of, quick_service, refusal


@pytest.fixture
def session(quick):
    yield Session(quick)
    await_no_leases(quick)


def test_a_turn_that_runs_nothing_takes_no_lease_and_leaves_the_stored_id(session):
    session.run("true")
    before = session.sandbox
    for outcome in ("ok", "failed"):
        turn = session.begin()["turn"]
        assert session.service.pool()["leased"] == 0 and session.ok("GET")["turn_open"]
        session.end(turn, outcome)
        assert session.sandbox == before and not session.ok("GET")["turn_open"]


def test_work_in_a_turn_is_committed_at_its_end(session):
    turn = session.begin()["turn"]
    assert not session.run("echo 1 >a", turn=turn)["committed"]
    assert session.sandbox["generation"] == 0 and session.service.pool()["leased"] == 1
    assert session.end(turn)["committed"]
    assert session.sandbox["generation"] == 1 and session.read("a") == b"1\n"
    assert "has ended" in refusal(session.attempt("true", turn=turn), 409, "conflict")


def test_parallel_first_calls_of_a_turn_share_one_sandbox_and_run_together(session):
    before = sandbox_ids(session.service)
    turn = session.begin()["turn"]

    def meet(number):
        code = f"touch {number}; until [ $(ls | wc -l) = 6 ]; do sleep 0.01; done"
        return session.run(code, turn=turn)

    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(meet, range(6)))
    session.end(turn)
    assert {reply["status"] for reply in replies} == {"ok"}
    assert sandbox_ids(session.service) - before == {reply["sandbox_id"] for reply in replies}
    assert len({reply["sandbox_id"] for reply in replies}) == 1


def test_parallel_cells_of_a_turn_take_turns_at_the_kernel(session):
    turn = session.begin()["turn"]
    session.value("n = 0", turn=turn)
    with ThreadPoolExecutor(6) as threads:
        values = list(threads.map(lambda _: session.value("n += 1; n", turn=turn), range(18)))
    session.end(turn)
    assert sorted(map(int, values)) == list(range(1, 19))


def test_a_step_never_creates_or_resumes_a_sandbox(session):
    for _ in ("with no sandbox", "with a parked one"):
        before = sql(session.service, "SELECT * FROM sandboxes")
        turn = session.begin()
        for refused in (
            session.attempt("true", turn=turn["step"]),
            session.file("PUT", "a", b"", turn=turn["step"]),
        ):
            assert "only attaches" in refusal(refused, 409, "conflict")
        assert sql(session.service, "SELECT * FROM sandboxes") == before
        session.run("true", turn=turn["turn"])
        session.end(turn["turn"])


def test_a_step_shares_the_disk_of_an_opened_turn_and_cannot_end_it(session):
    turn = session.begin(open=True)
    step = turn["step"]
    before = session.sandbox
    assert session.run("echo 1 >a; false", turn=step)["sandbox_id"] == turn["sandbox_id"]
    refusal(session.request("POST", f"/turns/{step}/end", {"outcome": "failed"}), 403, "forbidden")
    refusal(session.request("POST", "/suspend", {"turn": step, "force": True}), 403, "forbidden")
    assert session.sandbox == before and session.output("cat a", turn=turn["turn"]) == "1\n"
    session.end(turn["turn"])
    assert "has ended" in refusal(session.attempt("true", turn=step), 409, "conflict")


def test_an_open_turn_refuses_others_until_it_is_forced(session):
    turn = session.begin()["turn"]
    session.run("echo 1 >a", turn=turn)
    for refused in (
        session.attempt("true"),
        session.request("POST", "/turns"),
        session.request("POST", "/suspend"),
    ):
        assert "open turn" in refusal(refused, 409, "conflict")
    refusal(session.attempt("true", turn="0" * 20), 409, "conflict")
    assert session.ok("POST", "/suspend", {"force": True})["committed"]
    assert session.output("cat a") == "1\n"


def test_naming_a_turn_creates_no_session(session):
    refusal(session.attempt("true", turn="0" * 20), 404, "not_found")
    refusal(session.request("POST", "/turns/x/end"), 404, "not_found")
    assert session.record is None


def test_a_failed_turn_destroys_the_sandbox_that_it_created(session):
    turn = session.begin(open=True)
    assert session.end(turn["turn"], "failed")["kept"] is False
    assert session.record["sandbox_id"] == ""
    assert turn["sandbox_id"] not in sandbox_ids(session.service)


def test_a_failed_turn_keeps_a_resumed_sandbox_and_interrupts_its_calls(session):
    kept = session.run("echo 1 >a")["sandbox_id"]
    turn = session.begin()["turn"]
    with session.busy(turn=turn) as events:
        session.end(turn, "failed")
        assert next_of(events, "done")["error"]["name"] == "Interrupted"
    assert session.record["sandbox_id"] == kept and session.read("a") == b"1\n"


def await_ending(session, turn):
    wait_for(lambda: session.attempt("true", turn=turn).status == 409, "the turn to be ending")


def test_the_end_of_a_turn_waits_for_its_calls_unless_it_is_forced(session):
    turn = session.begin()["turn"]
    with session.busy("echo 1 >a", turn=turn) as events:
        ending = session.send("POST", f"/turns/{turn}/end")
        await_ending(session, turn)
        assert session.sandbox["generation"] == 0
        session.ok("POST", "/suspend", {"force": True})
        assert next_of(events, "done")["error"]["name"] == "Interrupted"
    assert answer(ending)[1]["committed"] and session.read("a") == b"1\n"


def test_only_a_sandbox_that_is_gone_for_good_is_replaced(session):
    old = session.run("echo 1 >a")["sandbox_id"]
    session.store()
    sql(session.service, "DELETE FROM sandboxes WHERE id = ?", old)
    reply = session.run("ls")
    assert reply["stdout"] == "" and told(reply, "gone for good")
    assert session.record["sandbox_id"] == reply["sandbox_id"] != old


def test_a_refusal_to_resume_leaves_the_sandbox_and_its_id(user):
    with quick_service(user, **ONE_WORKER, SANDBOX_ACQUIRE_WAIT_SECONDS=2) as service:
        session = Session(service)
        session.run("echo 1 >a")
        before = session.sandbox
        with Session(service).busy():
            refusal(session.request("POST", "/turns", {"open": True}), 429, "busy")
            assert session.sandbox == before and not session.ok("GET")["turn_open"]
    with quick_service(user, state=service.state, SANDBOX_ENABLED="false") as service:
        session = Session(service, session.name)
        refusal(session.attempt("true"), 503, "unavailable")
        assert session.sandbox == before and session.read("a") == b"1\n"


def test_a_turn_that_loses_its_worker_says_so_and_commits_nothing(session):
    kept = session.run("echo 1 >a")["sandbox_id"]
    turn = session.begin()["turn"]
    session.run("echo 2 >a", turn=turn)
    kill_worker(session, turn=turn)
    wait_for(lambda: session.attempt("true", turn=turn).status == 409)
    assert "was lost" in refusal(session.attempt("true", turn=turn), 409, "conflict")
    assert "without a commit" in refusal(
        session.request("POST", f"/turns/{turn}/end"), 409, "conflict"
    )
    assert "lost its worker" in refusal(session.attempt("true", turn=turn), 409, "conflict")
    reply = session.run("cat a")
    assert (reply["stdout"], reply["sandbox_id"]) == ("1\n", kept)


def slow_to_save(name):
    return f"""
import subprocess
class Slow:
    def __reduce__(self):
        subprocess.run(["bash", "-c", "exec -a {name} sleep 600"])
        return int, ()
slow = Slow()
"""


def test_a_new_sandbox_that_is_lost_in_its_first_commit_clears_the_stored_id(session):
    call = session.start(slow_to_save(session.name) + "print('ran')", "python")
    kill_worker_of(process_named(session.service, session.name), session.service)
    status, reply = answer(call)
    assert (status, reply["stdout"], reply["committed"]) == (200, "ran\n", False)
    assert "was lost" in reply["commit_error"] and session.record["sandbox_id"] == ""
    assert reply["sandbox_id"] not in sandbox_ids(session.service)


def test_a_turn_that_a_crash_cut_short_says_so(user):
    with quick_service(user) as first:
        session = Session(first, "s")
        session.run("echo 1 >a")
        turn = session.begin()
        session.run("echo 2 >a", turn=turn["turn"])
        first.kill()
    with quick_service(user, state=first.state) as second:
        session = Session(second, "s")
        for refused in (
            session.attempt("true", turn=turn["turn"]),
            session.attempt("true", turn=turn["step"]),
            session.request("POST", f"/turns/{turn['turn']}/end"),
        ):
            assert "lost its worker" in refusal(refused, 409, "conflict")
        reply = session.run("cat a")
        assert reply["stdout"] == "1\n" and told(reply, "not committed was lost")


def test_stopping_the_service_commits_every_open_turn(user):
    with quick_service(user) as first:
        turns = {name: Session(first, name).begin()["turn"] for name in "abc"}
        for name, turn in turns.items():
            Session(first, name).run(f"echo {name} >f", turn=turn)
    with quick_service(user, state=first.state) as second:
        for name, turn in turns.items():
            session = Session(second, name)
            assert "suspended for you" in refusal(session.attempt("ls", turn=turn), 409, "conflict")
            assert session.output("cat f") == f"{name}\n"


def test_no_turn_claims_a_commit_while_one_has_failed(user):
    with quick_service(user, SANDBOX_WORKSPACE_MAX_BYTES="1M") as first:
        session = Session(first, "s")
        session.run("echo 1 >a")
        assert not session.run("head -c 2M /dev/urandom >big")["committed"]
        assert not session.end(session.begin()["turn"])["committed"]
        turn = session.begin(open=True)["turn"]
    with quick_service(user, state=first.state) as second:
        session = Session(second, "s")
        assert "commit failed" in refusal(session.attempt("true", turn=turn), 409, "conflict")
        reply = session.run("ls")
        assert reply["stdout"] == "a\n" and told(reply, "not committed was lost")


def test_stopping_the_service_interrupts_a_call_and_commits_it(user):
    with quick_service(user) as first, Session(first, "s").busy("echo 1 >a") as events:
        assert first.stop() == 0
        assert next_of(events, "done")["committed"]
    with quick_service(user, state=first.state) as second:
        assert Session(second, "s").read("a") == b"1\n"


def test_a_turn_outlasts_the_time_to_live_of_its_lease(user):
    short = {"SANDBOX_LEASE_TTL_SECONDS": 3, "SANDBOX_LEASE_HEARTBEAT_SECONDS": 1}
    with quick_service(user, **short) as service:
        session = Session(service)
        turn = session.begin()["turn"]
        session.output("sleep 4", turn=turn)
        assert session.end(turn)["committed"]


def test_a_turn_may_ask_to_be_ended_once_it_has_had_no_call_for_a_while(session):
    turn = session.begin(idle_seconds=3)["turn"]
    assert session.run("sleep 4; echo 1 >a", turn=turn)["status"] == "ok"
    wait_for(lambda: not session.ok("GET")["turn_open"], "the timer")
    assert "idle_seconds" in refusal(session.attempt("true", turn=turn), 409, "conflict")
    assert session.output("cat a") == "1\n"


def test_turns_left_open_are_committed_whatever_one_of_them_does(user):
    patient = {"SANDBOX_SESSION_TIMEOUT_SECONDS": 4, "SANDBOX_CHECKPOINT_TIMEOUT_SECONDS": 600}
    with quick_service(user, **patient) as service:
        slow, idle, ending = (Session(service) for _ in range(3))
        slow.value("1")
        for session in (idle, ending):  # so that no turn spends its time waiting for a worker
            session.run("true")
        slow.run(slow_to_save(slow.name), "python", turn=slow.begin()["turn"])
        turn = idle.begin()["turn"]
        idle.run("echo 1 >a", turn=turn)
        other = ending.begin()["turn"]
        with ending.busy(turn=other):
            assert ending.end(other)["committed"]

        wait_for(lambda: not idle.ok("GET")["turn_open"], "the timer")
        message = refusal(idle.attempt("true", turn=turn), 409, "conflict")
        assert "SANDBOX_SESSION_TIMEOUT_SECONDS" in message
        service.kill()
    with quick_service(user, state=service.state) as service:
        assert Session(service, idle.name).output("cat a") == "1\n"
