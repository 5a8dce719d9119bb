"""E2B's process service: commands, terminals, their input, and those who listen to them."""

import base64
import hashlib
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from harness import QUICK, Service, wait_for
from jails import MIB, Cgroup, without_cgroups
from rentals import Rental, frame, read_frames

ROOT = {"Authorization": "Basic " + base64.b64encode(b"root:").decode()}
STREAM = {"Content-Type": "application/connect+json"}
TERMINAL = {"size": {"cols": 80, "rows": 24}}
KILLED = {"exitCode": -1, "exited": False, "status": "signal: killed", "error": "signal: killed"}
SUCCESS = {"exitCode": 0, "exited": True, "status": "exit status 0"}


@pytest.fixture(scope="module")
def service(root):
    with Service(root, **QUICK) as running:
        yield running


@pytest.fixture
def box(service):
    with Rental(service) as rental:
        yield rental


class Listener:
    """A stream of a process's events, whose first has been read."""

    def __init__(self, messages):
        self.messages = messages
        self.printed = {"stdout": bytearray(), "stderr": bytearray(), "pty": bytearray()}
        self.pid = self.end = self.error = None
        self.closed = False
        self.keepalives = 0
        self.step()
        assert self.pid or self.error

    def step(self):
        message = next(self.messages)
        if "event" not in message:
            self.closed, self.error = True, message["end"].get("error")
            return
        ((kind, body),) = message["event"].items()
        if kind == "start":
            self.pid = body["pid"]
        elif kind == "end":
            self.end = body
        elif kind == "keepalive":
            self.keepalives += 1
        else:
            ((name, data),) = body.items()
            self.printed[name] += base64.b64decode(data)

    def until(self, text, name="stdout"):
        while text not in self.printed[name]:
            self.step()

    def wait(self):
        while not self.closed:
            self.step()
        return self

    @property
    def stdout(self):
        return self.printed["stdout"].decode()


@contextmanager
def listen(box, method, request, headers=None):
    with box.stream(f"process.Process/{method}", request, headers) as messages:
        yield Listener(messages)


def start(box, command, headers=None, envs=None, cwd=None, **fields):
    process = {"cmd": "/bin/bash", "args": ["-l", "-c", command], "envs": envs, "cwd": cwd}
    return listen(box, "Start", {"process": process, "stdin": False, **fields}, headers)


def connect(box, headers=None, **selector):
    return listen(box, "Connect", {"process": selector}, headers)


def run(box, command, **options):
    with start(box, command, **options) as process:
        return process.wait()


def background(box, command, **options):
    with start(box, command, **options) as process:
        assert process.pid, process.error
        return process.pid


def result(box, **selector):
    with connect(box, **selector) as process:
        return process.wait().end


def act(box, method, pid, headers=None, **fields):
    return box.call(f"process.Process/{method}", {"process": {"pid": pid}, **fields}, headers)


def encoded(data, kind="stdin"):
    return {kind: base64.b64encode(data).decode()}


def send(box, pid, data, kind="stdin", headers=None):
    return act(box, "SendInput", pid, headers, input=encoded(data, kind))


def listed(box):
    return box.call("process.Process/List", {}).json["processes"]


def within(milliseconds):
    return {"Connect-Timeout-Ms": str(milliseconds)}


def test_a_command_gives_its_exact_bytes_and_its_exit_code(box):
    process = run(box, r"printf 'a\n\n\0\xff'; echo oops >/dev/stderr; cat; exit 3")
    assert process.printed == {"stdout": b"a\n\n\0\xff", "stderr": b"oops\n", "pty": b""}
    status = "exit status 3"
    assert process.end == {"exitCode": 3, "exited": True, "status": status, "error": status}
    assert process.error is None


def test_the_pid_is_the_one_inside_and_a_bare_name_is_looked_up(box):
    with listen(box, "Start", {"process": {"cmd": "sh", "args": ["-c", "echo $$"]}}) as process:
        assert process.wait().stdout == f"{process.pid}\n"
        assert process.end == SUCCESS


def test_a_commands_variables_win_over_the_sandboxs_and_those_over_the_defaults(service):
    with Rental(service, envVars={"A": "sandbox", "B": "sandbox", "LANG": "C"}) as box:
        show = "echo $A $B $LANG $HOME $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"
        rest = f"C /home/user true {box.id} {box.access['templateID']}\n"
        assert run(box, show, envs={"B": "$(id)"}).stdout == f"sandbox $(id) {rest}"
        assert run(box, show).stdout == f"sandbox sandbox {rest}"


