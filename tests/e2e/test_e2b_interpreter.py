"""E2B's code interpreter: cells, contexts, rich results, and what a snapshot keeps of them."""

import json
from contextlib import closing, contextmanager

import pytest

from harness import Service, wait_for
from rentals import INTERPRETER, Rental

SETTINGS = {"SANDBOX_ZYGOTE": "false", "SANDBOX_PYTHON_PRELOAD": ""}
SET = {"python": "x = 41", "javascript": "let x = 41", "typescript": "let x: number = 41"}
SET["bash"] = "x=41"
SHOW = {"python": "print(x)", "javascript": "console.log(x)", "bash": "echo $x"}
SHOW["typescript"] = SHOW["javascript"]
ENDLESS = {
    "python": "print('go')\nwhile True: pass",
    "javascript": "console.log('go'); for (;;);",
    "bash": "spin() { while :; do :; done; }; { echo go >&2; spin; } >/dev/null",
}


@pytest.fixture(scope="module")
def service(root):
    with Service(root, SANDBOX_WORKSPACE_MAX_BYTES="8M", **SETTINGS) as running:
        yield running


@pytest.fixture(scope="module")
def shared(service):
    with Rental(service, timeout=3600, envVars={"GIVEN": "by the sandbox"}) as rental:
        yield rental


@pytest.fixture
def rental(service):
    with Rental(service) as fresh:
        yield fresh


def of_type(lines, kind):
    return [line for line in lines if line["type"] == kind]


def text_of(lines, kind):
    return "".join(line["text"] for line in of_type(lines, kind))


def output(rental, code, **fields):
    """What a cell prints, which must succeed and leave stderr empty."""
    lines = rental.execute(code, **fields)
    assert not of_type(lines, "error") and not of_type(lines, "stderr"), lines
    return text_of(lines, "stdout")


def error_of(rental, code, **fields):
    (error,) = of_type(rental.execute(code, **fields), "error")
    return error


def result_of(rental, code):
    lines = rental.execute(code)
    assert not of_type(lines, "error") and not of_type(lines, "stderr"), lines
    (result,) = of_type(lines, "result")
    return result


def count_of(rental, **fields):
    return rental.execute("", **fields)[0]["execution_count"]


def call(rental, method, path, body=None, headers=None):
    return rental.request(method, path, body, headers, port=INTERPRETER)


def create(rental, **fields):
    response = call(rental, "POST", "/contexts", fields)
    assert response.status == 200, response.body
    return response.json["id"]


@contextmanager
def streaming(rental, code, **fields):
    """The lines as they come. Leaving the `with` disconnects."""
    body = {"code": code, **fields}
    with (
        closing(rental.send("POST", "/execute", body, port=INTERPRETER)) as connection,
        connection.getresponse() as response,
    ):
        assert response.status == 200
        yield map(json.loads, response)


def await_output(lines):
    return next(line["text"] for line in lines if "text" in line)


def fork(rental):
    response = rental.control("POST", "fork", {})
    assert response.status == 201, response.body
    return Rental(rental.service, response.json[0]["sandbox"])


def test_a_reply_is_ascii_lines_in_the_order_of_events(rental):
    code = "import sys; print('é😀'); print('warned', file=sys.stderr); 'text'"
    body = call(rental, "POST", "/execute", {"code": code}).body
    assert body.isascii()
    lines = [json.loads(line) for line in body.splitlines()]
    assert lines[0] == {"type": "number_of_executions", "execution_count": 1}
    assert (text_of(lines, "stdout"), text_of(lines, "stderr")) == ("é😀\n", "warned\n")
    assert all(line["timestamp"] > 10**18 for line in of_type(lines, "stdout"))
    assert lines[-2:] == [
        {"type": "result", "text": "text", "is_main_result": True},
        {"type": "end_of_execution"},
    ]


def test_an_exception_is_an_error_line(shared):
    error = error_of(shared, "1 / 0")
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error["traceback"]


def test_an_unfinished_line_and_keepalives_arrive_while_the_cell_runs(shared):
    with streaming(shared, "printf 50%%; sleep 600", language="bash") as lines:
        assert await_output(lines) == "50%"
        assert next(lines) == {"type": "keepalive"}


