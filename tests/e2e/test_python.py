"""Python cells."""

import json

import pytest

from running import pictures, value_of

PLOT = "import matplotlib.pyplot as plt\nfigure, axes = plt.subplots()\naxes.plot([1, 2])\n"


@pytest.mark.parametrize(
    "code, value",
    [
        ("x = 1\nx + 2", "3"),
        ("x = 1", None),
        ("None", None),
        ("", None),
        ("1;", None),
        ("('é');  # quiet", None),
        ("1  # not quiet;", "1"),
        ("    x = 1\n    x", "1"),
        ("'''\n>>> a\n'''", r"'\n>>> a\n'"),
        ("import asyncio\nawait asyncio.sleep(0, 5)", "5"),
        ("import asyncio\nasync def f(): return 5\nasyncio.run(f())", "5"),
        ("n = 2\nlines = !seq {n}\nlines", "['1', '2']"),
        ("!exit 3\n_exit_code", "3"),
        ("%cd /tmp\n%pwd", "'/tmp'"),
        ("%%time\n1 + 1", "2"),
        ("%matplotlib inline\n1", "1"),
    ],
)
def test_the_last_expression_is_the_main_result(service, code, value):
    assert value_of(service.run(code)) == value


def test_display_gives_results_in_order_and_a_table_comes_as_html(service):
    code = "import pandas as pd\ndisplay('first')\npd.DataFrame({'price': [1.5]})"
    first, table = service.run(code)["results"]
    assert first == {"text": "'first'", "is_main_result": False}
    assert "<td>1.5</td>" in table["html"] and table["text"].split() == ["price", "0", "1.5"]


def test_a_json_result_is_json_even_with_nan(service):
    (result,) = service.run("from IPython.display import JSON\nJSON([float('nan'), 1])")["results"]
    assert json.loads(result["json"]) == [None, 1]


@pytest.mark.parametrize(
    "ending, count",
    [
        ("", 1),
        ("plt.show()", 1),
        ("figure", 1),
        ("figure.show(); figure.savefig('a.png')", 1),
        ("plt.show(); plt.plot([3])", 2),
        ("display(figure); axes.set_title('changed')", 2),
        ("plt.figure()\nNone", 1),
        ("plt.close()", 0),
        ("import matplotlib; matplotlib.use('Agg'); plt.plot([1]); plt.show()", 1),
        ("1 / 0", 1),
    ],
)
def test_each_figure_comes_once_as_png(service, ending, count):
    found = pictures(service.run(PLOT + ending))
    assert len(found) == len(set(found)) == count


def test_twenty_short_plotting_cells_each_give_one_figure_and_one_ending(service):
    code = "import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1))\nplt.plot([0, {}]);"
    for number in range(20):
        with service.events(code.format(number)) as stream:
            events = [event for event in stream if event["type"] not in ("queued", "keepalive")]
        assert [event["type"] for event in events] == ["result", "done"]
        assert "png" in events[0] and events[1]["status"] == "ok"


def test_a_traceback_has_only_the_users_lines(service):
    code = "import json\nprint('before')\ndef load():\n    return json.loads('{')\nload()"
    reply = service.run(code)
    assert (reply["status"], reply["stdout"], reply["stderr"]) == ("error", "before\n", "")
    assert reply["error"]["name"] == "JSONDecodeError"
    traceback = reply["error"]["traceback"]
    assert [line.strip() for line in traceback.splitlines() if "File " in line] == [
        'File "<cell 1>", line 5, in <module>',
        'File "<cell 1>", line 4, in load',
    ]
    assert "return json.loads('{')" in traceback and "\x1b" not in traceback


def test_a_cell_with_a_syntax_error_does_nothing(service):
    reply = service.run("print('ran')\nx = = 1")
    assert (reply["error"]["name"], reply["stdout"]) == ("SyntaxError", "")
    assert "line 2" in reply["error"]["traceback"]


