"""Berth as the client of other MCP servers."""

import json
import os
import pwd
import re
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from conversations import answer
from harness import PATIENCE, QUICK, Service, wait_for
from jails import Process
from mcp_server import MODERN, HttpServer, definition, stdio_server, text, write_config
from toolbox import Tools

TOKEN = "s3cr3t-0123456789abcdef"
ODD_SECRETS = {
    "SECRET_ACCESS_KEY": "/K7MDENGbPxRfiCY+EXAMPLEKEYwJalrXUtnFEMI",
    "DB_PASSWORD": "Sup3r@secret-pass-word",
    "PIN_TOKEN": "1234567890123456",
}
NO_SECRETS = {
    "KEY_FILE": "/home/me/Keys/2024/service-account.json",
    "AUTHOR": "someone@example.org",
}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 2**64 - 1}}}
ODD_NAMES = ["a.b", "a/b", "a_b", "naïve", "x" * 100, "x" * 101, "a__b"]
REGION = {"type": "string", "x-mcp-header": "Region"}
ROUTED = definition("routé", inputSchema={"type": "object", "properties": {"region": REGION}})
HTTP_SERVERS = {
    "json": {},
    "sse": {"sse": True},
    "resume": {"resume": True},
    "stateless": {"version": MODERN, "sse": True, "tools": [ROUTED]},
    "locked": {"token": TOKEN},
}


@pytest.fixture(scope="module")
def remote():
    with ExitStack() as stack:
        yield {name: stack.enter_context(HttpServer(**o)) for name, o in HTTP_SERVERS.items()}


@pytest.fixture(scope="module")
def hub(user, remote):
    extra = [
        definition("typed", inputSchema=SCHEMA, outputSchema={"type": "object"}, title="Typed"),
        definition("leaky", description=f"Uses {TOKEN}."),
        {"name": "bare"},
        {"name": "get_vouched"},
        definition("hidden"),
        definition("stringly", inputSchema={"type": "string"}),
        *map(definition, ODD_NAMES),
    ]
    headers = {"Authorization": "Bearer ${UP_TOKEN}", "content-type": "application/json"}
    config = write_config(
        user,
        up={
            **stdio_server(user, tools=extra, page=4),
            "env": {"API_TOKEN": "${UP_TOKEN}", "MODE": "${UNSET:-plain}", "PORT": 80},
            "cwd": "/usr",
            "readOnlyTools": ["get_*"],
            "disabledTools": ["hidden"],
        },
        odd={
            **stdio_server(user),
            "env": {**ODD_SECRETS, **NO_SECRETS, "DB": "pg://me:hunter22@db/x", "PART": "content"},
        },
        old=stdio_server(user, version="2024-11-05", junk=True, cursors="same"),
        new=stdio_server(user, version=MODERN),
        endless=stdio_server(user, cursors="endless"),
        missing={"command": "no-such-program"},
        moved={"url": remote["json"].url.replace("/mcp", "/moved")},
        **{name: {"url": server.url, "headers": headers} for name, server in remote.items()},
    )
    with Service(user, SANDBOX_MCP_CONFIG=config, UP_TOKEN=TOKEN, **QUICK) as service:
        yield service
    assert TOKEN not in service.log


@pytest.fixture
def tools(hub):
    return Tools(hub)


@contextmanager
def serving(account, servers, **settings):
    config = write_config(account, **servers)
    with Service(account, SANDBOX_MCP_CONFIG=config, **QUICK, **settings) as service:
        yield Tools(service)


def value(tools, tool, arguments=None):
    return json.loads(tools.text(tool, arguments or {}))


def count(tools, server, name):
    return value(tools, f"{server}__count").get(name, 0)


def names(tools, server):
    return [name for name in tools.listed() if name.startswith(f"{server}__")]


def begin_hanging(tools, server):
    before = count(tools, server, "hang")
    connection = tools.send("POST", f"/tools/{server}__hang", {})
    wait_for(lambda: count(tools, server, "hang") > before, "the call to arrive")
    return connection


