"""`berth run -s`, ls, rm, key and reap, and the embedded service that commands share."""

import fcntl
import json
import signal
from contextlib import ExitStack

import pytest

from commands import Desk, finish
from harness import PATIENCE, assert_no_sanitizer_report, wait_for
from running import quick_service


@pytest.fixture(scope="module")
def served(user):
    with quick_service(user, SANDBOX_WORKSPACE_MAX_BYTES="1M") as service:
        yield service


@pytest.fixture
def desk(served):
    return Desk(served.account, served.state)


@pytest.fixture
def alone(account):
    desk = Desk(account)
    yield desk
    for log in desk.state.glob("embedded.log"):
        assert_no_sanitizer_report(log.read_text())


def nothing_runs(desk):
    with (desk.state / "service.json").open("r+") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def hold_service(desk, stack, session):
    """A command that uses the service until its input is closed."""
    process = stack.enter_context(desk.start("shell", "-s", session))
    assert process.stdout.read(1)
    return process


def test_a_session_outlasts_commands_that_have_no_service(alone):
    alone.ok("run", "-s", "demo", "-c", "import socket; x = 41; conn = socket.socket()")
    assert nothing_runs(alone)
    result = alone.berth("run", "-s", "demo", "-c", "x + 1")
    assert (result.returncode, result.stdout) == (0, "42\n")
    assert result.stderr.count("conn ") == 1
    with quick_service(alone.account, state=alone.state) as service:
        assert service.output("print(x)", session="demo") == "41\n"


def test_a_run_with_no_session_and_no_service_writes_nothing(alone):
    assert alone.ok("run", "-l", "bash", "-c", "echo a") == "a\n"
    assert not alone.state.exists()


def test_commands_that_start_together_lose_none_of_each_others_writes(alone):
    with ExitStack() as stack:
        args = ("run", "-s", alone.session, "-l", "bash", "-c")
        started = [stack.enter_context(alone.start(*args, f"echo {n} >>all")) for n in range(6)]
        assert [finish(process)[0] for process in started] == [0] * 6
    assert alone.bash("sort all").split() == list("012345")


def test_the_service_outlives_its_starter_and_ends_with_a_killed_last_user(alone):
    with ExitStack() as stack:
        first, second = (hold_service(alone, stack, name) for name in "ab")
        # This reads both pipes to their ends, which the service must not be holding.
        assert finish(first, b"exit 3\n")[0] == 3
        assert "embedded" in alone.ok("status")
        second.stdin.write(b"echo kept >file; echo do''ne\n")
        second.stdin.flush()
        assert any(b"done" in line for line in second.stdout)
        second.kill()
        wait_for(lambda: nothing_runs(alone))
    assert alone.ok("cp", "b:file", "-") == "kept\n"


def test_serve_says_why_it_cannot_have_a_folder_that_commands_are_using(user):
    desk = Desk(user)
    with ExitStack() as stack:
        hold_service(desk, stack, "a")
        result = desk.berth("serve", "--listen=127.0.0.1:0")
    assert result.returncode == 1 and "commands that are running" in result.stderr
    wait_for(lambda: nothing_runs(desk))


def test_a_state_folder_that_cannot_be_used_is_named(user):
    desk = Desk(user)
    desk.ok("ls")
    (desk.state / "data").rename(desk.state / "moved")
    (desk.state / "data").write_text("")
    result = desk.berth("ls")
    assert result.returncode == 1 and str(desk.state) in result.stderr
    assert nothing_runs(desk)


def test_only_the_command_reaps_when_no_service_runs(user):
    reaping = {f"SANDBOX_SESSION_REAP_{name}_SECONDS": 1 for name in ("IDLE", "INTERVAL")}
    desk = Desk(user, SANDBOX_SESSION_REAP_ENABLED="true", **reaping)
    desk.bash("true")
    wait_for(lambda: desk.session in desk.ok("reap", "--dry-run"))
    assert desk.session in desk.ok("ls")
    assert "Removed 1 idle" in desk.ok("reap")
    assert desk.ok("ls") == ""


