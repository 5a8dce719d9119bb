"""`berth mcp`: the relay from standard input and output to a service."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest

from harness import KEY, PATIENCE, QUICK, Service, wait_for
from jails import Process, without_namespaces
from mcp_server import stdio_server, write_config
from mcp_stdio import STATELESS, Editor, lines, request, text_of, tool_call


@pytest.fixture(scope="module")
def served(user):
    config = write_config(user, up=stdio_server(user))
    with Service(user, SANDBOX_MCP_CONFIG=config, **QUICK) as service:
        yield service


@pytest.fixture
def editor(served, request):
    with Editor(served.account, served.state, "-s", request.node.name[:100]) as editor:
        yield editor


def piped(service, data, *args, **options):
    done = service.berth("mcp", *args, stdin=data, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def upstream_calls(editor, name):
    return json.loads(editor.ok("up__count")).get(name, 0)


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_later_requests_are_served_in_the_revision_that_was_agreed(served, revision):
    link = {"type": "resource_link", "name": "a", "uri": "file:///a"}
    messages = lines(
        request(1, "initialize", protocolVersion=revision, capabilities={}),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        tool_call(2, "up__give", result={"content": [link]}),
    )
    greeting, given = piped(served, messages)
    assert greeting["result"]["protocolVersion"] == revision
    assert (link in given["result"]["content"]) == (revision >= "2025-06-18")


def test_stateless_requests_get_the_headers_that_they_need(editor):
    found = editor.ask("server/discover", _meta=STATELESS)["result"]
    assert "2026-07-28" in found["supportedVersions"]
    echoed = editor.ask("tools/call", name="up__echo", arguments={"a": 1}, _meta=STATELESS)
    assert json.loads(text_of(echoed)) == {"a": 1}
    for name in ["größe", " padded ", "a\r\nBerth-Member: other", "=?base64?YQ==?="]:
        assert editor.ask("tools/call", name=name, _meta=STATELESS)["error"]["code"] == -32602
    future = {**STATELESS, "io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    assert "2026-07-28" in editor.ask("tools/list", _meta=future)["error"]["data"]["supported"]


def test_junk_gets_an_error_and_the_relay_goes_on(served):
    ping = b'{"jsonrpc":"2.0","id":%s,"method":"ping"}'
    cases = [
        (b"hello", None, -32700),
        (b'{"jsonrpc":', None, -32700),
        (b'"\xff"', None, -32700),
        (b"\0", None, -32700),
        (b"7", None, -32600),
        (b"[]", None, -32600),
        (b'{"id":3,"method":"ping"}', 3, -32600),
        (b'{"jsonrpc":"2.0","id":"x","method":5}', "x", -32600),
        (ping % b"null", None, -32600),
        (lines(request(4, "ping", pad="x" * 300_000)).strip(), 4, -32600),
    ]
    silent = b'\n \r\n{"jsonrpc":"2.0","id":9,"result":{}}\n'
    data = b"".join(line + b"\n" for line, _, _ in cases) + silent + b"\xef\xbb\xbf" + ping % b"5"
    *errors, last = piped(served, data, env={"SANDBOX_REQUEST_MAX_BYTES": "100K"})
    assert [(e["id"], e["error"]["code"]) for e in errors] == [case[1:] for case in cases]
    assert "SANDBOX_REQUEST_MAX_BYTES" in errors[-1]["error"]["message"]
    assert last == {"jsonrpc": "2.0", "id": 5, "result": {}}


def test_a_batch_gets_one_array_of_responses(served):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    (responses,) = piped(served, lines([request(1, "ping"), note, 3, request(2, "ping")], [note]))
    assert {r["id"]: "result" in r for r in responses} == {1: True, 2: True, None: False}


def test_more_requests_than_the_queue_holds_are_each_answered_on_a_whole_line(served):
    large = [tool_call(f"echo{n}", "up__echo", text=str(n) * 30_000) for n in range(8)]
    messages = large + [request(n, "ping") for n in range(1100)]
    responses = {response["id"]: response for response in piped(served, lines(*messages))}
    assert responses.keys() == {message["id"] for message in messages}
    assert all(str(n) * 30_000 in text_of(responses[f"echo{n}"]) for n in range(8))


def test_a_call_that_waits_holds_up_no_other(editor):
    editor.send(tool_call("slow", "up__hang"))
    wait_for(lambda: upstream_calls(editor, "hang"))
    editor.send(tool_call("release", "up__release"))
    assert {editor.receive()["id"], editor.receive()["id"]} == {"slow", "release"}


def test_progress_comes_before_the_response(editor):
    meta = {"progressToken": "p"}
    editor.send(request(1, "tools/call", name="up__progress", arguments={"steps": 3}, _meta=meta))
    seen = []
    while "id" not in (message := editor.receive()):
        seen.append((message["method"], message["params"]["progressToken"]))
    assert seen and set(seen) == {("notifications/progress", "p")} and "result" in message


def start_cell_that_waits(editor, id):
    """Returns once it has written the file "mark". Its command line is unlike any other's."""
    seconds = f"600.{editor.process.pid}"
    editor.send(tool_call(id, "run_code", language="bash", code=f"echo a >mark; sleep {seconds}"))

    def is_waiting(process):
        try:
            return process.read_bytes() == f"sleep\0{seconds}\0".encode()
        except OSError:
            return False

    wait_for(lambda: any(map(is_waiting, Path("/proc").glob("[0-9]*/cmdline"))))


