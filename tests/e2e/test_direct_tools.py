"""The tools that run code and handle files, as a model reads their answers."""


import pytest

from running import quick_service
from toolbox import Tools

LIMIT = 4000


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user, SANDBOX_MAX_OUTPUT_BYTES=str(LIMIT)) as running:
        yield running


@pytest.fixture(scope="module")
def tools(service):
    return Tools(service)


@pytest.fixture(scope="module")
def direct(user):
    settings = {"SANDBOX_TOOLSET": "delegating", "SANDBOX_MAX_OUTPUT_BYTES": str(LIMIT)}
    with quick_service(user, **settings) as running:
        yield Tools(running)


def code(text, language="python", **more):
    return {"language": language, "code": text, **more}


def test_a_cell_gives_its_output_value_and_files_and_keeps_its_variables(tools):
    assert tools.text("run_code", {"code": "x = 20"}) == "(no output)"
    cell = "import sys; print('a', end=''); print('b', file=sys.stderr); open('f', 'w'); x + 1"
    assert tools.text("run_code", code(cell)) == "a\n21\n[stderr]\nb\n[files created or changed: f]"
