"""kill -9 at the first write, sync, rename, unlink or send of an operation, then at the second, and
so on until a run meets no kill. `pytest -s` prints how many points each operation had."""

import errno
import hashlib
import http.client
import itertools
import random
from contextlib import suppress

import pytest

from harness import assert_no_sanitizer_report
from running import quick_service
from storage import Faults, Session, Store

MAKE_IDLE = "UPDATE sessions SET updated_at = 0 WHERE name = ?"
AGE_ALL = "UPDATE sandboxes SET created_at = 0"


def write(version):
    """Changes a chunk that is a row and one that is a blob, and deletes a file."""
    return f"rm -f only-*; echo {version} | tee small >only-{version}; seq {version} 20000 >large"


def files(version):
    large = "".join(f"{n}\n" for n in range(version, 20001))
    return {"large": large, f"only-{version}": f"{version}\n", "small": f"{version}\n"}


def version_of(session):
    """Checks that the snapshot is one version throughout, both downloaded and restored."""
    version = int(session.get("small"))
    names = [entry["name"] for entry in session.request("GET", "/files/").json["entries"]]
    found = {name: session.get(name).decode() for name in names if not name.startswith(".")}
    assert found == files(version)
    sums = (f"{hashlib.sha256(text.encode()).hexdigest()}  {n}\n" for n, text in found.items())
    assert session.output("sha256sum *") == "".join(sums)
    return version


class Rig:
    """One state folder, and the service that has it now."""

    def __init__(self, account):
        self.account, self.state, self.faults = account, account.folder(), Faults(account)
        self.store = Store(self.state)
        self.start()

    def start(self):
        self.service = quick_service(self.account, state=self.state, **self.faults.settings)

    def __getattr__(self, name):
        """So that a Session outlives the service."""
        return getattr(self.service, name)

    def crash(self, point, operation, with_sends=True):
        """Returns what the operation did, or None if it was cut off, and whether the kill came.
        If it did not, it comes right after the reply."""
        result = None
        self.faults.arm(point, with_sends=with_sends)
        with suppress(ConnectionError, http.client.HTTPException):
            result = operation()
        self.service.kill()
        struck = self.faults.disarm()
        assert struck or result is not None
        assert_no_sanitizer_report(self.service.log)
        self.start()
        return result, struck

    def clear(self):
        """Deletes every session, and lets a sweep find the orphans. Nothing may be left."""
        for (name,) in self.store.sql("SELECT name FROM sessions"):
            Session(self, name).delete()
        self.store.sql(AGE_ALL)
        assert self.service.request("POST", "/v1/reap", {}).json["errors"] == []
        self.store.await_empty()


@pytest.fixture
def rig(admin):
    rig = Rig(admin)
    try:
        yield rig
    finally:
        rig.service.__exit__()


def sweep(what, attempt, outcomes):
    """`attempt` returns its outcome and whether the fault struck. Each outcome must be met."""
    met = set()
    for point in itertools.count(1):
        outcome, struck = attempt(point)
        met.add(outcome)
        if not struck:
            print(f"{what}: {point - 1} points")
            assert met == outcomes
            return


def session_at(rig, version):
    session = Session(rig)
    session.output(write(version))
    return session


def test_a_kill_during_a_commit_leaves_the_old_snapshot_or_the_new(rig):
    session = session_at(rig, 0)
    sandbox_id, versions = session.view["sandbox_id"], [0]

    def attempt(point):
        reply, struck = rig.crash(point, lambda: session.run(write(point)))
        versions.append(version_of(session))
        assert versions[-1] in ((point,) if reply else (point, versions[-2]))
        assert session.view["sandbox_id"] == sandbox_id
        return versions[-1] == point, struck

    sweep("commit", attempt, {False, True})
    rig.clear()


def test_a_kill_during_a_first_commit_leaves_no_files_or_all(rig):
    def attempt(point):
        session = Session(rig)
        reply, struck = rig.crash(point, lambda: session.run(write(point)), with_sends=False)
        exists = session.request("GET", "/files/small").status == 200
        assert version_of(session) == point if exists else not reply
        assert exists or session.output("ls") == ""
        return exists, struck

    sweep("first commit", attempt, {False, True})
    rig.clear()


def test_what_a_killed_commit_had_stored_is_collected_though_the_session_is_never_used_again(rig):
    session = session_at(rig, 0)
    before = set(rig.store.blobs())
    for point in itertools.count(1):
        rig.crash(point, lambda n=point: session.run(write(n)), with_sends=False)
        if set(rig.store.blobs()) - before:
            break
    rig.store.await_collection()
    assert len(rig.store.blobs()) == len(before)


