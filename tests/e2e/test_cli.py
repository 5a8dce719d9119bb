"""`berth run` as a Unix command, with a service and without one."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from commands import TIDY, finish
from harness import KEY, PATIENCE, assert_no_sanitizer_report, wait_for
from running import PNG, quick_service


class Terminal:
    """Runs `berth run` in a folder of its own."""

    def __init__(self, account, state):
        self.account = account
        self.folder = account.folder()
        self.env = {"SANDBOX_STATE_DIR": state} if state else {}

    def write(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def run(self, *args, env=None, **options):
        env = {**self.env, **(env or {})}
        return self.account.berth("run", *args, env=env, cwd=self.folder, **options)

    @contextmanager
    def start(self, command):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # The tests may themselves be a background job, which ignores SIGINT.
        wrapper = ["env", "--default-signal=INT"]
        args = ("run", "-l", "bash", "-c", command)
        with self.account.spawn(*args, env=self.env, wrapper=wrapper, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def served(service):
    return Terminal(service.account, service.state)


@pytest.fixture(params=["served", "alone"])
def terminal(request, service):
    return Terminal(service.account, service.state if request.param == "served" else None)


def test_the_streams_and_the_exit_status_are_the_codes_own(terminal):
    result = terminal.run("-l", "bash", "-c", r"printf 'a\n\nb'; echo err >&2; exit 7")
    assert (result.returncode, result.stdout) == (7, "a\n\nb")
    assert result.stderr.splitlines()[-1] == "err"


def test_python_is_the_default_and_its_last_value_is_printed(terminal):
    result = terminal.run("-c", "print('a'); 1 + 1")
    assert (result.returncode, result.stdout) == (0, "a\n2\n")


@pytest.mark.parametrize(
    "args, status, words",
    [
        (["-c", "1 / 0"], 1, "ZeroDivisionError: division by zero\n"),
        (["-c", "exit(3)"], 3, ""),
        (["-l", "js", "-c", "process.exit(4)"], 4, ""),
        (["-l", "sh", "-c", "kill -TERM $$"], 143, "SIGTERM"),
        (["-l", "sh", "-t", "0.1", "-c", "sleep 999"], 124, "longer than 0.1 s"),
        (["-l", "cobol", "-c", "1"], 125, "unknown language"),
        (["-t", "soon", "-c", "1"], 125, "--timeout"),
        (["absent.py"], 125, "absent.py"),
        (["--put", "absent.csv", "-c", "1"], 125, "absent.csv"),
        (["--get", "absent.csv", "-c", "x = 1"], 125, "no file matches absent.csv"),
        ([], 125, "give -c CODE"),
        (["a.py", "--verbose"], 2, "after --"),
    ],
)
def test_each_ending_has_its_status_and_says_why(served, args, status, words):
    result = served.run(*args)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr


def test_output_is_live_and_ctrl_c_interrupts_the_code_and_then_the_command(terminal):
    with terminal.start(TIDY) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
        assert finish(process)[:2] == (-signal.SIGINT, "tidied\n")


def test_a_closed_pipe_ends_the_command_and_the_code(terminal, service):
    with terminal.start("while echo y; do sleep 0.01; done") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(PATIENCE) == -signal.SIGPIPE
        # A service of the command's own holds this open until it has gone.
        assert_no_sanitizer_report(process.stderr.read().decode())
    wait_for(lambda: service.pool()["leased"] == 0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_service_that_ends_in_mid_run_is_never_taken_for_success(user, number):
    with (
        quick_service(user) as service,
        Terminal(user, service.state).start("echo up; sleep 60") as process,
    ):
        assert process.stdout.readline() == b"up\n"
        service.stop(number)
        status, _, errors = finish(process)
    assert status == 125 and ("connection" in errors or "lost" in errors)


def test_json_prints_the_reply_and_keeps_the_exit_status(served):
    result = served.run("--json", "-c", "print('a'); exit(5)")
    assert (result.returncode, json.loads(result.stdout)["stdout"]) == (5, "a\n")


def test_code_may_come_from_standard_input_with_arguments_and_variables(served):
    code = (
        b"import os, sys\nprint(sys.argv[1:], os.environ['A'], os.environ['B'], 'C' in os.environ)"
    )
    args = ["-e", "A=1=2", "-e", "B", "-", "--", "-x"]
    result = served.run(*args, stdin=code, env={"B": "b", "C": "c"})
    assert result.stdout == "['-x'] 1=2 b False\n"


def test_standard_input_goes_in_as_a_file_and_is_not_ignored_in_silence(served):
    code = ("-c", "open('in/a.bin', 'rb').read()")
    result = served.run("--put", "-:in/a.bin", *code, stdin=b"\0\xff")
    assert (result.stdout, result.stderr) == ("b'\\x00\\xff'\n", "")
    assert served.run("-c", "1", stdin=b"data").stderr.count("no standard input") == 1
    assert served.run("-c", "1").stderr == ""
    assert "only once" in served.run("--put", "-:a", "-", stdin=b"1").stderr
    assert "-:NAME" in served.run("--put", "-", "-c", "1").stderr


@pytest.mark.parametrize(
    "name, data",
    [
        (
            "a.py",
            '\ufeff#!/usr/bin/python3\r\nif __name__ == "__main__":\r\n print("é")\r\n'.encode(),
        ),
        ("a.py", "print('é')\r\n".encode("utf-16")),
        ("a.py", "# -*- coding: latin-1 -*-\nprint('é')".encode("latin-1")),
        ("a.py", "print('é')\nlen('a script does not show its last value')".encode()),
        ("A.JS", "console.log('é')".encode()),
        ("a.ts", "const text: string = 'é'; console.log(text)".encode()),
        ("a.sh", "#!/bin/bash\r\necho é\r\n".encode()),
        ("a.sh", "#!/bin/bash\recho é\r".encode()),
        ("tool", "#!/usr/bin/env node\nconsole.log('é')".encode()),
        ("v1.0/tool", "#!/bin/sh\necho é".encode()),
    ],
)
def test_a_file_runs_in_its_language_however_it_was_saved(served, name, data):
    served.write(name, data)
    result = served.run(name)
    assert (result.returncode, result.stdout, result.stderr) == (0, "é\n", "")


def test_a_file_in_an_undeclared_encoding_is_refused_with_its_line(served):
    served.write("a.py", "x = 1\nprint('é')".encode("cp1252"))
    result = served.run("a.py")
    assert result.returncode == 125 and "a.py: line 2 is not UTF-8" in result.stderr


def test_plots_are_saved_and_overwrite_nothing(served):
    mine = served.write("plot-1.png", b"mine")
    result = served.run("-c", "import matplotlib.pyplot as plt\nplt.plot([1]);")
    assert (result.stdout, result.stderr) == ("", "berth: saved plot-2.png\n")
    assert mine.read_bytes() == b"mine" and mine.with_stem("plot-2").read_bytes().startswith(PNG)


def test_files_and_folders_go_in_and_come_out(terminal):
    terminal.write("in/data/deep/a.bin", b"\0\xff")
    terminal.write("in/tool", b"#!/bin/sh\nmkdir made; cp data/deep/a.bin made/b.bin").chmod(0o755)
    transfers = ["--put", "in/data/", "--put", "in/tool", "--get", "made", "--get", "tool"]
    result = terminal.run(*transfers, "--out", "new/out", "-l", "bash", "-c", "./tool")
    assert result.returncode == 0, result.stderr
    assert (terminal.folder / "new/out/made/b.bin").read_bytes() == b"\0\xff"
    assert os.access(terminal.folder / "new/out/tool", os.X_OK)


def test_links_lead_no_file_in_from_outside_the_folder_and_none_out_of_it(served):
    outside = served.account.folder() / "outside"
    outside.write_text("mine")
    outside.chmod(0o666)
    (served.folder / "link").symlink_to(outside)
    result = served.run("--put", ".", "--get", "link", "-l", "bash", "-c", "ls; echo theirs >link")
    assert (result.returncode, result.stdout, outside.read_text()) == (125, "", "mine")
    assert "link is left out" in result.stderr


def test_a_service_is_found_by_its_url_and_wants_the_right_key(service):
    def run(key):
        env = {"SANDBOX_URL": service.url + "/", "SANDBOX_API_KEY": key}
        return service.account.berth("run", "-c", "1", env=env)

    assert run(KEY).stdout == "1\n"
    assert run("wrong").returncode == 125 and "unknown key" in run("wrong").stderr
    assert "set SANDBOX_API_KEY" in run("").stderr


def test_the_doctor_builds_a_jail_and_has_a_remedy_for_each_warning(account):
    result = account.berth("doctor")
    assert result.returncode == 0 and "a jail was built" in result.stdout
    assert result.stdout.count("\nwarning") == result.stdout.count("Remedy: ")
