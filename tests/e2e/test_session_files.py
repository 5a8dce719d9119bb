"""A session's files, in and out as streams."""

import hashlib
import os
import random
from contextlib import closing

import pytest

import streams
from conversations import ONE_WORKER, Session, await_no_leases
from harness import KEY, wait_for
from jails import Process
from running import next_of, quick_service, refusal

MIB = 1 << 20


@pytest.fixture
def session(quick):
    session = Session(quick)
    yield session
    session.request("DELETE")
    await_no_leases(quick)


@pytest.mark.parametrize("size", [0, 1, 65536, 3 * MIB + 1])
@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
def test_a_file_comes_back_as_it_went_in(session, size, chunked):
    data = random.Random(size).randbytes(size)
    body = (data[at : at + 70_001] for at in range(0, size, 70_001)) if chunked else data
    reply = session.file("PUT", "new/folder/f", body).json
    assert (reply["size"], reply["committed"]) == (size, True)
    assert session.read("new/folder/f") == data
    assert session.output("sha256sum <new/folder/f")[:64] == hashlib.sha256(data).hexdigest()


def test_an_upload_belongs_to_the_user_and_keeps_the_mode_of_what_it_replaces(session):
    session.file("PUT", "d/tool", b"echo 1", mode="750")
    session.file("PUT", "d/tool", b"echo 2")
    assert session.file("GET", "d/tool").headers["Berth-Mode"] == "750"
    assert session.output("d/tool; test -O d -a -O d/tool") == "2\n"


def test_folders_are_made_and_removed_whole(session):
    assert session.file("PUT", "a/b/").status == 200
    session.file("PUT", "a/f", b"1")
    assert [one["type"] for one in session.file("GET", "a").json["entries"]] == ["folder", "file"]
    for refused in (
        session.file("PUT", "a", b"1"),
        session.file("PUT", "a/f/"),
        session.file("PUT", "a/f/g", b"1"),
        session.file("PUT", "c/", b"1"),
        session.file("PUT", "../f", b"1"),
        session.file("PUT", "f", b"1", mode="4755"),
        session.file("DELETE", ""),
    ):
        refusal(refused, 400, "invalid_request")
    assert session.file("DELETE", "a").json["committed"]
    refusal(session.file("DELETE", "a"), 404, "not_found")
    assert session.file("GET", "").json["entries"] == []


@pytest.mark.parametrize(
    "header, start",
    [("Content-Length: 999999", b"new"), ("Transfer-Encoding: chunked", b"3\r\nnew\r\n")],
)
def test_an_upload_that_breaks_off_leaves_the_old_file_and_no_draft(session, header, start):
    session.file("PUT", "f", b"old")
    with session.raw("PUT", "/files/f", header, "Expect: 100-continue") as client:
        assert b" 100 " in client.recv(1000)
        client.sendall(start)
    assert session.output("ls -A; cat f") == "f\nold"


def test_an_upload_that_does_not_fit_is_refused_by_name(user):
    with quick_service(user, SANDBOX_WORKER_DISK_BYTES="4M") as service:
        session = Session(service)
        session.file("PUT", "f", b"old")
        for body in (bytes(5 * MIB), iter([bytes(MIB)] * 20)):
            refused = session.file("PUT", "f", body)
            assert "SANDBOX_WORKER_DISK_BYTES" in refusal(refused, 413, "too_large")
        assert session.output("ls -A; cat f") == "f\nold"


def test_a_stored_session_is_read_while_every_worker_is_busy(user):
    with quick_service(user, **ONE_WORKER) as service:
        session = Session(service)
        session.file("PUT", "d/f", b"1")
        with Session(service).busy():
            assert session.read("d/f") == b"1" and session.file("GET", "d").json["entries"]
            assert session.state == "stored"


def test_a_download_shows_a_turns_work_only_to_the_turn(session):
    session.file("PUT", "f", b"old")
    turn = session.begin()["turn"]
    assert not session.file("PUT", "f", b"new", turn=turn).json["committed"]
    assert (session.read("f"), session.read("f", turn=turn)) == (b"old", b"new")