def with_role(service, patterns):
    made = service.request("POST", "/v1/keys", {"name": uuid.uuid4().hex, "tools": patterns})
    return Tools(service, key=made.json["key"])


@pytest.mark.parametrize("server", ["up", "old", "new", "moved", *HTTP_SERVERS])
def test_every_transport_and_revision_carries_a_call(tools, server):
    arguments = {"text": 'é\n"\u2028', "zero": 0, "reals": [0.1, 0.1 + 0.2], "deep": {"none": None}}
    assert value(tools, f"{server}__echo", arguments) == arguments
    assert f"{server}__echo" in tools.listed()


def test_definitions_pass_through_without_their_output_schema(tools):
    listed = tools.listed()
    assert listed["up__typed"] == {
        "name": "up__typed",
        "title": "Typed",
        "annotations": {"readOnlyHint": True},
        "inputSchema": {
            "type": "object",
            "properties": {"n": {"type": "integer", "maximum": pytest.approx(2**64)}},
        },
    }
    assert listed["up__mutate"]["annotations"] == {"destructiveHint": True}
    assert listed["up__bare"]["inputSchema"] == {"type": "object"}


@pytest.mark.parametrize("name", ["hidden", "stringly", "nothing", "authenticate"])
def test_a_tool_that_is_not_listed_cannot_be_called(tools, name):
    assert f"up__{name}" not in tools.listed()
    assert tools.send_call(f"up__{name}", {}).status == 404


def test_any_name_becomes_a_valid_one_that_leads_to_its_tool(tools):
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in tools.listed())
    assert [tools.text(name, {}) for name in names(tools, "up")[-len(ODD_NAMES) :]] == ODD_NAMES


def test_a_role_decides_what_is_listed_and_what_is_called(hub, tools):
    narrow = with_role(hub, ["up__ech?", "json__*"])
    assert {name for name in narrow.listed() if "__" in name} == {"up__echo", *names(tools, "json")}
    assert value(narrow, "up__echo", {"a": 1}) == {"a": 1}
    before = count(tools, "up", "mutate")
    assert narrow.send_call("up__mutate", {}).status == 404
    assert count(tools, "up", "mutate") == before
    assert not [name for name in with_role(hub, []).listed() if "__" in name]


def test_a_stdio_server_gets_its_own_environment_and_nothing_else(hub, tools):
    about = value(tools, "up__about")
    about["env"].pop("LC_CTYPE", None)  # Python sets it.
    assert about["env"] == {
        "PATH": "/usr/sbin:/usr/bin",
        "HOME": str(hub.account.home),
        "API_TOKEN": "*" * len(TOKEN),
        "MODE": "plain",
        "PORT": "80",
    }
    assert f"API_TOKEN={TOKEN}\0" in Process.of(about["pid"]).read("environ")
    assert about["cwd"] == "/usr"
    assert len(about["fds"]) == 4  # The fourth is the one that lists them.
    assert "API_TOKEN" not in value(tools, "old__about")["env"]
    assert len(os.listdir(f"/proc/{about['parent']}/fd")) <= 4 + 5  # A pidfd for each server.


def test_credentials_are_masked_wherever_a_server_repeats_them(tools):
    assert TOKEN not in json.dumps(tools.listed())
    for server in ("up", "locked"):
        said = tools.failure(f"{server}__refuse", {"words": f"bad token {TOKEN}"})
        assert "bad token ***" in said and "-32602" in said
        assert tools.text(f"{server}__give", {"result": text(TOKEN)}) == "*" * len(TOKEN)


def test_credentials_that_look_like_paths_addresses_or_numbers_are_masked_too(tools):
    said = value(tools, "odd__echo", {**ODD_SECRETS, **NO_SECRETS})
    assert {name for name in said if set(said[name]) in ({"*"}, {"9"})} == ODD_SECRETS.keys()
    result = {"content": [], "structuredContent": {"pin": int(ODD_SECRETS["PIN_TOKEN"]), "n": 1}}
    assert value(tools, "odd__give", {"result": result}) == {"pin": 10**16 - 1, "n": 1}