def test_a_kill_during_a_restore_harms_nothing(rig):
    session = session_at(rig, 7)
    sandbox_id = session.view["sandbox_id"]

    def attempt(point):
        session.store()
        reply, struck = rig.crash(point, lambda: session.request("POST", "/turns", {"open": True}))
        assert version_of(session) == 7 and session.view["sandbox_id"] == sandbox_id
        return reply is not None, struck

    sweep("restore", attempt, {False, True})
    rig.clear()


def test_a_kill_during_a_fork_leaves_no_copy_or_a_whole_one(rig):
    source = session_at(rig, 7)

    def attempt(point):
        copy = Session(rig)
        reply, struck = rig.crash(
            point, lambda: source.request("POST", "/fork", {"name": copy.name})
        )
        exists = copy.request("GET").status == 200
        assert version_of(copy) == 7 if exists else not reply
        return exists, struck

    sweep("fork", attempt, {False, True})
    assert version_of(source) == 7
    rig.clear()


def test_a_kill_during_a_delete_leaves_the_session_whole_or_gone_and_its_fork_whole(rig):
    kept = session_at(rig, 7)

    def attempt(point):
        doomed = kept.fork()
        reply, struck = rig.crash(point, lambda: doomed.request("DELETE"))
        gone = doomed.request("GET").status == 404
        assert gone or (not reply and version_of(doomed) == 7)
        return gone, struck

    sweep("delete", attempt, {False, True})
    rig.store.await_collection()
    assert version_of(kept) == 7
    rig.clear()


def test_a_kill_during_a_sweep_leaves_the_session_whole_or_for_the_next_sweep(rig):
    kept = session_at(rig, 7)

    def attempt(point):
        idle = kept.fork()
        rig.store.sql(MAKE_IDLE, idle.name)
        reply, struck = rig.crash(point, lambda: rig.request("POST", "/v1/reap", {}))
        status = idle.request("GET").status
        assert status == 404 or not reply
        assert status != 200 or idle.get("large").decode() == files(7)["large"]
        rig.store.sql(MAKE_IDLE, idle.name)  # The download was a use.
        assert rig.request("POST", "/v1/reap", {}).json["errors"] == []
        assert idle.request("GET").status == 404 and rig.store.count("sandboxes") == 1
        return status, struck

    sweep("reap", attempt, {200, 410, 404})
    rig.store.await_collection()
    assert version_of(kept) == 7
    rig.clear()


def test_a_kill_during_collection_leaves_nothing_behind(rig):
    kept = session_at(rig, 7)

    def attempt(point):
        doomed = kept.fork()
        doomed.put("own", random.Random(point).randbytes(50000))
        doomed.delete()
        # A service collects once more as it stops.
        _, struck = rig.crash(point, rig.service.stop, with_sends=False)
        rig.service.__exit__()
        rig.start()
        rig.store.await_collection()
        return None, struck

    sweep("collection", attempt, {None})
    assert version_of(kept) == 7
    rig.clear()


@pytest.mark.parametrize("errnum", [errno.EIO, errno.ENOSPC], ids=errno.errorcode.get)
def test_a_failure_of_any_write_or_sync_is_reported_and_costs_nothing(rig, errnum):
    session = session_at(rig, 0)
    current = [0]

    def attempt(point):
        rig.faults.arm(point, errnum)
        response = session.call(f"{write(point)}; echo output")
        struck = rig.faults.disarm()
        if response.status != 200:
            assert response.status == 500 and b"records.db" in response.body
            outcome = "refused"
        else:
            reply = response.json
            assert reply["stdout"] == "output\n"
            outcome = "committed" if reply["committed"] else "kept"
            if outcome == "kept":
                assert any(word in reply["commit_error"] for word in ("records.db", "blob"))
                assert version_of(session.fork()) == current[0]
                assert session.output("cat small") == f"{point}\n"
            current[0] = point
        session.store()
        assert version_of(session) == current[0]
        return outcome, struck

    sweep(errno.errorcode[errnum], attempt, {"refused", "kept", "committed"})
    rig.clear()


def test_variables_outlive_a_kill(rig):
    session = Session(rig)
    session.output("rows = [1, 2]; same = rows", "python")
    rig.service.kill()
    rig.start()
    assert session.output("same.append(3); print(rows)", "python") == "[1, 2, 3]\n"
