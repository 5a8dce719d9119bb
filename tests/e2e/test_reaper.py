"""The reaper: what it retires, what it removes, and what it must leave."""

import select
import sqlite3
import time
from contextlib import closing

import pytest

from conversations import Session, answer, sandbox_ids, sql
from harness import PATIENCE, ROOT, wait_for
from running import quick_service, refusal

DAY = 86_400_000


@pytest.fixture
def service(user):
    with quick_service(user) as running:
        yield running


def days_ago(days):
    return int(time.time() * 1000 - days * DAY)


def age(session, days):
    update = "UPDATE sessions SET updated_at = ? WHERE name = ?"
    sql(session.service, update, days_ago(days), session.name)


def idle(service, name, days):
    session = Session(service, name)
    session.run("echo 1 >a")
    age(session, days)
    return session


def plant(service, name, deployment="default", days=1):
    insert = "INSERT INTO sandboxes (id, owner, deployment, created_at) VALUES (?, 'o', ?, ?)"
    sql(service, insert, name, deployment, days_ago(days))


def sweep(service, **fields):
    response = service.request("POST", "/v1/reap", fields)
    assert response.status == 200, response.body
    return response.json


def retired(report):
    return [one["name"] for one in report["sessions"]]


def fail_to_delete(service, table):
    trigger = (
        f"CREATE TRIGGER fault BEFORE DELETE ON {table} BEGIN SELECT RAISE(ABORT, 'fault'); END"
    )
    sql(service, trigger)


def test_sessions_idle_for_thirty_days_are_retired_oldest_first_with_all_they_have(service):
    old, older, recent = idle(service, "a", 31), idle(service, "b", 40), idle(service, "c", 29)
    before = sandbox_ids(service)
    assert retired(sweep(service, dry_run=True)) == ["b", "a"]
    assert sandbox_ids(service) == before and old.record["retiring_at"] is None

    assert retired(sweep(service)) == ["b", "a"]
    assert old.record is older.record is None
    assert sandbox_ids(service) == {recent.record["sandbox_id"]}
    assert service.pool()["parked"] == 1 and recent.output("cat a") == "1\n"


def test_the_sandbox_of_a_live_session_stays_however_old(service):
    session = idle(service, "a", 0)
    session.store()
    sql(service, "UPDATE sandboxes SET created_at = 0")
    sql(service, "UPDATE sessions SET created_at = 0")
    sweep(service)
    assert session.read("a") == b"1\n"


def test_running_and_downloading_count_as_use_and_looking_does_not(service):
    ran, read, seen = (idle(service, name, 40) for name in ("ran", "read", "seen"))
    ran.run("true")
    read.read("a")
    seen.ok("GET")
    assert retired(sweep(service)) == ["seen"]


def test_a_session_with_an_open_turn_is_not_retired(service):
    session = Session(service)
    turn = session.begin(open=True)["turn"]
    age(session, 40)
    assert retired(sweep(service)) == [] and session.end(turn)["committed"]


def test_idle_time_runs_from_the_end_of_a_long_call(service):
    session = Session(service)
    with session.busy("sleep 1"):
        age(session, 40)
    wait_for(lambda: session.record["updated_at"] > days_ago(1))