def test_a_short_credential_is_masked_in_a_result_that_is_an_error(tools):
    result = text("cannot log in with hunter22")
    said = tools.failure("odd__give", {"result": {**result, "isError": True}})
    assert said == "cannot log in with ********"
    assert tools.text("odd__give", {"result": result}) == "cannot log in with hunter22"


@pytest.mark.parametrize("server", ["up", "sse"])
def test_a_slow_call_does_not_hold_up_others(tools, server):
    slow = begin_hanging(tools, server)
    with ThreadPoolExecutor(8) as pool:
        echoes = pool.map(
            lambda n: value(Tools(tools.service), f"{server}__echo", {"n": n})["n"], range(32)
        )
        assert list(echoes) == list(range(32))
    tools.text(f"{server}__release", {})
    assert answer(slow)[1]["text"] == "hang"


@pytest.mark.parametrize("server", ["up", "new", "sse", "json"])
def test_a_caller_that_leaves_cancels_the_call_upstream(tools, server):
    before = count(tools, server, "cancelled")
    begin_hanging(tools, server).close()
    wait_for(lambda: count(tools, server, "cancelled") == before + 1, "the cancellation")
    tools.text(f"{server}__release", {})


@pytest.mark.parametrize("server", ["up", "sse", "stateless"])
def test_progress_reaches_the_caller(hub, tools, server):
    path, headers = f"{tools.path}/tools/{server}__progress", {"Accept": "application/x-ndjson"}
    events = map(json.loads, hub.request("POST", path, {"steps": 3}, headers).body.splitlines())
    said = [event["message"] for event in events if event["type"] == "progress"]
    assert said == ["step 1", "step 2", "step 3"]


@pytest.mark.parametrize("server", ["up", "sse"])
def test_a_servers_ping_is_answered_and_its_other_requests_refused(tools, server):
    assert value(tools, f"{server}__ask", {"method": "ping"})["result"] == {}
    refusal = value(tools, f"{server}__ask", {"method": "sampling/createMessage"})
    assert refusal["error"]["code"] == -32601


@pytest.mark.parametrize("server", ["old", "sse"])
def test_a_changed_list_is_read_again(tools, server):
    tools.text(f"{server}__learn", {"tool": definition("fresh")})
    assert tools.text(f"{server}__fresh", {}) == "fresh"


def test_a_crash_fails_the_calls_in_progress_and_the_next_call_restarts_it(tools):
    child = Process.of(value(tools, "up__spawn"))
    other = begin_hanging(tools, "up")
    said = tools.failure("up__crash", {"words": "early " * 5000 + f"out of luck with {TOKEN}"})
    assert "status 3" in said and "out of luck with ***" in said and len(said) < 1200
    assert "out of luck" in answer(other)[1]["text"]
    assert value(tools, "up__count") == {}
    wait_for(lambda: not child.alive, "the server's child to end")


def test_a_server_that_cannot_serve_says_why_and_lists_nothing(tools):
    assert not names(tools, "missing") and not names(tools, "endless")
    assert "cannot run no-such-program: No such file" in tools.failure("missing__any", {})
    assert "more than 200 pages" in tools.failure("endless__echo", {})


def test_a_call_whose_connection_breaks_is_not_repeated(tools, remote):
    assert "may have taken effect" in tools.failure("json__crash", {})
    assert remote["json"].counts["crash"] == 1


def test_an_expired_session_is_begun_again(tools, remote):
    before = count(tools, "sse", "mutate")
    remote["sse"].sessions.clear()
    assert tools.text("sse__mutate", {}) == "mutate"
    assert count(tools, "sse", "mutate") == before + 1