@pytest.mark.parametrize(
    "code", ["%%time\n1 / 0", "%time 1 / 0", "%%capture\n1 / 0", "%run bad.py"]
)
def test_an_error_inside_a_magic_fails_the_cell(service, code):
    reply = service.run(code, put=[{"path": "bad.py", "text": "1 / 0"}])
    assert (reply["status"], reply["error"]["name"]) == ("error", "ZeroDivisionError")


def test_a_value_that_cannot_be_shown_as_html_is_still_shown_as_text(service):
    code = "class A:\n    __repr__ = lambda _: 'a'\n    _repr_html_ = lambda _: 1 / 0\nA()"
    reply = service.run(code)
    assert value_of(reply) == "a" and "ZeroDivisionError" in reply["stderr"]


def test_input_meets_the_end_of_the_file_and_the_next_call_works(service):
    assert service.run("input('name? ')")["error"]["name"] == "EOFError"
    assert value_of(service.run("1")) == "1"


def test_the_output_of_subprocesses_and_c_code_comes_in_order(service):
    code = """
import ctypes, os, subprocess
print("python")
subprocess.run(["echo", "child"])
ctypes.CDLL(None).printf(b"c\\n")
!echo bang
os.write(2, b"raw")
"""
    reply = service.run(code)
    assert (reply["stdout"], reply["stderr"]) == ("python\nchild\nc\nbang\n", "raw")


def test_multiprocessing_runs_a_function_of_the_cell(service):
    code = """
import concurrent.futures, multiprocessing
def square(x): return x * x
with multiprocessing.Pool(2) as pool, concurrent.futures.ProcessPoolExecutor(1) as executor:
    answer = pool.map(square, [2, 3]), executor.submit(square, 4).result()
answer
"""
    assert value_of(service.run(code)) == "([4, 9], 16)"


def test_a_forked_child_does_not_answer_for_the_cell(service):
    code = "import os\npid = os.fork()\nif pid: os.waitpid(pid, 0)\n'parent' if pid else 'child'"
    reply = service.run(code)
    assert (value_of(reply), reply["stdout"]) == ("'parent'", "'child'\n")


def test_linear_algebra_works_after_the_fork(service):
    code = "import numpy as np\nint((np.ones((300, 300)) @ np.ones((300, 300))).sum())"
    assert value_of(service.run(code)) == "27000000"


def test_every_sandbox_has_its_own_randomness(service):
    code = """
import multiprocessing, random, tempfile, uuid
import numpy, pandas
print(random.random(), numpy.random.rand(), numpy.random.default_rng().random(), tempfile.mktemp(),
      uuid.uuid4(), multiprocessing.current_process().authkey.hex(),
      pandas.Series(range(10**4)).sample(4).to_json())
"""
    for values in zip(*(service.output(code).split() for _ in range(3)), strict=True):
        assert len(set(values)) == 3, values


def test_nothing_of_one_call_is_there_in_the_next(service):
    first = service.run("import json; json.mark = x = 1; open('a', 'w'); open('/tmp/a', 'w')")
    second = service.run("""
import json, os
'x' in dir(), hasattr(json, 'mark'), os.path.exists('a'), os.path.exists('/tmp/a')
""")
    assert value_of(second) == "(False, False, False, False)"
    assert first["sandbox_id"] != second["sandbox_id"]


def test_a_crash_names_its_signal_and_keeps_the_output(service):
    reply = service.run("import os\nprint('a')\nos.abort()")
    assert (reply["status"], reply["stdout"]) == ("killed", "a\n")
    assert "SIGABRT" in reply["error"]["value"]


def test_variables_that_python_reads_at_its_start_are_heeded(service):
    code = "import mine, time\nmine.x, time.strftime('%H %Z', time.localtime(0))"
    put = [{"path": "lib/mine.py", "text": "x = 1"}]
    reply = service.run(code, env={"PYTHONPATH": "lib", "TZ": "JST-9"}, put=put)
    assert value_of(reply) == "(1, '09 JST')"