def test_a_pass_takes_the_oldest_five_hundred(service):
    fill = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 503)
        INSERT INTO sessions (id, owner, name, created_at, updated_at)
        SELECT i, 'o', i, 0, i FROM n"""
    sql(service, fill)
    assert retired(sweep(service)) == [str(number) for number in range(1, 501)]
    assert retired(sweep(service)) == ["501", "502", "503"]


def test_idle_sessions_are_found_on_an_index(service):
    text = (ROOT / "src/store/queries.sql").read_text()
    query = text.partition("-- name: session_list_idle\n")[2].partition(";")[0]
    (step,) = sql(service, f"EXPLAIN QUERY PLAN {query}", 0, 1)
    assert "USING INDEX sessions_by_age" in step["detail"]


def test_the_record_goes_last_and_the_next_pass_finishes_the_job(service):
    session = idle(service, "a", 40)
    fail_to_delete(service, "sandboxes")
    report = sweep(service)
    assert retired(report) == [] and len(report["errors"]) == 1
    assert session.record["retiring_at"] and session.sandbox
    for refused in (
        session.attempt("true"),
        session.request("POST", "/turns"),
        session.request("POST", "/suspend"),
        session.request("GET"),
        session.file("GET", "a"),
    ):
        refusal(refused, 410, "gone")

    sql(service, "DROP TRIGGER fault")
    assert retired(sweep(service)) == ["a"]
    assert session.record is None and not sandbox_ids(service)


def test_a_users_delete_takes_the_record_first_and_the_reaper_finds_the_rest(service):
    session = idle(service, "a", 0)
    orphan = session.record["sandbox_id"]
    fail_to_delete(service, "sandboxes")
    refusal(session.request("DELETE"), 500, "internal")
    assert session.record is None and sandbox_ids(service) == {orphan}

    sql(service, "DROP TRIGGER fault")
    sql(service, "UPDATE sandboxes SET created_at = 0")
    assert sweep(service)["orphans"] == [orphan]
    assert not sandbox_ids(service) and service.pool()["parked"] == 0


def test_only_old_paused_orphans_with_exactly_our_tag_are_removed(user):
    with quick_service(user, SANDBOX_DEPLOYMENT_ID="prod") as service:
        running = Session(service).begin(open=True)["sandbox_id"]
        sql(service, "UPDATE sessions SET sandbox_id = ''")
        sql(service, "UPDATE sandboxes SET created_at = 0")
        others = ["", "default", "Prod", "prod-2"]
        for tag in others:
            plant(service, f"of {tag}", tag)
        plant(service, "young", "prod", days=0.01)
        plant(service, "orphan", "prod")

        assert sweep(service, dry_run=True)["orphans"] == ["orphan"]
        assert sweep(service)["orphans"] == ["orphan"]
        assert sandbox_ids(service) == {running, "young", *(f"of {tag}" for tag in others)}


def test_an_idle_time_of_zero_means_never(user):
    with quick_service(user, SANDBOX_SESSION_REAP_IDLE_SECONDS=0) as service:
        session = idle(service, "a", 4000)
        assert retired(sweep(service)) == [] and session.sandbox


def test_the_schedule_is_off_by_default_and_once_on_outlives_failures(user):
    often = {"SANDBOX_SESSION_REAP_INTERVAL_SECONDS": 1}
    with quick_service(user) as service:
        session = idle(service, "a", 40)
        fail_to_delete(service, "sessions")
    with quick_service(user, state=service.state, **often):
        pass
    assert session.record["retiring_at"] is None

    on = {"SANDBOX_SESSION_REAP_ENABLED": "true", "SANDBOX_ENABLED": "false", **often}
    with quick_service(user, state=service.state, **on) as service:
        wait_for(lambda: "the reaper met 1 error" in service.log)
        sql(service, "DROP TRIGGER fault")
        wait_for(lambda: session.record is None, "the next sweep")


def test_a_sweep_that_overlaps_another_is_skipped(service):
    session = idle(service, "a", 40)
    with closing(sqlite3.connect(service.state / "data/records.db", timeout=PATIENCE)) as records:
        records.execute("BEGIN IMMEDIATE")  # Whichever sweep is first cannot make its claim.
        calls = {call.sock: call for call in (service.send("POST", "/v1/reap") for _ in "ab")}
        (skipped,), _, _ = select.select(list(calls), [], [], PATIENCE)
    assert answer(calls.pop(skipped))[0] == 409
    assert answer(calls.popitem()[1])[0] == 200
    sweep(service)
    assert session.record is None
