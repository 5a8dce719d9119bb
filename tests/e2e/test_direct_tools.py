"""The tools that run code and handle files, as a model reads their answers."""

import base64
import json
import re
from contextlib import closing

import pytest

from conversations import ONE_WORKER, Session
from providers import provider_service, service_on
from running import PNG, next_of, quick_service
from toolbox import Tools

LIMIT = 4000


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user, SANDBOX_MAX_OUTPUT_BYTES=LIMIT, **ONE_WORKER) as running:
        yield running


@pytest.fixture(scope="module")
def tools(service):
    return Tools(service)


@pytest.fixture(scope="module", params=["berth", "e2b"])
def direct(request, user):
    """The delegating toolset's, on each provider."""
    settings = {
        "SANDBOX_TOOLSET": "delegating",
        "SANDBOX_MAX_OUTPUT_BYTES": LIMIT,
        "SANDBOX_CELL_TOOL_CALLS_MAX": 1,
    }
    if request.param == "berth":
        with quick_service(user, **settings) as running:
            yield Tools(running)
    else:
        with provider_service(user) as remote, service_on(remote.url, user, **settings) as running:
            yield Tools(running)


def code(text, language="python", **more):
    return {"language": language, "code": text, **more}


def test_a_cell_gives_its_output_value_and_files_and_keeps_its_variables(tools):
    assert tools.text("run_code", {"code": "x = 20"}) == "(no output)"
    cell = "import sys; print('a', end=''); print('b', file=sys.stderr); open('f', 'w'); x + 1"
    assert tools.text("run_code", code(cell)) == "a\n21\n[stderr]\nb\n[files created or changed: f]"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("javascript", "console.log('a'); await 1 + 1", "a\n2"),
        ("typescript", "const n: number = 3; n", "3"),
        (
            "bash",
            r"printf '\033[1;31mred\033[0m \377\n'; printf '1%%\r99%%\r\n' >&2",
            "red \ufffd\n[stderr]\n99%",
        ),
        ("python", "from IPython.display import Markdown; Markdown('# a')", "# a"),
    ],
)
def test_each_language_runs_and_its_output_is_plain_text(tools, language, text, expected):
    assert tools.text("run_code", code(text, language)) == expected


def test_code_that_fails_or_times_out_is_a_result_with_its_output(tools):
    assert tools.failure("run_code", code("echo a; exit 3", "bash")) == "a\n[exit code 3]"
    assert tools.failure("run_code", code("false", "bash")) == "(no output)\n[exit code 1]"
    raised = tools.failure("run_code", code("print('a')\n1 / 0"))
    assert raised.startswith("a\nTraceback") and raised.count("ZeroDivisionError") == 1
    late = tools.failure("run_code", code("echo a; sleep 600", "bash", timeout_seconds=1))
    assert late.startswith("a\n[Timeout: ") and "timeout_seconds" in late


def test_variables_that_were_lost_are_named(tools):
    tools.text("run_code", code("numbers = (n for n in [1])"))
    tools.store()
    assert "[variables lost: numbers]" in tools.text("run_code", code("1"))


def test_long_output_keeps_its_start_and_end_and_is_saved_whole(direct):
    whole = "start" + "\N{SNOWMAN}" * 9000 + "end\n"
    cell = "print('start' + '\N{SNOWMAN}' * 9000 + 'end')"
    text = direct.text("run_python", {"code": cell})
    assert LIMIT / 2 < len(text.encode()) <= LIMIT and "\ufffd" not in text
    assert text.startswith("start") and "\N{SNOWMAN}end" in text
    path = re.search(r"/home/user/(results/\S+)", text)[1]
    assert direct.read(path).decode() == whole and path in direct.digest()


def test_output_that_cannot_be_saved_is_cut_and_says_so_and_notes_are_bounded_too(service):
    cell = "touch results $(seq -f %0200g 30); seq 9000; exit 4"
    text = Tools(service).failure("run_code", code(cell, "bash"))
    assert len(text.encode()) <= LIMIT
    assert "could not be saved" in text and "9000\n[exit code 4]" in text and "left out" in text


def test_images_become_blocks_unless_they_are_too_many_or_are_not_images(tools):
    good, bad = (base64.b64encode(data).decode() for data in (PNG + b"x", b"text"))
    cell = f"for data in {[bad, '?', *[good] * 9]}: display({{'image/png': data}}, raw=True)"
    reply = tools.call("run_code", code(cell))
    assert reply["content"] == [{"type": "image", "data": good, "mimeType": "image/png"}] * 8
    assert reply["text"].startswith("[3 image(s) left out")