def test_a_cwd_is_relative_to_the_users_home(box):
    box.output("mkdir sub")
    places = {None: "", "": "", "~": "", "sub": "/sub", "~/sub": "/sub", "/home/user/sub": "/sub"}
    for cwd, place in places.items():
        assert run(box, "pwd", cwd=cwd).stdout == f"/home/user{place}\n"
    assert run(box, "pwd", headers=ROOT).stdout == "/root\n"


def test_a_login_shell_is_quiet_keeps_its_path_and_reads_profiles(box):
    run(box, "echo 'A=system' >/etc/profile.d/a.sh", headers=ROOT)
    box.output("echo B=own >.profile")
    process = run(box, "echo $A $B ${PATH%%:*} $(whoami) $(sudo whoami)")
    assert process.stdout == "system own /home/user/.local/bin user root\n"
    assert not process.printed["stderr"]


@pytest.mark.parametrize(
    "process, fields, cause",
    [
        (None, {}, '"process"'),
        ({}, {}, '"cmd"'),
        ({"cmd": "no-such-program"}, {}, "no-such-program"),
        ({"cmd": "true", "cwd": "/absent"}, {}, "'/absent' as cwd"),
        ({"cmd": "true", "cwd": "/etc/passwd"}, {}, "Not a directory"),
        ({"cmd": "true", "args": ["a\0b"]}, {}, "NUL"),
        ({"cmd": "true", "args": ["x" * 200_000]}, {}, "128 KiB"),
        ({"cmd": "true", "args": ["x" * 100_000] * 11}, {}, "1 MiB"),
        ({"cmd": "true", "envs": {"A=B": ""}}, {}, "A=B"),
        ({"cmd": "true", "envs": {"A": 1}}, {}, "variable A"),
        ({"cmd": "true"}, {"tag": "x" * 257}, "256 bytes"),
        ({"cmd": "true"}, {"pty": {"size": {"cols": 70000}}}, "cols"),
    ],
)
def test_a_start_that_cannot_work_is_refused_with_its_cause(box, process, fields, cause):
    with listen(box, "Start", {"process": process, **fields}) as refused:
        assert refused.error["code"] == "invalid_argument"
        assert cause in refused.error["message"]
    assert listed(box) == []


def test_other_bad_requests_get_the_codes_that_the_sdks_expect(box):
    pid = background(box, "sleep 600")
    terminal = background(box, "sleep 600", pty=TERMINAL)
    both = {"process": {"pid": pid, "tag": "a"}}
    for reply, code, cause in [
        (act(box, "SendSignal", 99999, signal="SIGNAL_SIGKILL"), "not_found", "99999"),
        (act(box, "SendSignal", 1, signal="SIGNAL_SIGKILL"), "not_found", "pid 1"),
        (act(box, "SendSignal", pid, signal="SIGNAL_SIGHUP"), "invalid_argument", "SIGTERM"),
        (box.call("process.Process/CloseStdin", both), "invalid_argument", "either"),
        (act(box, "SendInput", pid, input={"stdin": "?"}), "invalid_argument", "base64"),
        (send(box, pid, bytes(8 * MIB + 1)), "invalid_argument", "8 MiB"),
        (send(box, pid, b"x"), "internal", "stdin: true"),
        (send(box, pid, b"x", "pty"), "internal", "no terminal"),
        (send(box, terminal, b"x"), "internal", "as pty"),
        (act(box, "CloseStdin", terminal), "internal", "Ctrl+D"),
        (act(box, "Update", pid, pty=TERMINAL), "internal", "no terminal"),
        (act(box, "CloseStdin", pid, {"X-Access-Token": "wrong"}), "unauthenticated", "Token"),
    ]:
        assert reply.json["code"] == code and cause in reply.json["message"], reply.body
    assert [process["pid"] for process in listed(box)] == [pid, terminal]


def test_root_has_exactly_what_sudo_gives_and_the_guest_stays_out_of_reach(box):
    look = "grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp)' /proc/self/status; cat /proc/self/cgroup"
    look += "; cat /proc/self/oom_score_adj; ls /proc/self/fd"
    assert run(box, look, headers=ROOT).stdout == box.output(f"sudo sh -c {shlex.quote(look)}")
    process = run(box, "whoami; echo $HOME $USER; cat /proc/1/environ", headers=ROOT)
    assert process.stdout == "root\n/root root\n"
    assert b"Permission denied" in process.printed["stderr"]


