"""Commits that fail, stored data that is damaged, and writers that are stale."""

import hashlib
import itertools
import random
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import pytest

from harness import wait_for
from jails import MIB, in_own_mounts
from running import quick_service
from storage import Session, Store

LOST_WORK = "Work that was not committed was lost with its worker."
RESTORED = "The sandbox was restored from its snapshot, so /tmp is empty."


@pytest.fixture(scope="module")
def service(admin):
    with quick_service(admin, SANDBOX_WORKSPACE_MAX_BYTES="4M") as running:
        yield running


@pytest.fixture
def store(service):
    return Store(service.state)


def begun(service, **options):
    session = Session(service, **options)
    session.output("echo first >note")
    return session


@pytest.fixture
def session(service):
    session = begun(service)
    yield session
    session.delete()


def fail_to_commit(session, code, reason):
    reply = session.run(f"echo second >note; echo live >/tmp/live; {code}; echo output")
    assert (reply["stdout"], reply["committed"]) == ("output\n", False)
    assert reason in reply["commit_error"]
    assert any("The last commit is intact" in notice for notice in reply["notices"])
    return reply


def check_last_snapshot(session):
    copy = session.fork()
    assert copy.output("ls; cat note") == "note\nfirst\n"
    copy.delete()


def mend(session, code):
    assert session.get("note") == b"second\n"
    assert session.output(f"{code}; cat /tmp/live") == "live\n"
    session.store()
    reply = session.run("cat note")
    assert (reply["stdout"], reply["notices"]) == ("second\n", [RESTORED])


# Each MiB has the same two blocks, so it takes little of the worker's disk, and one chunk.
HOLLOW = (
    "for n in $(seq 0 99); do for at in 0 1048575; do "
    "printf x | dd of=bad bs=1 seek=$((n * 1048576 + at)) conv=notrunc status=none; done; done"
)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("head -c 5M /dev/urandom >bad", "SANDBOX_WORKSPACE_MAX_BYTES); delete files"),
        (HOLLOW, "The largest is /home/user/bad"),
        ("mkdir -p bad/$(printf 'd/%.0s' {1..130})", "folders deep"),
        ("mkdir -p bad/$(printf '%0250d/' {1..17})", "longer than 4095 bytes"),
    ],
    ids=["too large", "too large with its holes", "too deep", "too long"],
)
def test_a_workspace_past_a_limit_is_kept_alive_until_it_is_mended(session, code, reason):
    fail_to_commit(session, code, reason)
    check_last_snapshot(session)
    assert session.run("true")["committed"] is False
    mend(session, "rm -r bad")


def test_the_deepest_tree_that_is_accepted_comes_back(session):
    path = "d/" * 125 + "f"
    session.output(f"mkdir -p $(dirname {path}); echo deep >{path}")
    session.store()
    assert session.output(f"cat {path}") == "deep\n"


def test_variables_count_toward_the_limit(session):
    reply = session.run("import os; small = 1; large = os.urandom(5 << 20); print('out')", "python")
    assert (reply["stdout"], reply["committed"]) == ("out\n", False)
    assert "SANDBOX_WORKSPACE_MAX_BYTES" in reply["commit_error"]
    assert session.output("print(len(large)); del large", "python") == f"{5 * MIB}\n"
    session.store()
    assert session.output("print(small)", "python") == "1\n"


def test_a_members_quota_counts_all_their_sessions_and_nobody_elses(admin):
    fill = "head -c 2M /dev/urandom >large"
    with quick_service(admin, SANDBOX_MEMBER_STORAGE_BYTES="3M") as service:
        full, session = Session(service), begun(service)
        full.output(fill)
        Session(service, member="other").output(fill)
        refused = full.request("POST", "/fork", {"name": "copy"})
        assert refused.status == 413 and b"SANDBOX_MEMBER_STORAGE_BYTES" in refused.body
        fail_to_commit(session, fill, "SANDBOX_MEMBER_STORAGE_BYTES")
        check_last_snapshot(session)
        full.delete()
        mend(session, "true")


@pytest.fixture
def cramped(root):
    """A service whose data is on a disk of 32 MiB, and that disk."""
    state = root.folder()
    (state / "data").mkdir()
    wrapper = in_own_mounts(f"mount -t tmpfs -o size=32M,mode=700 none {state}/data")
    with quick_service(root, state=state, wrapper=wrapper) as service:
        yield service, Path(f"/proc/{service.process.pid}/root{state}/data")