@pytest.mark.parametrize("path", ["/execute", "/contexts", "/health"])
def test_the_port_wants_a_token_and_the_traffic_token_runs_no_code(shared, path):
    def status(access, traffic):
        headers = {"X-Access-Token": access, "E2B-Traffic-Access-Token": traffic}
        method, body = ("POST", {"code": ""}) if path == "/execute" else ("GET", None)
        return call(shared, method, path, body, headers).status

    access, traffic = shared.access["envdAccessToken"], shared.access["trafficAccessToken"]
    assert (status(access, ""), status("", traffic)) == (200, 401 if path == "/execute" else 200)
    assert (status("", ""), status(traffic, access)) == (401, 401)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/execute", {}, 400, '"code" is missing'),
        ("/execute", {"code": "", "language": "R"}, 404, '"R" is not served'),
        ("/execute", {"code": "", "context_id": "nope"}, 404, "context nope was not found"),
        ("/execute", {"code": "", "context_id": "a", "language": "js"}, 400, "not both"),
        ("/execute", {"code": "", "env_vars": {"A": 1}}, 400, "env_vars"),
        ("/execute", {"code": "\0", "language": "bash"}, 400, "NUL"),
        ("/contexts", {"language": "java"}, 404, '"java" is not served'),
        ("/contexts", {"cwd": "/missing"}, 400, "/missing cannot be entered"),
        ("/contexts", {"cwd": "x" * 5000}, 400, "longer than"),
        ("/contexts/nope/restart", {}, 404, "context nope was not found"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(shared, path, body, status, words):
    response = call(shared, "POST", path, body)
    assert response.status == status and words in response.body.decode()


def test_a_sandbox_that_is_gone_answers_502(rental):
    rental.control("DELETE")
    assert call(rental, "POST", "/execute", {"code": ""}).status == 502


@pytest.mark.parametrize(
    ("language", "show", "change"),
    [
        ("python", "import os; print(os.environ['GIVEN'])", "os.environ['GIVEN'] = 'changed'"),
        ("javascript", "console.log(process.env.GIVEN)", "process.env.GIVEN = 'changed'"),
        ("bash", "printenv GIVEN", "GIVEN=changed"),
    ],
)
def test_code_can_change_the_sandboxs_env_but_env_vars_last_one_run(shared, language, show, change):
    odd = "it's $(not) `run`\n\\"
    assert output(shared, show, language=language, env_vars={"GIVEN": odd}) == f"{odd}\n"
    assert output(shared, show, language=language) == "by the sandbox\n"
    output(shared, change, language=language)
    assert output(shared, show, language=language) == "changed\n"


@pytest.mark.parametrize("language", ENDLESS)
def test_a_disconnect_interrupts_the_cell_and_keeps_its_state(shared, language):
    output(shared, SET[language], language=language)
    for _ in range(2):
        with streaming(shared, ENDLESS[language], language=language) as lines:
            assert await_output(lines) == "go\n"
        assert output(shared, SHOW[language], language=language) == "41\n"


def test_a_cell_that_shrugs_off_one_interrupt_gets_another(shared):
    code = "import time\nx = 1\ntry: print('go'); time.sleep(600)\nexcept: x = 2\ntime.sleep(600)"
    with streaming(shared, code) as lines:
        await_output(lines)
    assert output(shared, "print(x)") == "2\n"


def test_a_cell_is_stopped_at_the_longest_timeout(user):
    limits = {"SANDBOX_CELL_TIMEOUT_SECONDS": "1", "SANDBOX_CELL_TIMEOUT_MAX_SECONDS": "1"}
    with Service(user, **limits, **SETTINGS) as service, Rental(service) as rental:
        error = error_of(rental, "sleep 600", language="bash")
    assert error["name"] == "Timeout" and "SANDBOX_CELL_TIMEOUT_MAX_SECONDS" in error["value"]


def test_a_background_job_is_not_held_up_by_its_output_between_cells(rental):
    job = "until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero; touch printed"
    output(rental, f"({job}) &", language="bash")
    output(rental, "open('go', 'w').close()")
    wait_for(lambda: output(rental, "import os; print(os.path.exists('printed'))") == "True\n")


BASH_STATE = """
cd /tmp; umask 027; shopt -s extglob; set -o pipefail; IFS=:; unset LANG
text=$'two\\nlines'; declare -A map=([a b]=c); list=(1 '2 3'); export OUT=side
greet() { case $1 in +(a)) echo "hello $1";; esac; }; alias hi='greet aa'
passed() { echo passed on; }; export -f passed; exec 200>lock
"""
BASH_REPORT = """
hi; bash -c 'echo $OUT ${LANG-unset}; passed'
echo "$text|${map[a b]}|${list[*]}|$PWD|$(umask)|$#"; false | true; echo $?
"""


def assert_bash_state(rental, **fields):
    expected = "hello aa\nside unset\npassed on\ntwo\nlines|c|1:2 3|/tmp|0027|0\n1\n"
    assert output(rental, BASH_REPORT, **fields) == expected


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("true", None),
        ("exit", None),
        ("break", None),
        ("cat", None),
        ("exit 3", "3"),
        ("return 4", "4"),
        ("set -e; false; echo unreached", "1"),
        ("set -u; echo $missing", "1"),
        ("if", "2"),
        ("missing-command", "127"),
        ("quit() { exit 5; }; quit >/dev/null 2>&1", "5"),
    ],
)
def test_bash_keeps_its_state_however_a_cell_ends(shared, code, status):
    context = create(shared, language="bash")
    output(shared, BASH_STATE, context_id=context)
    lines = shared.execute(code, context_id=context, env_vars={"OUT": "once"})
    assert [error["value"] for error in of_type(lines, "error")] == ([status] if status else [])
    assert not of_type(lines, "stdout") and "berth" not in text_of(lines, "stderr")
    assert_bash_state(shared, context_id=context)
    call(shared, "DELETE", f"/contexts/{context}")


