"""clients/python, against the real service."""

import asyncio
import inspect
import io
import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import aclosing, closing

import berth_client
import berth_client as berth
import pytest

from harness import KEY, ROOT, wait_for
from running import quick_service

FOREVER = "echo up; sleep 600"


@pytest.fixture(scope="module")
def service(user):
    limits = {"SANDBOX_MAX_CONCURRENT_PER_MEMBER": 1, "SANDBOX_ACQUIRE_WAIT_SECONDS": 1}
    with quick_service(user, **limits, SANDBOX_WORKSPACE_MAX_BYTES="4M") as running:
        yield running


@pytest.fixture(scope="module")
def shared_client(service):
    with berth.Client(service.url, KEY) as client:
        yield client


@pytest.fixture
def client(shared_client):
    return shared_client.as_member(f"Zoë {uuid.uuid4()}")


@pytest.fixture
def session(client):
    return client.session("a b?#%é")


def test_a_run_has_its_output_files_and_error(client):
    [template] = [each["name"] for each in client.templates() if each["default"]]
    code = "cat a b >c; echo $A; exit 3"
    put = {"a": "é", "b": b"\xff"}
    run = client.run(code, "bash", env={"A": "hi"}, put=put, get=["c"], template=template)
    assert (run.status, run.exit_code, run.stdout) == ("error", 3, "hi\n")
    assert run.downloads == {"c": b"\xc3\xa9\xff"} and run.error.name
    with pytest.raises(berth.BerthError, match="no-such-template"):
        client.session("s", template="no-such-template").run("true", "bash")


def test_a_stream_yields_events_and_ends_with_the_run(client):
    *events, run = client.stream(r"printf 'a\342\200\250b\302\205'", "bash")
    text = "".join(event.text for event in events if isinstance(event, berth.Output))
    assert (text, run.status) == ("a\u2028b\x85", "ok")


def test_a_turn_commits_at_its_end_and_an_exception_fails_it(session):
    with pytest.raises(KeyError), session.turn() as turn:
        turn.write("dropped", "x")
        raise KeyError
    assert (session.info().state, session.info().turn_open) == ("empty", False)
    with session.turn() as turn:
        assert not turn.write("kept", "x").committed
        assert turn.run("ls", "bash").stdout == "kept\n"
        with pytest.raises(berth.Conflict):
            session.run("true", "bash")
    assert turn.commit.committed and session.read("kept") == b"x"


def test_a_turn_that_cannot_be_stored_says_so(session):
    failure = pytest.raises(berth.CommitFailed, match="SANDBOX_WORKSPACE_MAX_BYTES")
    with failure, session.turn() as turn:
        turn.write("large", os.urandom(5 << 20))
    session.delete()


def test_files_stream_both_ways(session):
    data = os.urandom(300_000)
    session.write("d/a b?.bin", io.BytesIO(data), mode=0o755)
    session.write("d/e.json", iter([b"{", b"}"]))
    pieces = list(session.download("./d/a b?.bin"))
    assert len(pieces) > 1 and b"".join(pieces) == data and session.read("d/e.json") == b"{}"
    assert session.remove("d/e.json").committed
    [entry] = session.ls("d").entries
    assert (entry.name, entry.size, entry.mode) == ("a b?.bin", len(data), 0o755)
    for mistake, path in [(session.read, "d"), (session.ls, "d/a b?.bin"), (session.read, "/d")]:
        with pytest.raises(berth.InvalidRequest):
            mistake(path)
    # In a URL this would name the session itself.
    with pytest.raises(berth.InvalidRequest):
        session.remove("..")


def test_sessions_fork_suspend_and_belong_to_their_member(client, session):
    session.write("f", "1")
    copy = session.fork("copy")
    session.suspend(keep_memory=False)
    assert session.info().state == "stored"
    session.delete()
    assert [each.name for each in client.sessions()] == ["copy"] and copy.read("f") == b"1"
    with pytest.raises(berth.NotFound) as caught:
        client.as_member("other").session("copy").info()
    assert (caught.value.status, caught.value.code) == (404, "not_found")


def test_tools_are_listed_and_called(session):
    assert "run_code" in [tool["name"] for tool in session.tools()]
    result = session.call_tool("run_code", {"language": "bash", "code": "echo $((6 * 7))"})
    assert "42" in result.text and not result.is_error


