"""Variables across cells, time limits and stores, through the real jail."""

import pytest

from conversations import Session, told
from running import next_of, quick_service


@pytest.fixture
def session(service):
    """It is deleted afterwards, so that the shared service is left as it was found."""
    session = Session(service)
    yield session
    session.request("DELETE")


def test_python_keeps_its_state_across_a_store(session):
    code = """
import os, json as j
os.mkdir("sub"); os.chdir("sub")
rate, one = 2, [1]
same = one
def scaled(x): return x * rate
class Point:
    def __init__(self, x): self.x = x
point = Point(3)
"""
    session.value(code)
    session.store()
    check = (
        "rate = 5\nscaled(point.x), same is one, isinstance(point, Point), j.dumps(1), os.getcwd()"
    )
    assert session.value(check) == "(15, True, True, '1', '/home/user/sub')"


def test_what_cannot_be_kept_is_named_and_costs_nothing_else(session):
    code = """
import pandas, socket
frame = pandas.DataFrame({"a": [1, 2, 3]})
numbers, connection = (n for n in range(3)), socket.socket()
"""
    session.value(code)
    assert session.value("next(numbers)") == "0"
    session.store()
    reply = session.run("print(frame.a.sum())", "python")
    assert (reply["stdout"], sorted(reply["lost"])) == ("6\n", ["connection", "numbers"])


def test_a_file_held_open_for_writing_is_not_truncated(session):
    session.value("log = open('log', 'w'); log.write('kept'); log.flush()")
    session.store()
    assert session.value("open('log').read()") == "'kept'"


def test_a_python_cell_that_times_out_keeps_the_variables(session):
    session.value("x = 1")
    assert session.run("while True: pass", "python", timeout_seconds=0.3)["status"] == "timeout"
    assert session.value("x") == "1"


def test_node_keeps_its_state_across_a_store(session):
    code = """
const a = 1, seen = new Map([["k", [1n]]]);
function twice(x) { return 2 * x * a }
class Point { constructor(x) { this.x = x } }
"""
    session.value(code, "javascript")
    session.value("const a = 2", "javascript")
    assert session.value("a", "javascript") == "2"
    session.store()
    check = "console.log(twice(new Point(3).x), seen.get('k')[0])"
    assert session.output(check, "javascript") == "12 1n\n"


@pytest.mark.parametrize(
    "stuck", ["for (;;);", "require('child_process').execSync('trap \"\" INT; sleep 600')"]
)
def test_a_stuck_node_cell_says_truthfully_whether_variables_survived(session, stuck):
    session.value("let x = 1", "javascript")
    turn = session.begin()["turn"]
    session.value("x = 2", "javascript", turn=turn)
    reply = session.run(stuck, "javascript", timeout_seconds=0.3, turn=turn)
    assert reply["status"] == "timeout"
    assert told(reply, "variables are kept") != told(reply, "did not survive")
    assert session.value("x", "javascript", turn=turn) == (
        "2" if told(reply, "variables are kept") else "1"
    )


def test_a_listener_after_a_resume_gets_output(session):
    turn = session.begin()["turn"]
    with session.busy(turn=turn) as events:
        session.ok("POST", "/suspend", {"force": True, "keep_memory": False})
        assert next_of(events, "done")["error"]["name"] == "Interrupted"
    with session.service.events("print('again')", session=session.name) as events:
        assert next_of(events, "stdout")["text"].startswith("again")
        assert next_of(events, "done")["committed"]


def test_variables_outlive_a_killed_service(account):
    with quick_service(account) as first:
        Session(first, "demo").value("x = [1, 2]")
        first.kill()
    with quick_service(account, state=first.state) as second:
        assert Session(second, "demo").value("x") == "[1, 2]"


def test_a_checkpoint_that_hangs_is_cut_off_and_the_files_are_committed(user):
    code = """
import signal, time
class Stuck:
    def __reduce__(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        time.sleep(600)
stuck = Stuck()
open("a", "w").close()
"""
    with quick_service(user, SANDBOX_CHECKPOINT_TIMEOUT_SECONDS=3) as service:
        session = Session(service)
        session.value("x = 1")
        reply = session.run(code, "python")
        assert reply["committed"] and told(reply, "SANDBOX_CHECKPOINT_TIMEOUT_SECONDS")
        assert session.read("a") == b"" and session.value("x") == "1"