def test_tracing_in_bash_shows_the_cell_and_ends_with_it(shared):
    traced = text_of(shared.execute("set -x; echo one", language="bash"), "stderr")
    assert traced.lstrip("+") == " echo one\n"
    assert output(shared, "cat <<'END'\n$x\nEND", language="bash") == "$x\n"


def test_contexts_are_listed_oldest_first_and_are_apart(rental):
    made = [create(rental, cwd="/tmp"), create(rental, language="JS", cwd="/usr")]
    output(rental, "x = 1")
    output(rental, "true", language="bash")
    listed = call(rental, "GET", "/contexts").json
    assert [(one["language"], one["cwd"]) for one in listed] == [
        ("python", "/home/user"),
        ("javascript", "/home/user"),
        ("python", "/tmp"),
        ("javascript", "/usr"),
        ("bash", "/home/user"),
    ]
    assert [one["id"] for one in listed[2:4]] == made
    assert output(rental, "print(x)", context_id=listed[0]["id"]) == "1\n"
    assert error_of(rental, "x", context_id=made[0])["name"] == "NameError"
    assert output(rental, "import os; print(os.getcwd())", context_id=made[0]) == "/tmp\n"
    assert output(rental, "console.log(process.cwd())", context_id=made[1]) == "/usr\n"


def test_a_restart_ends_a_running_cell_and_forgets_even_what_was_saved(rental):
    context = create(rental, language="bash", cwd="/tmp")
    output(rental, "x=1; cd /", context_id=context)
    with fork(rental), streaming(rental, "echo go; sleep 600", context_id=context) as lines:
        await_output(lines)
        assert call(rental, "POST", f"/contexts/{context}/restart").status == 200
        assert [error["name"] for error in of_type(lines, "error")] == ["ContextRestarted"]
    assert count_of(rental, context_id=context) == 1
    assert output(rental, "echo ${x-gone} $PWD", context_id=context) == "gone /tmp\n"


def test_a_default_context_that_is_deleted_is_made_anew(rental):
    output(rental, "x = 1")
    first = call(rental, "GET", "/contexts").json[0]["id"]
    assert call(rental, "DELETE", f"/contexts/{first}").status == 200
    assert call(rental, "POST", "/execute", {"code": "", "context_id": first}).status == 404
    assert error_of(rental, "x")["name"] == "NameError"


def test_a_sandbox_has_at_most_32_contexts(rental):
    made = [create(rental, language="bash") for _ in range(30)]
    refused = call(rental, "POST", "/contexts", {})
    assert refused.status == 413 and b"32 contexts" in refused.body
    call(rental, "DELETE", f"/contexts/{made[3]}")
    assert output(rental, "echo room", context_id=create(rental, language="bash")) == "room\n"


