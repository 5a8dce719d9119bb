"""Code in a cell calls the read-only tools of upstream servers."""

import json

import pytest

from harness import wait_for
from mcp_server import stdio_server, text, write_config
from running import next_of, quick_service, value_of
from toolbox import Tools

LIMIT = 100
LANGUAGES = ["python", "javascript"]


@pytest.fixture(scope="module")
def service(user):
    config = write_config(user, up=stdio_server(user))
    with quick_service(
        user, SANDBOX_MCP_CONFIG=config, SANDBOX_CELL_TOOL_CALLS_MAX=LIMIT
    ) as running:
        yield running


@pytest.fixture(scope="module")
def session(service):
    return Tools(service)


def call(language, name, **arguments):
    if language == "python":
        return f"tools.call('{name}', {arguments})"
    return f"(await tools.call('{name}', {json.dumps(arguments)}))"


def count(session, name):
    return json.loads(session.text("up__count", {})).get(name, 0)


def raised(session, code, language):
    error = session.run(code, language)["error"]
    assert error["name"] == "ToolError", error
    return error["value"]


def test_ninety_fetches_are_one_loop(session):
    loop = "sum(tools.call('up__echo', name=n, gone=None)['name'] for n in range(90))"
    before = count(session, "echo")
    assert session.text("run_code", {"code": loop}) == "4005"
    assert count(session, "echo") == before + 90
    assert "tools.call" in session.listed()["run_code"]["description"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_run_without_a_session_can_call(service, language):
    assert value_of(service.run(call(language, "up__echo", a=[7]) + "['a'][0]", language)) == "7"


def test_a_script_waits_for_a_call_that_it_does_not_await(service):
    script = "tools.call('up__echo', {a: 1}).then(console.log); undefined"
    assert service.output(script, "javascript") == "{ a: 1 }\n"


def test_calls_made_at_once_run_at_once_and_get_their_own_answers(session):
    threads = """
from concurrent.futures import ThreadPoolExecutor
def echo(n): return tools.call("up__echo", n=n)["n"]
with ThreadPoolExecutor(20) as pool:
    hung = pool.submit(tools.call, "up__hang")
    same = list(pool.map(echo, range(50))) == list(range(50))
    while "hang" not in tools.call("up__count"):
        pass
    tools.call("up__release")
same, hung.result()"""
    assert session.value(threads) == "(True, 'hang')"
    promises = """
const all = await Promise.all([...Array(90).keys()].map((n) => tools.call("up__echo", { n })));
all.every(({ n }, index) => n === index)"""
    assert session.value(promises, "javascript") == "true"


@pytest.mark.parametrize("language", LANGUAGES)
def test_ten_megabytes_pass_while_the_cell_prints(session, language):
    cell = {
        "python": "import subprocess\n"
        "with subprocess.Popen(['head', '-c', '5M', '/dev/zero']):\n"
        "    size = len(tools.call('up__flood', size=10_000_000))\n"
        "size",
        "javascript": "const flood = tools.call('up__flood', {size: 1e7}); await null;"
        "console.log('x'.repeat(5e6)); (await flood).length",
    }
    assert session.value(cell[language], language) == "10000000"


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_failure_is_an_exception_with_its_text(session, language):
    cell = call(language, "up__give", result={**text('no "such"\nrow'), "isError": True})
    assert raised(session, cell, language) == 'no "such"\nrow'
    assert "cannot be sent" in raised(session, call(language, "up__echo", a=10**20), language)
    assert "1 MiB" in raised(session, call(language, "up__echo", a="x" * 2**20), language)


def test_a_call_that_is_too_dense_or_too_deep_is_refused_unparsed(session):
    def nested(depth):
        return f"a = []\nfor _ in range({depth}): a = [a]\nlen(tools.call('up__echo', a=a))"

    before = count(session, "echo")
    assert "too many values" in raised(session, "tools.call('up__echo', a=[{}] * 10**5)", "python")
    assert "nested more than 512" in raised(session, nested(600), "python")
    assert count(session, "echo") == before
    assert session.value("len(tools.call('up__echo', a=[{}] * 10**4)['a'])", "python") == "10000"
    assert session.value(nested(100), "python") == "1"


@pytest.mark.parametrize("language", LANGUAGES)
def test_only_read_only_upstream_tools_are_within_reach(session, language):
    listing = "print(tools.list())" if language == "python" else "console.log(await tools.list())"
    listed = session.output(listing, language)
    assert "up__echo" in listed
    for name in ("up__mutate", "run_code"):
        assert name not in listed and name in raised(session, call(language, name), language)
    assert count(session, "mutate") == 0


def test_a_cell_has_its_callers_role(service):
    role = {"name": "narrow", "run": True, "tools": ["up__count"]}
    narrow = Tools(service, key=service.request("POST", "/v1/keys", role).json["key"])
    assert narrow.value("[tool['name'] for tool in tools.list()]") == "['up__count']"
    assert "up__echo" in raised(narrow, "tools.call('up__echo')", "python")


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_limit_is_for_one_cell_and_names_its_setting(session, language):
    echo = call(language, "up__echo")
    before = count(session, "echo")
    loop = f"while True: {echo}" if language == "python" else f"for (;;) {echo}"
    assert "SANDBOX_CELL_TOOL_CALLS_MAX" in raised(session, loop, language)
    assert count(session, "echo") == before + LIMIT
    assert session.value(echo, language) == "{}"


def test_code_that_gets_round_its_kernel_is_still_held_to_the_limit(session):
    before = count(session, "echo")
    cell = f"""
import os
os.write(200, b'call junk\\n' + b'call {{"id": 0, "name": "up__echo"}}\\n' * {3 * LIMIT})
tools.list()"""
    assert session.run(cell, "python", timeout_seconds=1)["status"] == "timeout"
    assert count(session, "echo") < before + LIMIT


def test_calls_that_wait_are_bounded_in_size(session):
    cell = """
const hold = "x".repeat(1e6);
await Promise.all([...Array(30)].map(() => tools.call("up__hang", { hold })))"""
    assert "make fewer at once" in raised(session, cell, "javascript")


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_timeout_cancels_the_call_and_keeps_the_variables(session, language):
    session.run("kept = 5", language)
    before = count(session, "cancelled")
    assert (
        session.run(call(language, "up__hang"), language, timeout_seconds=1)["status"] == "timeout"
    )
    wait_for(lambda: count(session, "cancelled") > before, "the call to be cancelled")
    session.text("up__release", {})
    assert session.value(f"kept + {call(language, 'up__echo', n=1)}['n']", language) == "6"


def test_an_interrupt_frees_threads_that_wait_for_calls(service, session):
    cell = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool:
    pool.submit(tools.call, "up__hang").result()"""
    before = count(session, "hang")
    with service.events(cell, session=session.name) as events:
        wait_for(lambda: count(session, "hang") > before, "the call")
        session.ok("POST", "/interrupt", {})
        done = next_of(events, "done")
    assert done["error"]["name"] == "Interrupted" and "variables are kept" in done["notices"][0]


def test_an_answer_that_its_cell_left_half_read_is_no_part_of_the_next(session):
    python = """
import threading
def fetch():
    try: tools.call("up__flood", size=10_000_000)
    except tools.Error: pass
for _ in range(8): threading.Thread(target=fetch).start()
len(tools.call("up__flood", size=1_000_000))"""
    javascript = """
const first = tools.call("up__flood", { size: 1e6 });
var left = [...Array(7)].map(() => tools.call("up__flood", { size: 1e7 }));
(await first).length"""
    for language, cell in zip(LANGUAGES, [python, javascript], strict=True):
        assert session.value(cell, language) == "1000000"
        assert session.value(call(language, "up__echo", n=1) + "['n']", language) == "1"


def test_a_forked_child_cannot_call_and_does_not_hold_up_the_cell(session):
    cell = """
import multiprocessing
def attempt():
    try: tools.list()
    except tools.Error as error: return str(error)
tools.list()
workers = multiprocessing.get_context("fork").Pool(1)
workers.apply(attempt)"""
    assert "use threads" in session.value(cell)
    session.value("workers.terminate(); del workers")


def test_the_name_is_not_saved_and_gives_way_to_the_users_own(service):
    session = Tools(service)
    session.file("PUT", "tools.py", b"mine = 1")
    assert session.value("alias = tools; 'tools' in globals()") == "False"
    assert session.value("import tools; tools.mine") == "1"
    session.value("const alias = tools; function read() { return tools; }", "javascript")
    assert session.value("const tools = [2]; read()[0]", "javascript") == "2"
    session.store()
    assert session.value("tools.mine + alias.call('up__echo', n=1)['n']") == "2"
    assert session.value("tools[0] + (await alias.call('up__echo', {n: 1})).n", "javascript") == "3"