def test_a_failed_commit_keeps_the_output_and_is_not_taken_for_success(desk):
    args = ("run", "-s", desk.session, "-l", "bash", "-c")
    result = desk.berth(*args, "head -c 3M /dev/urandom >big; echo out")
    assert (result.returncode, result.stdout) == (125, "out\n")
    assert result.stderr.count("SANDBOX_WORKSPACE_MAX_BYTES") == 1
    assert desk.berth(*args, "exit 7").returncode == 7
    desk.ok("rm", desk.at("big"))


def test_ctrl_c_interrupts_a_cell_and_keeps_its_session(desk):
    code = "import time; x = 5; print('up', flush=True); time.sleep(999)"
    with desk.start("run", "-s", desk.session, "-c", code) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    assert desk.ok("run", "-s", desk.session, "-c", "x") == "5\n"


def test_ls_shows_every_page_of_a_members_sessions(desk, served):
    names = [f"a&b {number:04}" for number in range(1002)]
    for name in names:
        path = f"/v1/sessions/{name.replace(' ', '%20')}/turns"
        assert served.request("POST", path, {}, {"Berth-Member": "many"}).status == 201
    listed = json.loads(desk.ok("ls", "--json", "--member", "many"))["sessions"]
    assert [session["name"] for session in listed] == names
    assert len(desk.ok("ls", "--member", "many").splitlines()) == 1 + len(names)
    assert "a&b" not in desk.ok("ls")


def test_ls_shows_files_and_lets_no_name_drive_the_terminal(desk):
    desk.bash(r"mkdir d; printf 12345 >d/$'a\e[2J\n\xc2\x9b\xffé'; chmod 640 d/*; ln -s $'\a' d/l")
    file, link = desk.ok("ls", desk.at("d")).splitlines()
    assert file.split()[:2] == ["-rw-r-----", "5"]
    assert file.endswith(r"  a\x1b[2J\x0a\xc2\x9b\xffé") and link.endswith(r"l -> \x07")
    assert (
        desk.ok("ls", desk.at(b"d/a\x1b[2J\n\xc2\x9b\xff\xc3\xa9".decode(errors="surrogateescape")))
        == file + "\n"
    )
    assert "  d/\n" in desk.ok("ls", desk.session)
    assert desk.berth("ls", desk.at("absent")).returncode == 1


def test_rm_goes_on_past_what_is_missing_and_wants_a_path_after_a_colon(desk):
    desk.bash("mkdir -p d/e; touch d/e/f kept")
    result = desk.berth("rm", desk.at("absent"), desk.at(), desk.at("d"))
    assert result.returncode == 1 and result.stderr.count("error") == 2
    assert desk.bash("ls") == "kept\n"
    desk.ok("rm", "-f", "absent", desk.at("absent"), desk.session)
    assert desk.session not in desk.ok("ls")


def test_a_colon_in_a_sessions_name_is_escaped_in_operands(desk):
    desk.ok("run", "-s", "user:7", "-l", "bash", "-c", "echo a >b:c")
    assert desk.ok("cp", r"user\:7:b:c", "-") == "a\n"
    desk.ok("rm", r"user\:7")


def test_a_key_works_within_its_role_until_it_is_revoked(desk, served):
    key = desk.ok("key", "create", "app", "--account", "shop", "--tool", "git_*").strip()
    env = {"SANDBOX_URL": served.url, "SANDBOX_API_KEY": key}
    listing = desk.ok("key", "list")
    assert listing.splitlines()[1].split() == ["app", "shop", "no", "yes", "git_*"]
    assert key not in listing
    assert desk.ok("ls", env=env) == ""
    assert "admin" in desk.berth("reap", env=env).stderr
    desk.ok("key", "revoke", "app")
    assert "unknown key" in desk.berth("ls", env=env).stderr


@pytest.mark.parametrize(
    "words",
    [
        "key",
        "key create",
        "key list --account a",
        "key revoke a --admin",
        "plugin ls -t 1",
        "rm",
        "ls a b",
        "cp a",
        "cp a b",
        "cp a:b c:d",
        "cp - a b:",
    ],
)
def test_a_wrong_command_line_starts_nothing(user, words):
    desk = Desk(user)
    result = desk.berth(*words.split())
    assert result.returncode == 2 and "--help" in result.stderr and not desk.state.exists()