def test_a_fork_has_every_context_with_its_variables_and_count(rental):
    contexts = {language: create(rental, language=language, cwd="/usr") for language in SET}
    for language, context in contexts.items():
        output(rental, SET[language], context_id=context)
    output(rental, BASH_STATE, language="bash")
    output(rental, "import os; os.environ['MINE'] = 'kept'; steps = (n for n in 'ab')")
    with fork(rental) as copy:
        assert call(copy, "GET", "/contexts").json == call(rental, "GET", "/contexts").json
        for language, context in contexts.items():
            assert output(copy, SHOW[language], context_id=context) == "41\n"
            assert count_of(copy, context_id=context) == 3
        assert_bash_state(copy, language="bash")
        assert output(copy, "echo $E2B_SANDBOX_ID", language="bash") == f"{copy.id}\n"
        assert output(copy, "pwd", context_id=contexts["bash"]) == "/usr\n"

        lines = copy.execute("print(os.environ['MINE'], os.environ['E2B_SANDBOX_ID'])")
        assert text_of(lines, "stdout") == f"kept {copy.id}\n"
        assert "steps was not kept" in text_of(lines, "stderr")


def test_bash_says_so_if_its_folder_did_not_come_back(rental):
    output(rental, "mkdir /tmp/passing; cd /tmp/passing", language="bash")
    with fork(rental) as copy:
        lines = copy.execute("pwd", language="bash")
    assert text_of(lines, "stdout") == "/home/user\n"
    assert "working folder is gone" in text_of(lines, "stderr")


def test_the_next_cell_is_told_of_a_kernel_that_a_snapshot_found_dead(rental):
    pid = output(rental, "x=1; echo $$", language="bash").strip()
    watcher = create(rental, language="bash")
    output(rental, f"kill -9 {pid}; while [ -e /proc/{pid} ]; do :; done", context_id=watcher)
    with fork(rental) as copy:
        for one in (rental, copy):
            assert "did not survive" in text_of(one.execute("", language="bash"), "stderr")
            assert output(one, "echo ${x-gone}", language="bash") == "gone\n"


def test_a_fork_is_refused_while_a_cell_runs_and_the_cell_goes_on(rental):
    code = "echo go; until [ -e stop ]; do sleep 0.05; done; echo ended"
    with streaming(rental, code, language="bash") as lines:
        await_output(lines)
        assert b"a cell is still running" in rental.control("POST", "fork", {}).body
        output(rental, "touch stop", context_id=create(rental, language="bash"))
        assert await_output(lines) == "ended\n"


def pause_and_resume_during(rental, code):
    with streaming(rental, code, language="bash") as lines:
        await_output(lines)
        assert rental.control("POST", "pause", {}).status == 204
    assert rental.control("POST", "connect", {}).status == 201


# As does any command that bash is just starting.
MISSES_THE_SIGNAL = "(trap '' INT; echo go; sleep 600)"


@pytest.mark.parametrize("code", ["echo go; sleep 600", MISSES_THE_SIGNAL], ids=["plain", "missed"])
def test_a_pause_interrupts_a_running_cell_and_keeps_its_state(rental, code):
    pause_and_resume_during(rental, f"x=41; {code}")
    assert output(rental, "echo $x", language="bash") == "41\n"


def test_a_pause_after_a_disconnect_keeps_the_state_of_a_shell_whose_command_goes_on(rental):
    command = "(trap 'touch heard' INT; echo go; while :; do sleep 0.05; done)"
    with streaming(rental, f"x=41; {command}", language="bash") as lines:
        await_output(lines)
    rental.output("until [ -e heard ]; do sleep 0.05; done")
    assert rental.control("POST", "pause", {}).status == 204
    assert rental.control("POST", "connect", {}).status == 201
    assert output(rental, "echo $x", language="bash") == "41\n"


def test_a_shell_that_could_not_write_its_state_down_in_time_says_that_it_lost_it(rental):
    slow = "__berth_describe() { [ $1 = all ] && sleep 600; :; }"
    pause_and_resume_during(rental, f"x=41; {slow}; echo go; while :; do :; done")
    assert "did not survive" in text_of(rental.execute("", language="bash"), "stderr")