def test_a_cancelled_call_is_interrupted_and_never_answered(editor):
    start_cell_that_waits(editor, "é")
    cancel = {"method": "notifications/cancelled", "params": {"requestId": "é"}}
    editor.send({"jsonrpc": "2.0", **cancel})
    assert editor.bash("cat mark") == "a"


def test_sigterm_interrupts_what_runs_and_commits_it(user):
    state = user.folder()
    with Editor(user, state, "-s", "ended") as editor:
        start_cell_that_waits(editor, 1)
        editor.process.terminate()
        assert editor.process.wait(PATIENCE) == -signal.SIGTERM
        assert editor.receive() is None
    assert user.berth("cp", "ended:mark", "-", env={"SANDBOX_STATE_DIR": state}).stdout == "a\n"


def test_sigterm_ends_a_relay_whose_output_nobody_reads(served):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with served.account.spawn("mcp", env={"SANDBOX_STATE_DIR": served.state}, **pipes) as process:
        process.stdin.write(lines(request("x" * 200_000, "ping")))
        process.stdin.flush()
        assert os.read(process.stdout.fileno(), 1) == b"{"
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM


def test_each_folder_has_a_lasting_session_of_its_own(served):
    def visit(folder, code):
        folder.mkdir(exist_ok=True)
        message = lines(tool_call(1, "run_code", language="bash", code=code))
        done = served.berth("mcp", stdin=message, cwd=folder)
        return re.search(r"in the session (\S+)", done.stderr)[1], text_of(json.loads(done.stdout))

    one, other = (served.account.folder() / "-My: größe\n" for _ in range(2))
    name, _ = visit(one, "echo first >note")
    assert re.fullmatch(r"My-größe-[0-9a-f]{8}", name)
    assert "first" in visit(one, "cat note")[1]
    other_name, listing = visit(other, "ls")
    assert other_name != name and "note" not in listing
    assert served.berth("cp", f"{name}:note", "-").stdout == "first\n"


def test_a_member_has_sessions_of_its_own_also_by_url(served):
    env = {"SANDBOX_URL": served.url, "SANDBOX_API_KEY": KEY}
    write = lines(tool_call(1, "write_file", path="note", content="hers"))
    assert not piped(served, write, "-s", "m", "--member", "ann", env=env)[0]["result"]["isError"]
    assert served.berth("cp", "--member", "ann", "m:note", "-").stdout == "hers"
    assert served.berth("cp", "m:note", "-").returncode == 1

    (refused,) = piped(served, write, env={**env, "SANDBOX_API_KEY": "e2b_" + "0" * 40})
    assert refused["id"] == 1 and "key" in refused["error"]["message"]