def test_an_ordinary_users_service_runs_commands_and_terminals_but_refuses_root(user):
    with Service(user, **QUICK) as service, Rental(service) as box:
        assert run(box, "whoami").stdout == "user\n"
        assert run(box, "tty", pty=TERMINAL).printed["pty"] == b"/dev/pts/0\r\n"
        error = run(box, "true", headers=ROOT).error
        assert error["code"] == "invalid_argument" and "start Berth as root" in error["message"]


def test_a_process_outlives_its_client_and_is_found_by_pid_or_tag(box):
    command = "head -c 5000000 /dev/zero; touch printed; cat /dev/stdin; exit 7"
    pid = background(box, command, envs={"A": "b"}, cwd="~", tag="job", stdin=None)
    config = {"cmd": "/bin/bash", "args": ["-l", "-c", command], "envs": {"A": "b"}, "cwd": "~"}
    assert listed(box) == [{"pid": pid, "tag": "job", "config": config}]
    wait_for(lambda: "printed" in box.output("ls"))
    with connect(box, pid=pid) as one, connect(box, tag="job") as other:
        assert send(box, pid, b"hello").json == act(box, "CloseStdin", pid).json == {}
        assert one.wait().stdout.lstrip("\0") == other.wait().stdout.lstrip("\0") == "hello"
    assert listed(box) == []
    assert result(box, pid=pid) == result(box, tag="job") == one.end
    assert act(box, "SendSignal", pid, signal="SIGNAL_SIGKILL").status == 404


def test_only_the_last_results_are_kept(box):
    pids = [run(box, ":").pid for _ in range(257)]
    assert result(box, pid=pids[1]) == SUCCESS
    with connect(box, pid=pids[0]) as forgotten:
        assert forgotten.error["code"] == "not_found"


def test_sigterm_can_be_handled_and_after_sigkill_the_process_is_gone(box):
    with start(box, "trap 'echo caught' TERM; echo ready; while :; do sleep 9 & wait; done") as it:
        it.until(b"ready")
        act(box, "SendSignal", it.pid, signal="SIGNAL_SIGTERM")
        it.until(b"caught")
        act(box, "SendSignal", it.pid, signal="SIGNAL_SIGKILL")
        assert it.wait().end == KILLED
        assert run(box, f"kill -0 {it.pid}").end["exitCode"] == 1


def test_a_child_that_holds_the_pipes_keeps_the_command_open_until_a_signal(box):
    child = "while [ -e /proc/$$ ]; do :; done; echo late; until [ -e go ]; do sleep .01; done"
    with start(box, f"({child}; echo unheard; touch survived) &") as process:
        process.until(b"late")
        act(box, "SendSignal", process.pid, signal="SIGNAL_SIGKILL")
        assert process.wait().end == SUCCESS
    wait_for(lambda: "survived" in box.output("touch go; ls"))


def test_the_timeout_of_a_start_kills_the_process_group_with_no_client_attached(box):
    def started_in_time():
        with start(box, "sleep 600 | sleep 600", within(500)) as process:
            return process.pid

    pid = wait_for(started_in_time)
    assert "its timeout of 0.5 s" in result(box, pid=pid)["error"]
    wait_for(lambda: "sleep" not in box.output("cat /proc/[0-9]*/comm || true"))


def test_the_timeout_of_a_connect_ends_only_the_stream(box):
    pid = background(box, "sleep 600")
    with connect(box, within(100), pid=pid) as process:
        assert process.wait().error["code"] == "deadline_exceeded"
    assert [process["pid"] for process in listed(box)] == [pid]


def test_a_silent_process_is_kept_alive(box):
    with start(box, "sleep 600", {"Keepalive-Ping-Interval": "1"}) as process:
        process.step()
        assert process.keepalives == 1