def test_a_401_shows_one_tool_that_explains_until_it_stops(hub, tools, remote):
    all_of_them = names(tools, "locked")
    remote["locked"].options["token"] = "another"
    assert "401" in tools.failure("locked__echo", {})
    assert names(tools, "locked") == ["locked__authenticate"]
    assert names(with_role(hub, ["locked__echo"]), "locked") == ["locked__authenticate"]
    assert with_role(hub, ["up__*"]).send_call("locked__authenticate", {}).status == 404
    assert "SANDBOX_MCP_CONFIG" in tools.failure("locked__authenticate", {})
    remote["locked"].options["token"] = TOKEN
    assert "now accepts" in tools.text("locked__authenticate", {})
    assert names(tools, "locked") == all_of_them


def test_the_stateless_revision_gets_its_headers(tools, remote):
    assert tools.text(names(tools, "stateless")[-1], {"region": "a\r\nb: c"}) == "routé"
    assert remote["stateless"].last_headers["Mcp-Param-Region"] == "a\r\nb: c"
    asking = {"resultType": "input_required", "inputRequests": {}}
    assert "more input" in tools.failure("stateless__give", {"result": asking})


@pytest.mark.parametrize("dribble", [False, True])
@pytest.mark.parametrize(
    "frame",
    [
        "\ufeffdata:%s\r\r",
        "data\r\ndata: %s\r\ndata:\r\n\r\n",
        'event: other\ndata: {"jsonrpc":"2.0","error":{}}\n\n\nwhat: ever\ndata: %s\n\n',
    ],
)
def test_events_are_read_however_they_are_framed(tools, remote, monkeypatch, frame, dribble):
    monkeypatch.setitem(remote["sse"].options, "frame", frame)
    monkeypatch.setitem(remote["sse"].options, "dribble", dribble)
    assert value(tools, "sse__echo", {"a": "é"}) == {"a": "é"}


@pytest.mark.parametrize("server", ["new", "json", "sse"])
def test_a_reply_is_bounded(tools, server):
    assert "more than 64 MiB" in tools.failure(f"{server}__flood", {"size": 65 << 20})
    assert value(tools, f"{server}__echo") == {}


def test_a_result_that_is_no_object_is_an_error(tools):
    assert "not a JSON object" in tools.failure("up__give", {"result": [1]})


def test_a_hung_server_costs_only_its_own_tools_and_a_wedged_one_is_restarted(user):
    servers = {"mute": stdio_server(user, mute=True), "up": stdio_server(user)}
    with HttpServer() as well:
        servers["well"] = {"url": well.url}
        with serving(user, servers, SANDBOX_MCP_CALL_TIMEOUT_SECONDS=1) as tools:
            wait_for(lambda: names(tools, "up") and names(tools, "well"), "the others' tools")
            assert not names(tools, "mute")
            assert "mute has not answered yet" in tools.service.log
            wedged = Process.of(value(tools, "up__about")["pid"])
            tools.text("up__wedge", {})
            assert "did not answer within 1 s" in tools.failure("up__echo", {})
            wait_for(lambda: not wedged.alive, "the server to be stopped")
            wait_for(lambda: not tools.call("up__echo", {})["is_error"], "a new server")
        assert not well.sessions


def test_a_server_that_keeps_failing_is_not_started_for_every_call(user):
    starts = user.folder() / "starts"
    with HttpServer() as gone:
        failing = {"command": "sh", "args": ["-c", f"echo >> {starts}; echo no database >&2"]}
        with serving(user, {"up": failing, "gone": {"url": gone.url}}) as tools:
            assert not starts.exists()
            for _ in range(30):
                assert "no database" in tools.failure("up__any", {})
            assert len(starts.read_text()) < 15
            wait_for(lambda: tools.listed() and len(starts.read_text()) > 1, "another start")

            tools.text("gone__echo", {})
            gone.__exit__()
            assert "the call was not made" in tools.failure("gone__echo", {})
            assert not names(tools, "gone")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_servers_run_as_whoever_started_berth_and_end_with_it(root, number):
    servers = {"up": stdio_server(root), "low": {**stdio_server(root), "user": "nobody"}}
    os.chmod(os.path.dirname(servers["low"]["args"][0]), 0o755)
    with serving(root, servers) as tools:
        up, low = value(tools, "up__about"), value(tools, "low__about")
        assert (up["uid"], low["uid"]) == (0, pwd.getpwnam("nobody").pw_uid)
        assert low["env"]["USER"] == "nobody"
        status = Process.of(up["pid"]).status
        assert status["NoNewPrivs"] == Process.of(os.getpid()).status["NoNewPrivs"]
        assert int(status["SigBlk"][0], 16) == 0
        pids = [up["pid"], low["pid"], up["parent"], value(tools, "up__spawn")]
        processes = [Process.of(pid) for pid in pids]
        tools.service.stop(number)
        wait_for(lambda: not any(process.alive for process in processes), "all to end")


