"""Past the limits of tools, upstream servers, delegation and MCP."""

import base64
import json
import os

import pytest

from conversations import sql
from delegating import rig_of
from editing import editor_in_turn, header_of
from harness import wait_for
from mcp_server import HttpServer, definition, write_config
from mcp_stdio import Editor, request
from model_server import call
from running import PNG, QUICK, quick_service
from toolbox import Tools

MIB = 1 << 20


@pytest.fixture(scope="module")
def rig(user):
    with rig_of(user, SANDBOX_CELL_TOOL_CALLS_MAX=100, SANDBOX_LLM_CONTEXT_MAX_TOKENS=0) as made:
        yield made


@pytest.fixture
def service(rig):
    yield rig.service
    assert rig.service.output("echo alive", "bash") == "alive\n"


@pytest.fixture
def ed(service):
    yield from editor_in_turn(service)


def test_images_past_their_size_are_left_out(service):
    code = f"""
import base64
for mib in (3, 2.5, 2.5, 2.5):
    data = {PNG} + bytes(int(mib * 2**20))
    display({{'image/png': base64.b64encode(data).decode()}}, raw=True)"""
    reply = Tools(service).call("run_code", {"code": code})
    assert len(reply["content"]) == 2 and reply["text"].startswith("[2 image(s) left out")


def test_a_patch_past_a_limit_changes_nothing(ed):
    header = ed.seen("f", b"x" * MIB + b"\n", "1")
    assert "64 files" in ed.refused(*(f"[f{n}#0000]\nREM" for n in range(65)))
    assert "64" in ed.refused(header, "CUT 1.=1 @" + "r" * 65)
    header = ed.seen("f", (b"x" * 999 + b"\n") * 40)
    pastes = ["PUT >$ @large"] * 900
    ed.patch(header, "CUT 1.=40 @large", *pastes[:3])
    header = header_of(ed.show("f", "1-45"))
    ed.show("f", "46-90")
    assert "pastes at most 64 MiB" in ed.refused(header, "CUT 1.=90 @large", *pastes)
    header = ed.seen("g", b"x\n" * 257)
    assert "256 registers" in ed.refused(header, *(f"CUT {n}.={n} @r{n}" for n in range(1, 258)))
    assert (len(ed.get("f")), len(ed.get("g"))) == (120_000, 514)


def test_a_stale_patch_is_not_followed_past_too_many_changed_lines(ed):
    header = ed.seen("f", b"a\nb\nc\n")
    ed.put("f", b"new\n" * 2000 + b"a\nb\nc\nnew\n")
    assert "is stale" in ed.refused(header, "CUT 2.=2")
    ed.put("f", b"new\n" * 1999 + b"a\nb\nc\nnew\n")
    assert "Warning" in ed.patch(header, "CUT 2.=2")


def test_the_files_of_a_patch_are_bounded_together(ed):
    ed.shell(
        "{ echo a; head -c 13M /dev/zero | tr '\\0' x; } >1; for n in 2 3 4 5; do ln 1 $n; done"
    )
    tag = header_of(ed.show("1", "1"))[-6:]
    for name in "2345":
        ed.show(name, "1")
    assert "64 MiB" in ed.refused(*(f"[{name}{tag}\nCUT 1.=1" for name in "12345"))


@pytest.mark.parametrize(
    "servers, words",
    [
        ({f"s{n}": {"command": "true"} for n in range(65)}, "at most 64"),
        ({"s": {"command": "true", "note": "x" * 16 * MIB}}, "16777216 bytes"),
    ],
    ids=["many", "large"],
)
def test_a_configuration_past_a_limit_stops_the_start(user, servers, words):
    env = {"SANDBOX_MCP_CONFIG": write_config(user, **servers), "SANDBOX_STATE_DIR": user.folder()}
    ended = user.berth("serve", "--listen=127.0.0.1:0", env=env | QUICK)
    assert ended.returncode != 0 and words in ended.stderr