def test_a_terminal_has_a_size_job_control_and_an_exit_code(box):
    shell = {"cmd": "/bin/bash", "args": ["-i", "-l"], "envs": {"TERM": "xterm"}}
    box.output("echo 'alias size=\"stty size\"' >.bashrc")
    with listen(box, "Start", {"process": shell, "pty": TERMINAL}) as terminal:

        def enter(keys, answer):
            assert send(box, terminal.pid, keys, "pty").status == 200
            terminal.until(answer, "pty")

        enter(b"size\n", b"24 80")
        act(box, "Update", terminal.pid, pty={"size": {"cols": 132, "rows": 50}})
        enter(b"size\n", b"50 132")
        enter(b"sh -c 'echo $((6 * 7))nd; exec sleep 600'\n", b"42nd")
        terminal.printed["pty"].clear()
        enter(b"\3", b"user@sandbox:~$ ")
        enter(b"sleep 600 & exit 5\n", b"logout")
        assert terminal.wait().end["exitCode"] == 5


def test_a_terminal_gives_all_that_was_printed_before_the_exit(box):
    assert run(box, "head -c 300000 /dev/zero", pty=TERMINAL).printed["pty"] == bytes(300000)


def test_streamed_input_is_passed_on_frame_by_frame(box):
    with start(box, "cat", stdin=True) as cat:

        def frames():
            yield frame({"start": {"process": {"pid": cat.pid}}})
            for word in (b"one ", b"two"):
                yield frame({"keepalive": {}}) + frame({"data": {"input": encoded(word)}})
                cat.until(word)

        with closing(box.send("POST", "/process.Process/StreamInput", frames(), STREAM)) as call:
            assert list(read_frames(call.getresponse())) == [{}, {"end": {}}]
        assert cat.stdout == "one two"
    for message, code in [
        ({"data": {"input": encoded(b"x")}}, "invalid_argument"),
        ({"start": {"process": {"pid": 99999}}}, "not_found"),
    ]:
        with box.stream("process.Process/StreamInput", message) as messages:
            assert next(messages)["end"]["error"]["code"] == code