def test_windows_share_an_embedded_service_that_outlasts_the_first(user):
    state = user.folder()
    with Editor(user, state, "-s", "shared") as first:
        first.bash("echo kept >/tmp/scratch; echo saved >note")
        with Editor(user, state, "-s", "shared") as second:
            second.ask("ping")
            with Editor(user, state, SANDBOX_TOOLSET="delegating") as third:
                assert "run_code" in json.dumps(third.ask("tools/list"))
            assert "service's settings hold (SANDBOX_TOOLSET=workspace" in third.log
            assert "settings hold" not in first.log + second.log

            first.process.stdin.close()
            assert first.process.wait(PATIENCE) == 0
            copied = user.berth("cp", "shared:note", "-", env={"SANDBOX_STATE_DIR": state})
            assert copied.stdout == "saved\n"
            assert second.bash("cat /tmp/scratch") == "kept"
    assert "no service" in user.berth("status", env={"SANDBOX_STATE_DIR": state}).stderr


def test_a_window_with_other_upstream_servers_is_told_whose_hold(served):
    config = write_config(served.account)
    done = served.berth("mcp", env={"SANDBOX_MCP_CONFIG": config})
    assert "settings hold" in done.stderr and str(config) in done.stderr


def test_an_embedded_service_for_an_editor_preloads_python(user):
    settings = {"SANDBOX_ZYGOTE": "true", "SANDBOX_PYTHON_PRELOAD": "wave"}
    with Editor(user, user.folder(), **settings) as editor:
        code = "import sys; 'wave' in sys.modules"
        assert editor.ok("run_code", language="python", code=code).strip() == "True"


def test_an_embedded_service_that_dies_is_replaced_and_no_call_is_repeated(user):
    with Editor(user, user.folder()) as editor:
        editor.bash("echo saved >note")
        start_cell_that_waits(editor, 1)
        pid = editor.process.pid
        service = Process.of(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()))
        service.kill()
        assert "may or may not have run" in editor.receive()["error"]["message"]
        wait_for(lambda: not service.alive and service.status.get("Threads", ["1"]) == ["1"])
        listing = editor.bash("ls")
        assert "note" in listing and "mark" not in listing


def test_the_relay_waits_for_a_service_that_restarts_and_leaves_it_the_state_folder(user):
    state = user.folder()
    settings = {**QUICK, "SANDBOX_WARM_POOL_MIN": 0}
    with Service(user, state=state, **settings) as service, Editor(user, state) as editor:
        editor.bash("echo saved >note")
        assert service.stop() == 0
        editor.send(request(1, "ping"))
        with Service(user, state=state, **settings):
            assert editor.receive()["id"] == 1
            assert "saved" in editor.bash("cat note")


def test_a_request_whose_connection_breaks_is_sent_only_once(user):
    bodies = []

    def hang_up(listener):
        for _ in range(2):
            with listener.accept()[0] as client:
                data = b""
                while not data.endswith(b"}}"):
                    data += client.recv(65536)
                bodies.append(json.loads(data.partition(b"\r\n\r\n")[2])["id"])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with Editor(user, user.folder(), SANDBOX_URL=url, SANDBOX_API_KEY=KEY) as editor:
            responses = [editor.ask("ping"), editor.ask("ping")]
    assert all("not sent again" in response["error"]["message"] for response in responses)
    assert bodies == [response["id"] for response in responses]


def test_a_host_that_cannot_isolate_says_so_in_the_first_response(user, monkeypatch):
    greeting = lines(request(1, "initialize", protocolVersion="2025-11-25"))
    monkeypatch.setattr(subprocess, "run", partial(subprocess.run, input=greeting.decode()))
    done = without_namespaces(user, "user")("mcp")
    assert done.returncode == 1 and "berth doctor" in done.stderr
    assert "cannot isolate code" in json.loads(done.stdout)["error"]["message"]


def test_a_wrong_session_name_is_refused_at_once(user):
    done = user.berth("mcp", "-s", "a/b")
    assert done.returncode == 2 and "no slash" in done.stderr and not done.stdout