@pytest.mark.parametrize(("pause", "connect"), [({"memory": False}, {}), ({}, {"memory": False})])
def test_without_memory_only_files_come_back(rental, pause, connect):
    context = create(rental, language="bash")
    output(rental, "x=1; echo kept >file", language="bash")
    with fork(rental):  # so that there are checkpoints to leave out
        assert rental.control("POST", "pause", pause).status == 204
    assert rental.control("POST", "connect", connect).status == 201
    assert count_of(rental, language="bash") == 1
    assert output(rental, "echo ${x-gone}; cat file", language="bash") == "gone\nkept\n"
    assert context not in [one["id"] for one in call(rental, "GET", "/contexts").json]


def test_variables_outlast_a_pause_without_memory_that_fails(rental):
    output(rental, "x=41; head -c 9M /dev/urandom >large", language="bash")
    assert b"SANDBOX_WORKSPACE_MAX_BYTES" in rental.control("POST", "pause", {"memory": False}).body
    output(rental, "rm large", context_id=create(rental, language="bash"))
    with fork(rental) as copy:
        assert output(copy, "echo $x", language="bash") == "41\n"


def test_a_damaged_list_of_contexts_costs_only_its_bad_entries(rental):
    good = {"id": "a" * 32, "language": "bash", "cwd": "/tmp", "count": 7}
    entries = [good, good, 5, good | {"id": "../../home"}, good | {"id": "b" * 32, "language": "r"}]
    saved = json.dumps({"contexts": entries})
    rental.output(
        f"sudo mkdir -p /var/lib/berth; sudo tee /var/lib/berth/contexts.json <<<'{saved}'"
    )
    assert [one["id"] for one in call(rental, "GET", "/contexts").json] == [good["id"]]
    assert count_of(rental, context_id=good["id"]) == 8


def test_a_table_comes_with_its_data(shared):
    code = """
        import pandas as pd
        pd.DataFrame({"n": [0.1 + 0.2, None], 7: pd.to_datetime(["2024-01-02", None])})
    """
    result = result_of(shared, code)
    assert result["data"] == {"n": [0.1 + 0.2, None], "7": ["2024-01-02T00:00:00", None]}
    assert "<table" in result["html"]
    large = result_of(shared, "pd.DataFrame({'n': range(300_000)})")
    assert "data" not in large and "300000 rows" in large["text"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("{'a': [1, (2, None)], 3: float('nan')}", {"a": [1, [2, None]], "3": None}),
        ("[10**30]", [1e30]),
        ("[object()]", None),
        ("loop = []; loop.append(loop); loop", None),
    ],
)
def test_a_list_or_dict_comes_as_json_if_it_can(shared, code, expected):
    result = result_of(shared, code)
    assert result.get("json") == expected and result["text"]


def test_other_formats_come_by_name_or_as_extra(shared):
    bundle = {"application/javascript": "go()", "application/json": {"a": 1}, "x/y": {"b": 2}}
    assert result_of(shared, f"display({bundle}, raw=True)") == {
        "type": "result",
        "is_main_result": False,
        "javascript": "go()",
        "json": {"a": 1},
        "extra": {"x/y": {"b": 2}},
    }


@pytest.mark.parametrize("ending", ["show()", "save('a.png')"])
def test_a_pillow_image_is_a_result_when_shown_or_saved(shared, ending):
    result = result_of(shared, f"from PIL import Image; Image.new('RGB', (2, 2)).{ending}")
    assert result["png"].startswith("iVBOR")


def test_a_figure_comes_with_its_chart_and_without_if_that_fails(shared):
    draw = "import matplotlib.pyplot as plt; plt.bar(['a'], [3]);"
    chart = result_of(shared, draw)["chart"]
    assert chart["elements"] == [{"label": "a", "group": "Group 0", "value": 3}]
    broken = result_of(shared, f"{draw} plt.gca().has_data = None")
    assert "chart" not in broken and broken["png"].startswith("iVBOR")


def test_the_native_api_has_none_of_these_formats(service):
    (result,) = service.run("[1]")["results"]
    assert result == {"text": "[1]", "is_main_result": True}
