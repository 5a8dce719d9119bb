"""The files of a Python checkpoint: written only when they change, and whole whatever happens."""

import pytest
from state_driver import Session, python_command

ARRAYS = "import numpy; a = numpy.arange(100_000); b = a.astype('M8[s]'); same = a"


@pytest.fixture
def session(tmp_path):
    with Session(tmp_path, python_command()) as started:
        yield started


def test_only_the_files_whose_bytes_changed_are_touched(session):
    kernel = session.save(ARRAYS, "def f(): return a")
    before = session.stamps()
    assert len(before) == 3
    kernel.run("print(f())")
    assert kernel.checkpoint() == {}
    assert session.stamps() == before

    kernel = session.resume()
    assert session.stamps() == before
    assert kernel.run("a[50_000] = -1; int(same[50_000]), str(b[1])") == (
        "(-1, '1970-01-01T00:00:01')"
    )
    assert kernel.checkpoint() == {}
    after = session.stamps()
    assert (len(after), len(set(after.items()) & set(before.items()))) == (3, 1)


def test_a_checkpoint_that_fails_or_is_killed_leaves_the_last_one_whole(session):
    kernel = session.save(ARRAYS, "import os, resource, signal")
    before = session.stamps()
    kernel.run("a += 1; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, -1))")
    assert "File too large" in kernel.checkpoint()["error"]["value"]
    assert session.stamps() == before
    assert kernel.run("int(a[0])") == "1"

    kernel.run("resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))")
    kernel.run("os.rename = lambda *_: os.kill(os.getpid(), signal.SIGKILL)")
    assert kernel.checkpoint() is None
    assert len(session.stamps()) > len(before)

    kernel = session.resume()
    assert (kernel.lost, kernel.run("int(a[0])")) == ([], "0")
    assert kernel.checkpoint() == {}
    assert set(session.stamps()) == set(before)


def test_newer_or_damaged_state_is_refused_and_a_damaged_buffer_costs_only_its_names(session):
    session.save("import numpy; a = numpy.arange(100_000); small = numpy.ones(2)")
    state = session.folder / "state"
    whole = state.read_bytes()
    kernel = session.start()
    state.write_bytes(whole.replace(b"state 1\n", b"state 2\n"))
    assert "format version 2" in kernel.restore()["error"]["value"]
    for damaged in (b"", whole[:40], whole[:-1]):
        state.write_bytes(damaged)
        assert "damaged" in kernel.restore()["error"]["value"]
    state.unlink()  # as after a first checkpoint that was killed
    assert kernel.restore() == {"lost": [], "notices": []}

    next(session.folder.iterdir()).write_bytes(b"short")
    state.write_bytes(whole)
    assert kernel.restore()["lost"] == ["a"]
    assert kernel.run("small += 1; small.tolist()") == "[2.0, 2.0]"


def test_tables_and_figures_come_back_beside_a_generator_and_a_socket(tmp_path):
    with Session(tmp_path, python_command("pandas")) as session:
        session.save("""
import socket, pandas
from matplotlib.figure import Figure
df = pandas.DataFrame({"n": range(50_000), "day": pandas.Timestamp("2020-01-01"), "s": "text"})
gen, conn = (n for n in df.n), socket.socket()
groups, axes = df.groupby("s"), Figure().subplots()
""")
        kernel = session.resume()
        assert kernel.lost == ["gen", "conn"]
        kernel.run("df.loc[0, 'n'] = 5; axes.plot([1])")
        assert kernel.run("int(df.n[0]), df.day[1].year, len(groups)") == "(5, 2020, 1)"