def test_a_refusal_says_when_to_retry_and_an_interrupt_ends_a_cell(service, client, session):
    with closing(session.stream(FOREVER, "bash")) as events:
        next(event for event in events if isinstance(event, berth.Output))
        for call in (client.run, lambda *cell: list(client.stream(*cell))):
            with pytest.raises(berth.Busy) as caught:
                call("true", "bash")
            assert caught.value.retry_after == 1
            wait_for(lambda: caught.value.request_id in service.log)
        assert session.interrupt() == 1
        assert list(events)[-1].status != "ok"


def test_a_failure_in_mid_stream_is_raised_as_its_own_kind(session):
    with closing(session.stream(FOREVER, "bash")) as events:
        next(event for event in events if isinstance(event, berth.Output))
        session.delete()
        with pytest.raises(berth.Gone) as gone:
            list(events)
    assert gone.value.status == 410 and gone.value.code and gone.value.request_id


@pytest.mark.parametrize("name", ["", None])
def test_a_session_with_no_name_is_refused_and_not_run_as_a_single_call(client, name):
    with pytest.raises(berth.InvalidRequest, match="session's name"):
        client.session(name)


@pytest.mark.parametrize("member", ["", None, " ada", "ada ", "a\nb"])
def test_a_member_that_no_header_can_carry_never_gets_the_accounts_sessions(client, member):
    with pytest.raises(berth.InvalidRequest, match="member"):
        client.as_member(member).sessions()
    with pytest.raises(berth.InvalidRequest, match="member"):
        berth.AsyncClient(key=KEY, member=member or "")


def test_a_call_that_was_cut_off_is_told_from_one_that_was_never_sent(service):
    with berth.Client(service.url, KEY, timeout=0.2) as hasty, pytest.raises(berth.OutcomeUnknown):
        hasty.run(FOREVER, "bash")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with berth.Client(url, KEY) as nowhere, pytest.raises(berth.Unreachable):
            nowhere.sessions()


def test_the_async_client_does_the_same_and_a_cancelled_task_ends_its_turn(service):
    async def pieces():
        yield b"a"
        yield b"b"

    async def work(session, started):
        async with session.turn() as turn, aclosing(turn.stream(FOREVER, "bash")) as events:
            async for event in events:
                if isinstance(event, berth.Output):
                    started.set()

    async def main():
        async with berth.AsyncClient(service.url, KEY, member="async") as client:
            session = client.session("s")
            async with session.turn() as turn:
                await turn.write("f", pieces())
                assert (await turn.run("cat f", "bash")).stdout == "ab"
            assert turn.commit.committed and await session.read("f") == b"ab"
            with pytest.raises(berth.NotFound):
                await session.read("missing")

            started = asyncio.Event()
            task = asyncio.create_task(work(session, started))
            await asyncio.wait_for(started.wait(), 60)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert not (await session.info()).turn_open

    asyncio.run(main())


def test_pip_installs_it_from_a_copy_of_its_folder(service, tmp_path):
    source = shutil.copytree(ROOT / "clients/python", tmp_path / "source")
    venv = tmp_path / "venv"
    python = venv / "bin/python"
    make = [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv]
    subprocess.run(make, check=True)
    install = [python, "-m", "pip", "install", "--no-index", "--no-build-isolation", source]
    subprocess.run(install, check=True)
    shutil.rmtree(source)
    code = "import berth_client as b; print(b.Client().run('echo hi', 'bash').stdout, end='')"
    env = {"SANDBOX_URL": service.url, "SANDBOX_API_KEY": KEY}
    assert subprocess.check_output([python, "-c", code], env=env, cwd=tmp_path) == b"hi\n"
    assert list(venv.glob("lib/*/site-packages/berth_client/py.typed"))


@pytest.mark.parametrize("name", ["Client", "Session", "Turn"])
def test_the_two_clients_have_the_same_methods(name):
    def signatures(kind):
        methods = inspect.getmembers(getattr(berth_client, kind), inspect.isfunction)
        return {
            name: (list(inspect.signature(method).parameters), method.__doc__)
            for name, method in methods
            if name == "__init__" or not name.startswith("_")
        }

    assert "run" in signatures(name) and signatures(name) == signatures(f"Async{name}")