def test_an_editors_file_works_in_the_embedded_service(user):
    folder = user.folder()
    servers = {
        "My Server__v2": {**stdio_server(user), "type": "stdio", "env": {"A": "${env:GIVEN}//"}},
        "off": {"type": "sse", "url": "${UNSET}", "disabled": True},
        "sandbox": {"command": str(user.binary), "args": ["mcp"], "autoApprove": []},
    }
    written = (
        f'\ufeff{{ // mine\r\n"inputs": [], /* , */\r\n"servers": {json.dumps(servers)},\r\n}}'
    )
    (folder / "mcp.json").write_bytes(written.encode())
    env = {"SANDBOX_MCP_CONFIG": "mcp.json", "SANDBOX_STATE_DIR": user.folder(), "GIVEN": "b"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with user.spawn("mcp", env={**env, **QUICK}, cwd=folder, **pipes) as process:

        def ask(method, **params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"]

        with closing(process.stdin):
            client = {"name": "test", "version": "1"}
            ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
            offered = [tool["name"] for tool in ask("tools/list")["tools"]]
            assert {name.split("__")[0] for name in offered if "__" in name} == {"My_Server_v2"}
            about = json.loads(ask("tools/call", name="My_Server_v2__about")["content"][0]["text"])
            assert (about["env"]["A"], about["cwd"]) == ("b//", str(folder))
            server = Process.of(about["pid"])
        process.wait(PATIENCE)
    wait_for(lambda: not server.alive, "the server to end")


@pytest.mark.parametrize(
    ("servers", "words"),
    [
        ({"a": {"type": "sse", "url": "http://127.0.0.1/sse"}}, "HTTP+SSE"),
        ({"a": {"type": "ws", "url": "ws://127.0.0.1"}}, '"ws" is not supported'),
        ({"a": {"url": f"file:///{TOKEN}"}}, "must begin with http"),
        ({"a": {"url": "http://127.0.0.1", "headers": {"K": f"{TOKEN}\nX: y"}}}, "line break"),
        ({"a": {}}, 'the server "a": it needs a "command" or a "url"'),
        ({"a": {"command": "x", "args": "-y"}}, "args"),
        ({"a": {"command": "x", "env": {"K": "${UNSET}"}}}, "UNSET is not set"),
        ({"a": {"command": "x", "env": {"K": "${input:key}"}}}, "only an editor"),
        ({"a": {"command": "x", "envFile": ".env"}}, '"envFile" is not supported'),
        ({"a": {"command": "x", "user": "root"}}, "only root can"),
        ({"a b": {"command": "x"}, "a.b": {"command": "x"}}, "already named a_b__TOOL"),
        ('{"a": {"env": {"K" "hunter22"}}}', "line 1"),
    ],
)
def test_a_file_that_cannot_be_honoured_stops_the_start_and_says_why(user, servers, words):
    path = user.folder() / "mcp.json"
    path.write_text(
        f'{{"mcpServers": {servers if isinstance(servers, str) else json.dumps(servers)}}}'
    )
    env = {"SANDBOX_MCP_CONFIG": path, "SANDBOX_STATE_DIR": user.folder(), **QUICK}
    ended = user.berth("serve", "--listen=127.0.0.1:0", env=env)
    assert ended.returncode != 0
    assert "SANDBOX_MCP_CONFIG" in ended.stderr and words in ended.stderr
    assert TOKEN not in ended.stderr and "hunter22" not in ended.stderr