def test_a_call_tells_its_place_in_the_queue_and_then_its_latest_line(service, tools):
    holder = Session(service)
    turn = holder.begin(open=True)["turn"]
    cell = code("for n in $(seq 2000); do echo $n; done; sleep 600", "bash")
    headers = {"Accept": "application/x-ndjson"}
    path = f"{tools.path}/tools/run_code"
    with closing(service.send("POST", path, cell, headers)) as connection:
        messages = (json.loads(line) for line in connection.getresponse())
        assert "number 1 in the queue" in next_of(messages, "progress")["message"]
        holder.end(turn)
        told = 1
        while next_of(messages, "progress")["message"] != "2000":
            told += 1
        assert told < 200
        tools.ok("POST", "/interrupt", {})
        assert "[Interrupted: " in next_of(messages, "done")["text"]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("run_code", {"code": 1}, '"code"'),
        ("run_code", code("1", "cobol"), "unknown language"),
        ("run_code", code("1", timeout_seconds=0), "timeout_seconds"),
        ("run_code", code("1", session="other"), 'no argument "session"'),
        ("write_file", {"path": "../a", "content": ""}, ".."),
        ("write_file", {"path": "a/", "content": ""}, "not a folder"),
        ("write_file", {"path": "a", "content": {}}, '"content"'),
        ("list_files", {"path": "/etc"}, "/home/user"),
    ],
)
def test_bad_arguments_are_explained_and_take_no_sandbox(service, tool, arguments, words):
    fresh = Tools(service)
    assert words in fresh.failure(tool, arguments)
    assert fresh.request("GET").status == 404


def test_a_file_is_written_exactly_listed_and_remembered_with_its_shape(direct):
    content = "\ufeffid,name\r\n1,a\r\n2,b\r\n"
    assert "/home/user/in/t.csv" in direct.text(
        "write_file", {"path": "in/t.csv", "content": content}
    )
    assert direct.read("in/t.csv").decode() == content
    assert direct.text("read_file", {"path": "/home/user/in/t.csv"}) == content
    direct.output("cd in; mkdir sub; ln -s t.csv link")
    listing = direct.text("list_files", {"path": "in"})
    assert re.fullmatch(r"link -> \S*t.csv\nsub/\nt.csv \(22 bytes\)", listing)
    assert direct.text("list_files", {"path": "in/sub"}) == "(an empty folder)"
    assert "in/" in direct.text("list_files", {}).splitlines()
    assert "2 rows" in direct.digest()


def test_a_long_file_is_read_in_parts_that_add_up_to_it(direct):
    content = "a" + "\N{GRINNING FACE}" * 2500
    direct.text("write_file", {"path": "long.txt", "content": content})
    parts, offset = [], 0
    while offset is not None:
        text = direct.text("read_file", {"path": "long.txt", "offset": offset})
        assert len(text.encode()) <= LIMIT
        part, _, note = text.partition("\n[cut")
        parts.append(part)
        offset = int(re.search(r"offset=(\d+)", note)[1]) if note else None
    assert "".join(parts) == content and len(parts) > 2
    assert "10001 bytes" in direct.failure("read_file", {"path": "long.txt", "offset": 20000})


def test_what_is_not_plain_text_is_described(direct):
    direct.output(r"head -c 3000000 /dev/zero >zeros; : >empty; yes $'\351' | head -9000 >latin")
    assert "a binary file" in direct.text("read_file", {"path": "zeros"})
    assert direct.text("read_file", {"path": "empty"}) == "(an empty file)"
    latin = direct.text("read_file", {"path": "latin"})
    assert len(latin.encode()) <= LIMIT and "not all UTF-8" in latin and "offset=" in latin
    assert "list_files" in direct.failure("read_file", {"path": "."})
    assert "absent" in direct.failure("read_file", {"path": "absent"})
    assert "not a folder" in direct.failure("list_files", {"path": "empty"})


def test_only_berths_own_sandboxes_offer_calls_from_code(request, direct):
    native = request.node.callspec.params["direct"] == "berth"
    assert ("tools.call" in direct.listed()["run_python"]["description"]) == native
    text = direct.call("run_python", {"code": "tools.list()"})["text"]
    assert text == "[]" if native else "on the e2b provider" in text


def test_a_long_listing_is_cut_and_says_so(tools):
    tools.output("mkdir many; cd many; touch $'0\\nb' $(seq 500)")
    text = tools.text("list_files", {"path": "many"})
    assert (
        len(text) <= LIMIT and "of 501 entries" in text and text.startswith('"0\\nb" (0 bytes)\n')
    )


def test_no_tool_asks_for_confirmation_and_none_mentions_calls_that_are_off(tools):
    for name in ("run_code", "write_file", "list_files"):
        tool = tools.listed()[name]
        assert set(tool) == {"name", "title", "description", "inputSchema", "annotations"}
        assert not tool["annotations"].get("destructiveHint")
        assert tool["annotations"]["readOnlyHint"] == (name == "list_files")
        assert "tools.call" not in tool["description"]


@pytest.mark.parametrize("language", ["python", "javascript"])
def test_code_cannot_call_tools_until_the_operator_allows_it(tools, language):
    text = tools.failure("run_code", code("tools.call('up__echo')", language))
    assert "off (SANDBOX_CELL_TOOL_CALLS_MAX)" in text


def test_a_tilde_is_the_home_folder_to_every_tool_as_it_is_to_code(tools):
    assert "/home/user/tilde/a" in tools.text("write_file", {"path": "~/tilde/a", "content": "1\n"})
    assert "tilde/" in tools.text("list_files", {"path": "~"})
    tools.text("edit_workspace", {"path": "~/tilde/a", "old": "1", "new": "2"})
    header = tools.text("read_workspace", {"path": "~/tilde/a"}).splitlines()[0]
    tools.text("edit_workspace", {"patch": f"[~/{header[1:]}\nMV ~/tilde/b"})
    assert tools.text("run_code", code("cat ~/tilde/b", "bash")) == "2"