def test_a_list_of_tools_past_a_limit_costs_only_its_server(user):
    with (
        HttpServer(tools=[definition(f"t{n}") for n in range(2000)]) as many,
        HttpServer(tools=[definition("t", description="x" * 16 * MIB)]) as large,
        HttpServer() as plain,
    ):
        servers = {"many": many, "large": large, "plain": plain}
        config = write_config(user, **{name: {"url": one.url} for name, one in servers.items()})
        with quick_service(user, SANDBOX_MCP_CONFIG=config) as service:
            tools = Tools(service)
            assert "more than 2000 tools" in tools.failure("many__echo", {})
            assert "larger than 16 MiB" in tools.failure("large__echo", {})
            assert tools.text("plain__echo", {}) == "{}"


def test_media_past_the_limits_are_saved_and_then_left_out(ed):
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    reply = ed.call("up__give", {"result": {"content": [image] * 41}})
    assert len(reply["content"]) == 20 and reply["text"].count("saved_to") == 20
    assert "only 20 are saved" in reply["text"]


def test_a_documents_head_is_cut(ed):
    receipt = json.loads(ed.text("up__flood", {"size": 60_000}))
    assert 1900 < len(receipt["head"]) <= 2010 and receipt["bytes"] == 60_000


def test_a_cells_ninth_call_waits_for_one_of_eight(rig, service):
    code = "await Promise.all([...Array(9)].map(() => tools.call('up__hang')))"
    tools = Tools(service)
    with service.events(code, "javascript") as events:
        wait_for(lambda: rig.calls_of("hang") >= 8)
        assert json.loads(tools.text("up__count", {}))["hang"] == 8
        tools.text("up__release", {})
        wait_for(lambda: rig.calls_of("hang") == 9)
        tools.text("up__release", {})
        assert list(events)[-1]["status"] == "ok"


def test_too_many_patterns_are_refused_before_the_model_is_asked(rig, service):
    assert "up to 256 names" in rig.agent().delegate([], tools=["a"] * 257)["text"]
    assert rig.model.requests == []


def test_calls_past_the_sixty_fourth_of_a_reply_are_not_run(rig, service):
    before = rig.calls_of("echo")
    results = rig.agent().results([[call("up__echo", n=n) for n in range(65)]], tools=["up__echo"])
    assert rig.calls_of("echo") == before + 64 and "too many calls" in results[-1]["text"]


def test_a_sub_agent_is_given_only_so_many_tools(rig, service):
    agent = rig.agent()
    rig.upstream.tools += [definition(f"more{n}") for n in range(120)]
    agent.text("up__learn", {"tool": definition("more120")})
    wait_for(lambda: "up__more120" in agent.listed())
    names = agent.first_request(tools=["up__more*"]).tools
    assert sum(name.startswith("up__more") for name in names) == 120


def test_a_session_remembers_its_latest_episodes_and_recalls_a_part(rig, service):
    agent = rig.agent()
    turn = agent.begin()["turn"]
    for n in range(31):
        agent.delegate(["Found. " * 90], f"Task {n}.", {"turn": turn})
    agent.end(turn)
    episodes = "SELECT key FROM ledger WHERE session = ? AND kind = 2"
    assert len(sql(service, episodes, agent.record["id"])) == 30
    text = agent.first_request().messages[0]["text"]
    assert "Task 30." in text and "Task 20." not in text and len(text) < 4200


def test_a_list_of_resources_looks_into_only_so_many_folders(service):
    tools = Tools(service)
    tools.output("mkdir {1..201}; touch {1..201}/f")
    headers = {"Content-Type": "application/json"}
    listed = service.request("POST", f"/mcp/{tools.name}", request(1, "resources/list"), headers)
    result = listed.json["result"]
    assert result["_meta"] == {"berth/truncated": True}
    assert 190 < sum(one["uri"].endswith("/f") for one in result["resources"]) <= 200


def test_the_relay_bounds_a_batch_and_what_a_copy_names(user, service):
    project = user.folder()
    os.makedirs(project / ("d/" * 65))
    with Editor(user, service.state, "--project", project) as editor:
        editor.send([request(n, "ping") for n in range(101)])
        assert "1 to 100 messages" in editor.receive()["error"]["message"]
        assert "1 to 100 paths" in editor.call("copy_in", paths=["d"] * 101)[0]
        assert "nested too deeply" in editor.call("copy_in")[0]
        assert editor.bash("echo alive") == "alive"