@pytest.mark.parametrize(
    "code",
    ["head -c 30M /dev/urandom >bad", "head -c 30M /dev/urandom | split -b 30000 -a 3 - bad"],
    ids=["blobs", "rows"],
)
def test_a_commit_that_would_fill_the_disk_fails_alone_and_gives_the_room_back(cramped, code):
    service, disk = cramped
    session, bystander = begun(service), begun(service, member="other")
    fail_to_commit(session, code, "the disk of the state folder is full")
    bystander.output("echo more >note")
    wait_for(lambda: not list(disk.glob("blobs/*/*")), "the failed commit's blobs to go")
    check_last_snapshot(session)
    mend(session, "rm bad*")


def test_a_disk_that_small_commits_have_filled_is_freed_by_deleting_their_session(cramped):
    service, disk = cramped
    session = Session(service)
    for number in itertools.count():
        reply = session.run(f"head -c 900K /dev/urandom | split -b 30000 - {number}")
        if not reply["committed"]:
            break
    assert "the disk of the state folder is full" in reply["commit_error"]
    session.delete()
    wait_for(lambda: (disk / "records.db").stat().st_size < 2 * MIB, "the records to shrink")
    Session(service).output("head -c 1M /dev/urandom >large")


def test_on_a_disk_that_others_have_filled_the_live_state_waits_for_room(cramped):
    service, disk = cramped
    session = begun(service)
    turn = session.request("POST", "/turns", {"open": True}).json["turn"]
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(32 * MIB))
    session.request("PUT", f"/files/note?turn={turn}", b"in the turn")
    ended = session.request("POST", f"/turns/{turn}/end", {}).json
    assert ended["committed"] is False and "full" in ended["commit_error"]
    fail_to_commit(session, "true", "full")
    (disk / "filler").unlink()
    check_last_snapshot(session)
    mend(session, "true")


def test_a_store_that_refuses_blobs_costs_nothing_once_it_is_mended(admin):
    with quick_service(admin) as service:
        session, drafts = begun(service), service.state / "data/blobs/drafts"
        drafts.chmod(0)
        fail_to_commit(session, "head -c 1M /dev/urandom >large", "Permission denied")
        drafts.chmod(0o700)
        Store(service.state).await_collection()
        check_last_snapshot(session)
        mend(session, "true")
        assert len(session.get("large")) == MIB


def test_a_kept_worker_goes_in_the_end_and_the_next_reply_says_so(admin):
    limits = {"SANDBOX_WORKSPACE_MAX_BYTES": "1M", "SANDBOX_FAILED_COMMIT_KEEP_SECONDS": 1}
    with quick_service(admin, **limits) as service:
        session = begun(service)
        failed = fail_to_commit(session, "head -c 2M /dev/urandom >bad", "over the limit")
        wait_for(lambda: session.view["state"] == "stored" and service.pool()["leased"] == 0)
        reply = session.run("ls; cat note")
        assert reply["stdout"] == "note\nfirst\n" and reply["sandbox_id"] == failed["sandbox_id"]
        assert LOST_WORK in reply["notices"]
        assert session.run("true")["notices"] == []


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def harm(store, data, how):
    """Harms the chunk that holds `data`, and returns the start of its name."""
    digest = hashlib.sha256(data).digest()
    ((chunk, key),) = store.sql("SELECT id, blob_key FROM chunks WHERE digest = ?", digest)
    if how == "forgotten":
        for table, column in (("chunks", "id"), ("chunk_data", "chunk"), ("holdings", "chunk")):
            store.sql(f"DELETE FROM {table} WHERE {column} = ?", chunk)
    elif how == "missing" and key:
        store.blobs()[key].unlink()
    elif how == "missing":
        store.sql("DELETE FROM chunk_data WHERE chunk = ?", chunk)
    else:
        change = {"altered": flip, "cut": lambda old: old[:9], "grown": lambda old: old * 3}[how]
        if key:
            store.blobs()[key].write_bytes(change(store.blobs()[key].read_bytes()))
        else:
            ((old,),) = store.sql("SELECT data FROM chunk_data WHERE chunk = ?", chunk)
            store.sql("UPDATE chunk_data SET data = ? WHERE chunk = ?", change(old), chunk)
    return digest.hex()[:16]


