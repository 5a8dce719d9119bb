"""The contract of backend.h, on both providers. The second runs against another Berth."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from conversations import Session, answer, sql, told
from harness import wait_for
from providers import provider_service, service_on
from running import downloads, next_of, quick_service, refusal, upload

LIMITS = {
    "SANDBOX_CELL_OUTPUT_BYTES": "4K",
    "SANDBOX_CELL_RESULT_BYTES": "64K",
    "SANDBOX_CELL_DOWNLOAD_BYTES": "4K",
}
FIELDS = {"status", "stdout", "stderr", "truncated", "results", "error", "files", "lost", "notices"}


@pytest.fixture(scope="module", params=["berth", "e2b"])
def start(request, user):
    """Starts a service of one provider."""
    with ExitStack() as stack:
        if request.param == "berth":
            yield lambda **options: quick_service(user, **options)
        else:
            provider = stack.enter_context(provider_service(user))
            yield lambda **options: service_on(provider.url, user, **options)


@pytest.fixture(scope="module")
def service(start):
    with start(**LIMITS) as running:
        yield running


@pytest.fixture
def session(service):
    session = Session(service)
    yield session
    session.request("DELETE")


@pytest.fixture(scope="module")
def shared(service):
    """One session for the tests of Python, whose kernel is slow to start."""
    return Session(service)


def test_a_command_gives_its_output_and_exit_code(session):
    reply = session.run(
        "printf 'a\\n\\nb'; echo $PWD $1 $A >&2; exit 3", args=["x"], env={"A": "y"}
    )
    assert set(reply) == FIELDS | {"exit_code", "sandbox_id", "committed"}
    assert (reply["stdout"], reply["stderr"]) == ("a\n\nb", "/home/user x y\n")
    assert (reply["status"], reply["exit_code"], reply["committed"]) == ("error", 3, True)
    assert reply["error"] == {"name": "ExitStatus", "value": "3", "traceback": ""}
    reply = session.run("true")
    assert (reply["status"], reply["exit_code"], reply["error"]) == ("ok", 0, None)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("sleep 600 & echo ok", "ok\n"),
        ("cat", ""),
        ("cat <<'END'\n$x 'a\"\nEND", "$x 'a\"\n"),
        ("printf '\\303'; sleep 0.05; printf '\\251'", "é"),
        ("printf 'a\\0\\377b\\377'", "a\0\ufffdb\ufffd"),
        ("exec >&- 2>&-", ""),
        ("#" + "x" * 200_000 + "\necho long", "long\n"),
    ],
    ids=["background", "no input", "quotes", "split character", "binary", "closed", "long"],
)
def test_a_command_ends_with_its_shell_and_its_bytes_become_text(service, code, expected):
    assert service.output(code, "bash") == expected


def test_a_timeout_gives_the_output_so_far_and_ends_the_children(session):
    reply = session.run("sleep 600 & echo $! | tee pid; wait", timeout_seconds=1)
    assert (reply["status"], reply["error"]["name"]) == ("timeout", "Timeout")
    assert "exit_code" not in reply
    assert reply["stdout"] == session.output("cat pid; while kill -0 $(<pid); do sleep 0.01; done")


def test_output_keeps_its_start_and_its_end_within_the_limit(service):
    reply = service.run("seq 100000", "bash")
    whole = "".join(f"{number}\n" for number in range(1, 100001))
    cut = f"\n[... {len(whole) - 4096} bytes cut (SANDBOX_CELL_OUTPUT_BYTES) ...]\n"
    assert reply["truncated"] and reply["stdout"] == whole[:3072].rstrip() + cut + whole[-1024:]
    assert service.run("yes", "bash", timeout_seconds=0.3)["status"] == "timeout"


def test_an_interrupt_ends_a_command_whose_output_is_streaming(session):
    with session.busy() as events:
        assert session.ok("POST", "/interrupt")["interrupted"] == 1
        done = next_of(events, "done")
    assert (done["error"]["name"], done["committed"]) == ("Interrupted", True)
    assert "stdout" not in done


def test_cells_share_variables_and_give_results_and_errors(shared):
    reply = shared.run("import os\nx = 41\nprint(os.environ['A'])", "python", env={"A": "é"})
    assert set(reply) == FIELDS | {"sandbox_id", "committed"} and reply["stdout"] == "é\n"
    assert shared.run("x + 1", "python")["results"] == [{"text": "42", "is_main_result": True}]
    reply = shared.run("x / 0", "python")
    assert (reply["status"], reply["error"]["name"]) == ("error", "ZeroDivisionError")
    assert "x / 0" in reply["error"]["traceback"]


def test_rich_results_stream_as_events_within_the_limit(service, shared):
    code = "from IPython.display import HTML, JSON\n"
    code += "display(HTML('<b>'), HTML('x' * 70000), JSON({'a': [1]}))"
    with service.events(code, session=shared.name) as events:
        first, second, done = (one for one in events if one["type"] in ("result", "done"))
    assert (first["html"], first["is_main_result"]) == ("<b>", False)
    assert json.loads(second["json"]) == {"a": [1]}
    assert done["truncated"] and told(done, "1 result(s) were left out")


def test_a_cell_that_times_out_or_is_interrupted_keeps_the_variables(service, shared):
    shared.run("import time\nkept = 1", "python")
    loop = "print('a', flush=True)\nwhile True: time.sleep(0.01)"
    reply = shared.run(loop, "python", timeout_seconds=1)
    assert (reply["status"], reply["stdout"]) == ("timeout", "a\n")
    with service.events(loop, session=shared.name) as events:
        next_of(events, "stdout")
        shared.ok("POST", "/interrupt")
        assert next_of(events, "done")["error"]["name"] == "Interrupted"
    assert shared.value("kept") == "1"


def test_a_script_gets_its_files_and_arguments(service):
    code = "import sys\nprint(__name__, sys.argv, open('in/a.txt').read())\nsys.exit(4)"
    reply = service.run(code, filename="it.py", args=["-x"], put=[upload("in/a.txt", b"data")])
    assert reply["stdout"] == "__main__ ['it.py', '-x'] data\n"
    assert (reply["exit_code"], reply["committed"]) == (4, False)


def test_a_run_brings_out_the_files_that_match_within_the_limit(service):
    code = "mkdir -p a/b c/d; echo 1 | tee a/b/x.csv c/d/y 'r [1]' z.csv .h.csv; chmod +x c/d/y; "
    code += "ln -s y c/link; head -c 5000 /dev/zero >big"
    reply = service.run(code, "bash", get=["*/*/*.csv", "*.csv", "c", "r [1]", "big", "none"])
    assert downloads(reply) == dict.fromkeys(["a/b/x.csv", "z.csv", "c/d/y", "r [1]"], b"1\n")
    assert [one["path"] for one in reply["downloads"] if one["executable"]] == ["c/d/y"]
    big, link, none = sorted(reply["download_errors"])
    assert "SANDBOX_CELL_DOWNLOAD_BYTES" in big and "not a regular file" in link
    assert none == "no file matches none"


def test_files_go_in_and_come_out_with_their_modes(session):
    data = random.Random(1).randbytes(3_000_000)
    name = 'a b/é"%+&.bin'
    assert session.file("PUT", name, data, mode=750).json["committed"]
    assert session.file("PUT", name, data[::-1]).json["size"] == len(data)
    response = session.file("GET", name)
    assert (response.body, response.headers["Berth-Mode"]) == (data[::-1], "750")
    assert session.file("PUT", "empty", b"").status == 200
    assert session.read("empty") == b""


def test_folders_are_made_listed_and_removed(session):
    assert session.file("PUT", "top/sub/", mode=700).status == 200
    session.output("cd top; printf abc >file; ln -s file link")
    listing = session.file("GET", "top").json
    file, link, folder = listing["entries"]
    assert (file["name"], file["type"], file["size"], file["mode"]) == ("file", "file", 3, 0o644)
    assert (link["type"], folder["type"], folder["mode"]) == ("link", "folder", 0o700)
    assert file["modified"] > 1_700_000_000 and not listing["truncated"]
    assert "is a folder" in refusal(session.file("PUT", "top", b"x"), 400, "invalid_request")
    assert session.file("DELETE", "top").json["committed"]
    refusal(session.file("GET", "top/file"), 404, "not_found")
    refusal(session.file("DELETE", "top"), 404, "not_found")


def test_an_upload_that_breaks_off_leaves_the_old_file_whole(session):
    session.file("PUT", "up/file", b"old")
    with closing(session.raw("PUT", "/files/up/file", "Content-Length: 9999999")) as client:
        client.sendall(b"new" * 100_000)
        wait_for(lambda: session.state == "running")
    assert session.output("cat up/file") == "old"


def test_a_turn_runs_its_calls_side_by_side_and_commits_at_its_end(session):
    turn = session.begin(open=True)
    assert session.state == "running"
    code = "touch $1; until [ -e a -a -e b ]; do sleep 0.01; done"
    with ThreadPoolExecutor() as threads:
        replies = list(
            threads.map(lambda it: session.run(code, turn=turn["step"], args=[it]), "ab")
        )
    assert [(reply["status"], reply["committed"]) for reply in replies] == [("ok", False)] * 2
    assert session.end(turn["turn"])["committed"] and session.state == "parked"
    reply = session.run("ls")
    assert (reply["stdout"], reply["sandbox_id"]) == ("a\nb\n", turn["sandbox_id"])


def test_a_failed_turn_destroys_only_a_sandbox_of_its_own_making(session):
    session.end(session.begin(open=True)["turn"], "failed")
    assert session.state == "empty"
    session.output("touch kept")
    assert session.end(session.begin(open=True)["turn"], "failed")["committed"]
    assert session.output("ls") == "kept\n"


def test_a_delete_ends_the_call_that_is_running(session):
    turn = session.begin(open=True)["turn"]
    call = session.start("touch started; sleep 600", turn=turn)
    wait_for(lambda: session.file("GET", "started", turn=turn).status == 200)
    session.ok("DELETE")
    assert answer(call)[0] == 410
    assert session.output("ls") == ""


def test_a_restart_commits_the_open_turn_and_keeps_the_sandbox(start):
    with start() as first:
        session = Session(first)
        before = session.run("echo hello >file", turn=session.begin()["turn"])
    with start(state=first.state) as second:
        after = Session(second, session.name).run("cat file")
    assert (after["stdout"], after["sandbox_id"]) == ("hello\n", before["sandbox_id"])


def test_the_reaper_takes_orphans_and_idle_sessions_and_nothing_else(start):
    tag = {"SANDBOX_DEPLOYMENT_ID": "a b&c=%41", "SANDBOX_SESSION_TIMEOUT_SECONDS": 1}
    with start(**tag) as service:
        orphan, idle, kept = (Session(service) for _ in range(3))
        orphan_id, _, kept_id = (one.run("true")["sandbox_id"] for one in (orphan, idle, kept))
        sql(service, "DELETE FROM sessions WHERE name = ?", orphan.name)
        sql(service, "UPDATE sessions SET updated_at = 1 WHERE name = ?", idle.name)

        def sweep(**options):
            return service.request("POST", "/v1/reap", options).json

        wait_for(lambda: sweep(dry_run=True)["orphans"])
        report = sweep()
        assert (report["orphans"], report["errors"]) == ([orphan_id], [])
        assert [session["name"] for session in report["sessions"]] == [idle.name]
        assert sweep()["orphans"] == [] and kept.run("true")["sandbox_id"] == kept_id
