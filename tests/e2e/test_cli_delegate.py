"""`berth delegate`, and examples/delegate.sh."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from commands import Desk, finish
from harness import PATIENCE, ROOT, wait_for
from mcp_server import stdio_server, write_config
from model_server import HANG, ModelServer, call, fail, say
from planting import layer, plant
from running import quick_service

QUESTION = "Which region grew fastest in sales.csv?"
SALES = b"region,year,revenue\nEast,2024,10\nEast,2025,30\nWest,2024,90\nWest,2025,120\n"
FASTEST = """\
import csv
sales = {(r["region"], r["year"]): int(r["revenue"]) for r in csv.DictReader(open("sales.csv"))}
print(max({r for r, _ in sales}, key=lambda r: sales[r, "2025"] / sales[r, "2024"]))
"""
ANALYST = [
    call("run_python", code=FASTEST),
    lambda request: f"{request.results[0]['text'].split()[0]} grew fastest.",
]


@pytest.fixture(scope="module")
def server():
    with ModelServer("openai") as running:
        yield running


@pytest.fixture
def model(server):
    server.play([])
    yield server
    assert server.violations == []


@pytest.fixture(scope="module")
def served(user, server):
    config = write_config(user, up=stdio_server(user))
    with quick_service(user, SANDBOX_MCP_CONFIG=config, **server.settings) as service:
        yield service


@pytest.fixture
def desk(served):
    return Desk(served.account, served.state)


def delegate(desk, *args, **options):
    return desk.berth("delegate", "-s", desk.session, *args, **options)


def test_a_question_about_a_copied_file_is_answered_with_no_service_running(user, model):
    desk = Desk(user, **model.settings)
    desk.write("sales.csv", SALES)
    desk.ok("cp", "sales.csv", "demo:")
    model.play(ANALYST)
    result = desk.berth("delegate", "-s", "demo", QUESTION)
    assert (result.returncode, result.stdout) == (0, "East grew fastest.\n"), result.stderr
    assert "run_python" in result.stderr
    assert QUESTION in desk.ok("delegate", "-s", "demo", "--trace")


def test_the_example_runs(user, model):
    model.play(ANALYST)
    example = shutil.copy(ROOT / "examples/delegate.sh", user.folder())
    env = {"PATH": "/usr/sbin:/usr/bin", "BERTH": user.binary, **model.settings}
    result = subprocess.run([example], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (0, "South grew fastest.\n"), result.stderr


def test_with_no_model_it_says_what_to_set(user):
    result = delegate(Desk(user), QUESTION)
    assert (result.returncode, result.stdout) == (1, "")
    assert "SANDBOX_LLM_MODEL" in result.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([QUESTION], "-s NAME"),
        (["-s", "demo"], "the task is empty"),
        (["-s", "demo", " "], "the task is empty"),
        (["-s", "demo", "--trace", "--tool", "up__echo"], "need a task"),
    ],
)
def test_a_wrong_command_line_says_what_is_missing(user, args, words):
    result = user.berth("delegate", *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


def test_a_task_on_standard_input_arrives_with_its_context_and_tools(desk, model):
    model.play(["Done."])
    options = ["--context", "Años fiscales", "--tool", "up__echo", "--tool", "up__count"]
    result = delegate(desk, *options, stdin=b"Count\nthe rows")
    assert (result.returncode, result.stdout) == (0, "Done.\n"), result.stderr
    (request,) = model.requests
    told = "".join(message["text"] for message in request.messages)
    assert "Count\nthe rows" in told and "Años fiscales" in told
    assert {"up__echo", "up__count"} <= set(request.tools)


def test_a_task_makes_its_session_on_the_template_that_is_named(served, desk, model):
    plant(served, "chosen", [layer(served)])
    model.play(["Done."])
    assert delegate(desk, "--template", "chosen", "Look").returncode == 0
    assert served.request("GET", f"/v1/sessions/{desk.session}").json["template"] == "chosen"


def test_input_that_is_left_unread_draws_a_warning(desk, model):
    model.play(["Done."])
    with (
        desk.write("sales.csv", SALES).open() as data,
        desk.start("delegate", "-s", desk.session, "Sum", "this", stdin=data) as process,
    ):
        assert "standard input was not read" in finish(process)[2]
    assert any("Sum this" in message["text"] for message in model.requests[0].messages)


def test_no_text_of_a_model_or_a_sandbox_drives_the_terminal(desk, model):
    wild = "\x1b[2J\x9b2J\x07\r"
    script = [
        say(wild, call("run_bash", command=f"printf '{wild}'; exit 1"), call(f"no{wild}")),
        f"a\tb\r\n{wild}\0c",
    ]
    for args in (["--trace", wild + "x"], ["--json", "x"], ["--trace"], ["--trace", "--json"]):
        model.play(script)
        result = delegate(desk, *args)
        assert result.returncode == 0, result.stderr
        assert result.stdout.isascii() and "2J" in result.stdout
        assert not re.search(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr)
    model.play(script[1:])
    assert delegate(desk, "x").stdout == "a\tb\n\\x1b[2J\\xc2\\x9b2J\\x07\\x0d\\x00c\n"


def test_a_model_that_fails_leaves_incomplete_findings(desk, model):
    model.play([call("run_python", code="print(6 * 7007)"), fail(401, "the key has expired")])
    result = delegate(desk, "Multiply")
    assert result.returncode == 3
    assert "42042" in result.stdout
    assert "incomplete" in result.stderr and "the key has expired" in result.stderr


def test_steps_show_as_they_happen_and_ctrl_c_keeps_what_was_gathered(desk, model):
    model.play([call("run_python", code="x = 6 * 7007; print(x)"), HANG])
    with desk.start("delegate", "-s", desk.session, "--trace", "Multiply") as process:
        assert any(b"run_python" in line for line in process.stderr)
        wait_for(lambda: len(model.requests) == 2)
        process.send_signal(signal.SIGINT)
        status, out, err = finish(process)
    assert status == -signal.SIGINT
    assert "42042" in out and "cancelled  Multiply" in err
    assert model.requests[1].abandoned.wait(PATIENCE)
    assert desk.ok("run", "-s", desk.session, "-c", "x") == "42042\n"


def test_a_trace_has_a_row_for_each_call(desk, model):
    rows = {"content": [{"type": "text", "text": json.dumps([{"n": n} for n in range(200)])}]}
    usage = {"input": 1200, "output": 34}
    model.play([say("", call("up__give", result=rows), usage=usage), say("Saved.", usage=usage)])
    result = delegate(desk, "--trace", "--tool", "up__give", "Fetch")
    assert result.stdout == "Saved.\n"
    assert len(re.findall(r" 1200 +\d+ +34 +model\n", result.stderr)) == 2
    assert re.search(r"up__give .*\.\.\. > \S*results/up__give", result.stderr)
    assert re.search(r" 2400 +\d+ +68 +in all, over 2 model", result.stderr)
    assert delegate(desk, "--trace").stdout in result.stderr


def test_json_gives_the_reply_and_the_traces(desk, model):
    model.play(["One.", "Two."])
    replies = [json.loads(delegate(desk, "--json", task).stdout) for task in ("First", "Second")]
    assert [(r["text"], r["outcome"]) for r in replies] == [
        ("One.", "complete"),
        ("Two.", "complete"),
    ]
    traces = json.loads(delegate(desk, "--trace", "--json").stdout)["traces"]
    assert [trace["id"] for trace in traces] == [reply["trace"] for reply in reversed(replies)]
    assert re.findall(r"complete  (\w+)", delegate(desk, "--trace").stdout) == ["First", "Second"]