@pytest.mark.parametrize("how", ["altered", "cut", "grown", "missing", "forgotten"])
@pytest.mark.parametrize("size", [1000, 100000], ids=["row", "blob"])
def test_a_damaged_chunk_is_named_and_is_mended_by_storing_its_bytes_again(
    service, store, session, size, how
):
    data = random.Random(how).randbytes(size)
    session.put("f", data)
    session.store()
    sandbox_id, name = session.view["sandbox_id"], harm(store, data, how)
    for response in (
        session.call("true"),
        session.request("GET", "/files/f"),
        session.call("true"),
    ):
        assert response.status == 500 and f"the chunk {name}" in response.json["error"]["message"]
    assert session.get("note") == b"first\n"

    donor = Session(service)
    donor.put("any", data)
    reply = session.run("sha256sum <f")
    assert reply["stdout"].startswith(name) and reply["sandbox_id"] == sandbox_id
    assert reply["notices"] == [RESTORED]
    donor.delete()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda root: None, "malformed"),
        (lambda root: root[:8], "malformed"),
        (lambda root: root[:-1], "malformed"),
        (lambda root: root[:8] + flip(root[8:40]) + root[40:], "is damaged"),
        (lambda root: root[:4] + struct.pack("<I", 2) + root[8:], "format 2, from a newer Berth"),
    ],
    ids=["gone", "no pages", "cut", "unknown page", "newer"],
)
def test_a_manifest_that_cannot_be_read_is_never_an_empty_workspace(
    store, session, change, message
):
    session.store()
    sandbox_id = session.view["sandbox_id"]
    ((root,),) = store.sql("SELECT manifest FROM sandboxes WHERE id = ?", sandbox_id)
    store.sql("UPDATE sandboxes SET manifest = ? WHERE id = ?", change(root), sandbox_id)
    for response in (session.call("true"), session.request("GET", "/files/")):
        assert response.status in (409, 500) and message in response.json["error"]["message"]
    store.sql("UPDATE sandboxes SET manifest = ? WHERE id = ?", root, sandbox_id)
    reply = session.run("cat note")
    assert (reply["stdout"], reply["sandbox_id"]) == ("first\n", sandbox_id)


def test_records_of_a_newer_format_are_refused_by_name_and_left_alone(admin):
    state = admin.folder()
    with quick_service(admin, state=state) as service:
        begun(service)
    with closing(sqlite3.connect(state / "data/records.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = (state / "data/records.db").read_bytes()
    env = {"SANDBOX_STATE_DIR": state, "SANDBOX_ZYGOTE": "false"}
    result = admin.berth("serve", "--listen=127.0.0.1:0", env=env)
    assert (
        result.returncode != 0 and "records.db has format 99, from a newer Berth" in result.stderr
    )
    assert (state / "data/records.db").read_bytes() == before


@pytest.mark.parametrize("column", ["epoch", "generation"])
def test_a_stale_writer_is_refused_and_its_worker_is_given_up(store, session, column):
    turn = session.request("POST", "/turns", {"open": True}).json["turn"]
    assert session.request("PUT", f"/files/note?turn={turn}", b"stale").status == 200
    sandbox_id = session.view["sandbox_id"]
    store.sql(f"UPDATE sandboxes SET {column} = {column} + 1 WHERE id = ?", sandbox_id)
    ended = session.request("POST", f"/turns/{turn}/end", {})
    assert ended.status == 409 and b"newer owner" in ended.body
    reply = session.run("cat note")
    assert (reply["stdout"], reply["committed"]) == ("first\n", True)
    assert reply["sandbox_id"] == sandbox_id and LOST_WORK in reply["notices"]


def test_a_parked_worker_of_another_generation_is_discarded(store, session):
    session.output("touch /tmp/parked")
    assert session.view["state"] == "parked"
    store.sql("UPDATE sandboxes SET generation = 9 WHERE id = ?", session.view["sandbox_id"])
    reply = session.run("test ! -e /tmp/parked && cat note")
    assert (reply["stdout"], reply["notices"]) == ("first\n", [RESTORED])


def test_a_worker_parked_for_another_sandbox_is_never_thawed_for_this_one(service, store, session):
    other = Session(service)
    other.output("echo other >note")
    session.store()
    swap = """UPDATE sandboxes SET (parked, generation) =
        (SELECT parked, generation FROM sandboxes WHERE id = ?) WHERE id = ?"""
    store.sql(swap, other.view["sandbox_id"], session.view["sandbox_id"])
    assert session.output("cat note") == "first\n"
    assert other.output("cat note") == "other\n"
    other.delete()


def test_a_reply_says_once_that_the_template_has_changed(admin):
    state = admin.folder()
    with quick_service(admin, state=state) as service:
        begun(service, name="old")
    with quick_service(admin, state=state, SANDBOX_PYTHON_PRELOAD="json") as service:
        assert Session(service, "old").run("true")["notices"] == [RESTORED]
    other_packages = in_own_mounts("mount --bind /etc/passwd /var/lib/dpkg/status")
    with quick_service(admin, state=state, wrapper=other_packages) as service:
        session = Session(service, "old")
        assert any("template has changed" in notice for notice in session.run("true")["notices"])
        session.store()
        assert session.run("true")["notices"] == [RESTORED]
