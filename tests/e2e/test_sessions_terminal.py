"""The terminal route."""

import struct
from contextlib import closing, suppress
from threading import Thread

import pytest

from conversations import Session, await_no_leases
from running import quick_service, refusal
from terminals import RESIZE, Terminal


@pytest.fixture
def session(quick):
    yield Session(quick)
    await_no_leases(quick)


def test_a_shell_has_a_real_terminal_and_its_work_is_committed(account):
    with quick_service(account) as service:
        session = Session(service)
        with closing(Terminal(session, "rows=30&columns=100&term=vt100")) as terminal:
            terminal.do(b"echo $TERM $(stty size) >a")
            terminal.send(struct.pack("<HH", 40, 120), RESIZE)
            terminal.send(b"stty size >>a; sh -c 'echo wait''ing; exec sleep 600'\n")
            terminal.expect(b"waiting")
            terminal.send(b"\x03")
            terminal.expect(b"$ ")
            terminal.send(b"exit 7\n")
            done = terminal.done()
        assert (done["exit_code"], done["committed"]) == (7, True)
        assert session.read("a") == b"vt100 30 100\n40 120\n"


def test_a_request_that_is_no_upgrade_is_told_what_to_send(session):
    assert "Upgrade" in refusal(session.request("GET", "/terminal"), 400, "invalid_request")
    assert session.record is None


def test_a_terminal_refuses_other_calls_until_a_suspension_is_forced(session):
    with closing(Terminal(session)) as terminal:
        terminal.do(b"echo 1 >a")
        assert "terminal" in refusal(session.attempt("true"), 409, "conflict")
        assert session.ok("POST", "/suspend", {"force": True})["state"] == "parked"
        assert terminal.done()["committed"]
    assert session.read("a") == b"1\n"


def test_the_end_of_a_turn_hangs_up_its_terminal(session):
    turn = session.begin()["turn"]
    with closing(Terminal(session, f"turn={turn}")) as terminal:
        terminal.do(b"echo 1 >a")
        assert session.output("cat a", turn=turn) == "1\n"
        assert session.end(turn)["committed"]
        assert "exit_code" in terminal.done()


def test_deleting_the_session_ends_its_terminal(session):
    with closing(Terminal(session)) as terminal:
        terminal.do(b"true")
        session.ok("DELETE")
        assert "deleted" in terminal.done()["error"]["message"]


def test_a_client_that_leaves_with_input_unread_and_output_flowing_loses_no_work(session):
    with closing(Terminal(session)) as terminal:
        terminal.send(b"echo 1 >a; stty raw -echo; while echo ti''ck; do sleep 0.01; done\n")
        terminal.expect(b"tick")
        for _ in range(4):
            terminal.send(b"x" * 50_000)
    await_no_leases(session.service)
    assert session.read("a") == b"1\n"


def test_a_long_paste_arrives_whole(session):
    with closing(Terminal(session)) as terminal:
        terminal.send(b"stty raw -echo; echo g''o; head -c 3000000 >a; exit\n")
        terminal.expect(b"go")
        for _ in range(60):
            terminal.send(b"x" * 50_000)
        assert terminal.done()["committed"]
    assert session.read("a") == b"x" * 3_000_000


def test_a_client_that_types_past_the_exit_still_gets_the_last_frame(session):
    def type_on():
        with suppress(OSError):
            for _ in range(200):
                terminal.send(b"#\n" * 10_000)

    with closing(Terminal(session)) as terminal:
        terminal.send(b"exit 3\n")
        typist = Thread(target=type_on)
        typist.start()
        assert terminal.done()["exit_code"] == 3
        typist.join()


def test_a_silent_terminal_is_closed(user):
    with quick_service(user, SANDBOX_SESSION_TIMEOUT_SECONDS=1) as service:
        with closing(Terminal(Session(service))) as terminal:
            assert terminal.done()["committed"]
        await_no_leases(service)