TREE = r"""
mkdir -p d/e empty; echo text >d/f; ln d/f hard; ln d/f a-hard
truncate -s 3M sparse; echo end >>sparse
ln -s d/f link; ln -s d folder-link; ln -s ../f d/e/up; ln -s nowhere dangling; ln -s loop loop
ln -s /etc/passwd absolute; ln -s ../.. out; ln -s . here; mkfifo fifo
for name in 'a b' 'a+b' '100%' 'a?b#c' é $'line\nbreak' $'\xff' d.txt d0; do
    echo "$name" >"$name"
done
"""
PATHS = {
    200: [
        *("", "d", "d/", "empty", "d/f", "sparse", "/home/user/d//./f"),
        *("hard", "a-hard", "link", "folder-link", "folder-link/f", "d/e/up", "here/here/d"),
        *("a b", "a+b", "100%", "a?b#c", "é", "line\nbreak", b"\xff"),
    ],
    404: ["missing", "d/missing", "missing/f", "dangling", "d/f/beneath"],
    400: ["loop", "absolute", "out", "fifo", "d/../d", "/etc/passwd", "a\0b"],
}


def test_the_snapshot_and_the_live_sandbox_give_the_same_answers(session):
    session.output(TREE)
    turn = session.begin()["turn"]
    for status, paths in PATHS.items():
        for path in paths:
            stored, live = session.file("GET", path), session.file("GET", path, turn=turn)
            assert (stored.status, live.status) == (status, status), path
            assert stored.headers["Berth-Mode"] == live.headers["Berth-Mode"], path
            if status == 200 and not stored.headers["Berth-Mode"]:
                assert stored.json == live.json, path
            elif status == 200:
                assert stored.body == live.body, path


def test_head_gives_the_size_and_leaves_the_connection_usable(session):
    session.output("truncate -s 50M big")
    with closing(session.send("HEAD", "/files/big")) as connection:
        with connection.getresponse() as response:
            assert response.headers["Content-Length"] == str(50 * MIB)
        connection.request("GET", session.path, headers={"Authorization": f"Bearer {KEY}"})
        assert connection.getresponse().status == 200


def test_a_download_that_nobody_reads_does_not_hold_up_a_suspension(session):
    turn = session.begin()["turn"]
    session.output("truncate -s 1G big; echo 1 >a", turn=turn)
    with session.raw("GET", f"/files/big?turn={turn}") as client:
        assert b" 200 " in client.recv(100)
        with closing(session.send("POST", "/suspend", {"force": True})):
            wait_for(lambda: client.recv(100) is None or not session.ok("GET")["turn_open"])
    assert session.read("a") == b"1\n"


def test_a_large_file_passes_in_constant_memory(user):
    def peak():
        return int(Process.of(service.process.pid).status["VmHWM"][0]) * 1024

    def round_trip(mebibytes):
        sent, received = hashlib.sha1(), hashlib.sha1()

        def pieces():
            for _ in range(mebibytes):
                sent.update(piece := os.urandom(MIB))
                yield piece

        assert session.file("PUT", "big", pieces()).json["committed"]
        with closing(session.send("GET", "/files/big")) as connection:
            response = connection.getresponse()
            while piece := response.read(MIB):
                received.update(piece)
        assert sent.digest() == received.digest()

    # The sanitizer would otherwise hold on to what is freed.
    with quick_service(user, ASAN_OPTIONS="quarantine_size_mb=1") as service:
        session = Session(service)
        round_trip(20)
        before = peak()
        round_trip(100)
        assert peak() - before < 40 * MIB


def test_a_cell_is_not_said_to_have_made_an_upload_in_progress(session):
    turn = session.begin(open=True)["turn"]
    code = "touch own; echo ready; until compgen -G '.upload-*'; do sleep 0.05; done"
    fields = {"session": session.name, "turn": turn}
    with session.service.events(code, "bash", session.headers, **fields) as events:
        next_of(events, "stdout")
        with streams.upload(session, "up", MIB, turn) as client:
            client.sendall(bytes(MIB // 2))
            assert next_of(events, "done")["files"] == ["own"]
    session.end(turn)