def test_input_that_is_not_read_is_bounded_and_a_refused_call_sends_none(box):
    data = bytes(range(256)) * (2 * MIB // 256)
    with start(box, "until [ -e go ]; do sleep .01; done; sha256sum", stdin=True) as process:
        assert send(box, process.pid, data).status == 200
        refused = send(box, process.pid, b"never", headers=within(200)).json
        assert refused["code"] == "deadline_exceeded" and "not sent" in refused["message"]
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(send, box, process.pid, b"last")
            box.output("touch go")
            assert waiting.result().status == 200
        act(box, "CloseStdin", process.pid)
        assert process.wait().stdout.split()[0] == hashlib.sha256(data + b"last").hexdigest()


def test_processes_that_do_not_read_cannot_silence_one_that_does(box):
    deaf = [background(box, "sleep 600", stdin=True) for _ in range(5)]
    replies = [send(box, pid, bytes(8 * MIB)) for pid in deaf]
    assert [reply.status for reply in replies] == [200] * 4 + [429]
    with ThreadPoolExecutor(33) as pool, start(box, "cat", stdin=True) as cat:
        writers = [pool.submit(send, box, deaf[0], b"x") for _ in range(33)]
        wait_for(lambda: any(writer.done() for writer in writers))
        send(box, cat.pid, b"heard")
        cat.until(b"heard")
        act(box, "SendSignal", deaf[0], signal="SIGNAL_SIGKILL")
        statuses = [writer.result().status for writer in writers]
    assert statuses.count(429) == 1 and 200 not in statuses
    assert send(box, deaf[4], bytes(8 * MIB)).status == 200


def test_a_lone_listener_that_pauses_holds_the_process_back_and_loses_nothing(box):
    with start(box, "seq 6000000; touch printed") as process:
        assert box.output("sleep 2.5; ls") == ""  # longer than it may keep another waiting
        digest = hashlib.sha256(process.wait().printed["stdout"]).hexdigest()
    assert box.output("seq 6000000 | sha256sum").split()[0] == digest


def test_a_listener_that_stops_reading_is_ended_and_the_other_gets_everything(box):
    with (
        start(box, f"read; head -c {48 * MIB} /dev/zero", stdin=True) as stuck,
        connect(box, pid=stuck.pid) as healthy,
    ):
        send(box, stuck.pid, b"\n")
        assert len(healthy.wait().printed["stdout"]) == 48 * MIB and healthy.end == SUCCESS
        assert stuck.wait().end is None
        assert stuck.error["code"] == "resource_exhausted" and "slowly" in stuck.error["message"]


def test_commands_and_listeners_are_limited_and_other_calls_go_on(box):
    with ExitStack() as stack:
        sleepers = [stack.enter_context(start(box, "exec sleep 600")) for _ in range(192)]
        assert "192 commands" in run(box, "true").error["message"]
        with connect(box, pid=sleepers[0].pid) as refused:
            assert refused.error["code"] == "resource_exhausted"
        assert len(listed(box)) == 192
        act(box, "SendSignal", sleepers[0].pid, signal="SIGNAL_SIGKILL")
        assert sleepers[0].wait().end == KILLED
        wait_for(lambda: run(box, "true").end == SUCCESS)


def test_after_a_pause_a_new_listener_gets_output(box):
    with start(box, "cat", stdin=True) as before:
        assert box.control("POST", "pause", {}).status == 204
    assert box.control("POST", "connect", {}).status == 201
    with connect(box, pid=before.pid) as after:
        send(box, before.pid, b"still here")
        after.until(b"still here")
    assert [process["pid"] for process in listed(box)] == [before.pid]


def test_a_listener_that_stopped_reading_does_not_hold_up_a_pause_or_its_successor(box):
    with start(box, "exec yes") as stuck:
        progress = f"grep wchar /proc/{stuck.pid}/io"
        wait_for(lambda: box.output(f"{progress}; sleep .1") == box.output(progress))
        assert box.control("POST", "pause", {}).status == 204
        assert box.control("POST", "connect", {}).status == 201
        with connect(box, pid=stuck.pid) as after:
            after.until(b"y\n" * MIB)


def test_time_spent_paused_is_not_counted_against_a_timeout(box, service):
    pid = background(box, "read", headers=within(3000), stdin=True)
    box.control("POST", "pause", {})
    with Rental(service) as clock:
        result(clock, pid=background(clock, "sleep 600", headers=within(3000)))
    box.control("POST", "connect", {})
    send(box, pid, b"\n")
    assert result(box, pid=pid) == SUCCESS


def test_commands_that_start_during_snapshots_all_run(box):
    sleeper = background(box, "sleep 600")
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(lambda: [box.control("POST", "snapshots", {}).status for _ in range(5)])
        while not taken.done():
            assert run(box, "head -c 500000 /dev/urandom >file").end == SUCCESS
    assert taken.result() == [201] * 5
    assert [process["pid"] for process in listed(box)] == [sleeper]


@pytest.mark.parametrize("has_cgroup", [True, False], ids=["cgroup", "rlimits"])
def test_a_kill_by_the_memory_limit_says_so(root, has_cgroup):
    hog = shlex.join(
        ["python3", "-IS", "-c", "import time; x = b'x' * 40_000_000; time.sleep(600)"]
    )
    with ExitStack() as stack:
        wrapper = stack.enter_context(Cgroup(root)).wrapper if has_cgroup else without_cgroups()
        service = Service(root, wrapper=wrapper, SANDBOX_WORKER_MEMORY_BYTES="64M", **QUICK)
        box = stack.enter_context(Rental(stack.enter_context(service)))
        error = run(box, f"for _ in 1 2; do {hog} >&- 2>&- & done; wait -n").end["error"]
        assert "memory limit of 64 MiB" in error
        assert run(box, "kill -9 $$").end == KILLED


def test_a_pause_leaves_a_terminals_jobs_as_they_were(box):
    def states():
        """Less the marks of a niceness, which is that of whoever runs the tests."""
        code = 'for n in 998 999; do ps -o stat= -p $(pgrep -fx "sleep $n"); done | tr -d "N<"'
        return box.output(code)

    with listen(
        box, "Start", {"process": {"cmd": "/bin/bash", "args": ["-i"]}, "pty": TERMINAL}
    ) as shell:
        pid = shell.pid
    # Others between the shell and its job widen the gap between their signals.
    box.output("for i in $(seq 40); do setsid sleep 888 >/dev/null 2>&1 & done")
    send(box, pid, b"sleep 998\n", "pty")
    wait_for(lambda: states() == "S+\n")
    send(box, pid, b"\x1a", "pty")
    wait_for(lambda: states() == "T\n")
    send(box, pid, b"sleep 999\n", "pty")
    wait_for(lambda: states() == "T\nS+\n")
    for _ in range(5):
        assert box.control("POST", "pause").status == 204
        assert box.control("POST", "connect").status == 201
    wait_for(lambda: states() == "T\nS+\n")
