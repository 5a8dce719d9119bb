"""`berth shell`, on a real terminal and on pipes."""

import signal

import pytest

from commands import Desk
from harness import PATIENCE
from running import quick_service

PROMPT = "~$ "


@pytest.fixture(scope="module")
def served(account):
    with quick_service(account) as service:
        yield service


@pytest.fixture
def desk(served):
    return Desk(served.account, served.state, TERM="xterm")


def test_keys_sizes_and_the_exit_status_pass_and_the_work_is_kept(desk):
    with desk.on_terminal("shell", "-s", desk.session) as screen:
        screen.expect(PROMPT)
        assert not screen.is_as_it_was
        screen.type("echo $TERM $(stty size) | tee seen\r")
        screen.expect("xterm 30 100")
        screen.resize(41, 132)
        screen.type(
            "until [ \"$(stty size)\" = '41 132' ]; do :; done; sh -c 'echo u\\p; exec cat'\r"
        )
        screen.expect("up\r\n")
        screen.type("\x03")
        screen.expect(PROMPT)
        screen.type("exit 7\r")
        assert screen.process.wait(PATIENCE) == 7 and screen.is_as_it_was
    assert desk.bash("cat seen") == "xterm 30 100\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal_and_deletes_a_throwaway_session(desk, number):
    with desk.on_terminal("shell", "--member", desk.session) as screen:
        screen.expect(PROMPT)
        assert "shell-" in desk.ok("ls", "--member", desk.session)
        screen.process.send_signal(number)
        assert screen.process.wait(PATIENCE) == -number and screen.is_as_it_was
    assert desk.ok("ls", "--member", desk.session) == ""


def test_a_service_that_dies_leaves_the_terminal_as_it_was(user):
    with quick_service(user) as service, Desk(user, service.state).on_terminal("shell") as screen:
        screen.expect(PROMPT)
        service.kill()
        screen.expect("before the shell ended")
        assert screen.process.wait(PATIENCE) == 125 and screen.is_as_it_was


def test_piped_input_runs_to_its_end_with_tabs_and_no_last_newline(desk):
    script = b"printf '<%s>' 'a\tb'; seq 100000\ncat >file; (exit 4)\nlast"
    result = desk.berth("shell", "-s", desk.session, stdin=script)
    assert result.returncode == 4 and "<a\tb>" in result.stdout and "\n100000\r" in result.stdout
    assert desk.bash("cat file") == "last\n"
    assert desk.berth("shell", "--member", desk.session).returncode == 0
    assert desk.ok("ls", "--member", desk.session) == ""


def test_a_refusal_is_shown_in_the_services_words(desk, served):
    served.request("POST", f"/v1/sessions/{desk.session}/turns", {})
    result = desk.berth("shell", "-s", desk.session)
    assert result.returncode == 125 and "turn" in result.stderr
