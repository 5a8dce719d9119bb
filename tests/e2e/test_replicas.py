"""Any replica serves any call: each test begins at one replica, and goes on at another."""

import base64
import hashlib
import os
import socket
from contextlib import closing

import pytest

from certificates import SecureService
from conversations import Session, answer, await_no_leases, background, process_named
from harness import QUICK, wait_for
from jails import in_own_mounts
from ports import ask, read_all, read_until, start_server, token, upgrade
from rentals import Rental, control
from replicas import Cluster, Replica
from running import next_of, refusal
from services import Postgres, Valkey
from terminals import Terminal


@pytest.fixture(scope="module")
def cluster(user, shared_server):
    with Cluster(user, shared_server(Valkey), shared_server(Postgres)) as running:
        yield running


@pytest.fixture
def session(cluster):
    return Session(cluster.replicas[0])


@pytest.fixture
def afar(cluster, session):
    """The same session, by the other replica."""
    return Session(cluster.replicas[1], session.name)


@pytest.fixture
def turn(session):
    """It keeps the session at the first replica."""
    yield session.begin(open=True)["turn"]
    session.request("DELETE")


@pytest.fixture(scope="module")
def rental(cluster):
    """Made at the first replica, and reached by the other."""
    with start_server(Rental(cluster.replicas[0], timeout=600)) as made:
        yield Rental(cluster.replicas[1], made.access)


def homes(cluster):
    return cluster.postgres.query("SELECT subject FROM homes")


def test_a_session_goes_back_and_forth_and_its_home_is_released_in_between(cluster, session, afar):
    for expected, caller in enumerate([session, afar, session], 1):
        assert caller.value("n = globals().get('n', 0) + 1; n") == str(expected)
        wait_for(lambda: session.name not in str(homes(cluster)), "the home to be released")
    assert afar.state == "parked"
    afar.ok("DELETE")
    wait_for(lambda: session.service.pool()["parked"] == 0, "the parked worker to be freed")


def test_calls_by_two_replicas_take_their_turns(session, afar):
    code = "n=$(cat n || echo 0); sleep 0.02; echo $((n + 1)) >n"
    calls = [caller.start(code) for caller in [session, afar] * 4]
    assert [answer(call)[1]["committed"] for call in calls] == [True] * 8
    assert afar.read("n") == b"8\n"


def test_a_turn_is_seen_used_and_ended_from_another_replica(session, afar, turn):
    session.output("echo provisional >/tmp/note", turn=turn)
    assert afar.output("cat /tmp/note", turn=turn) == "provisional\n"
    assert "open turn" in refusal(afar.attempt("true"), 409, "conflict")
    listed = afar.service.request("GET", "/v1/sessions").json["sessions"]
    for view in afar.ok("GET"), *(one for one in listed if one["name"] == session.name):
        assert (view["state"], view["turn_open"]) == ("running", True)
    assert afar.end(turn)["committed"]
    assert not session.ok("GET")["turn_open"]


def test_a_tool_a_fork_and_a_suspend_reach_the_turn_from_another_replica(session, afar, turn):
    session.output("echo provisional >f", turn=turn)
    arguments = {"language": "bash", "code": "cat f"}
    assert "provisional" in afar.ok("POST", f"/tools/run_code?turn={turn}", arguments)["text"]
    copy = Session(session.service)
    assert "has none yet" in refusal(
        afar.request("POST", "/fork", {"name": copy.name}), 409, "conflict"
    )
    assert afar.ok("POST", "/suspend", {"turn": turn})["committed"]
    session.output("echo later >f", turn=session.begin()["turn"])
    afar.ok("POST", "/fork", {"name": copy.name})
    assert copy.read("f") == b"provisional\n"
    assert afar.ok("POST", "/suspend", {"force": True, "keep_memory": False})["state"] == "stored"
    assert afar.read("f") == b"later\n"


def test_the_last_of_two_session_fields_routes_the_call(afar, turn):
    body = f'\ufeff {{"session": "x", "code": "1", "turn": "{turn}", "session": "{afar.name}"}}'
    assert afar.service.request("POST", "/v1/run", body.encode()).status == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_files_stream_both_ways(afar, turn, chunked):
    data = os.urandom(3 << 20)
    response = afar.file("PUT", "a b/é", iter([data[:5], data[5:]]) if chunked else data, turn=turn)
    assert response.status == 200, response.body
    assert afar.read("a b/é", turn=turn) == data
    head = afar.file("HEAD", "a b/é", turn=turn)
    assert (head.status, head.headers["Content-Length"]) == (200, str(len(data)))


def test_an_upload_is_refused_before_it_is_sent(afar, turn):
    with afar.raw("PUT", "/files/f", "Content-Length: 100", "Expect: 100-continue") as client:
        assert b" 409 " in read_until(client, b"\r\n")


def test_an_interrupt_and_a_half_close_reach_the_code(session, afar, turn):
    with afar.busy(turn=turn) as events:
        assert afar.ok("POST", "/interrupt") == {"interrupted": 1}
        assert next_of(events, "done")["status"] == "error"
    call = afar.start("touch begun; sleep 600", turn=turn)
    wait_for(lambda: session.file("GET", "begun", turn=turn).status == 200)
    call.sock.shutdown(socket.SHUT_WR)
    assert answer(call)[1]["status"] == "error"


def test_a_disconnect_ends_the_code(session, afar, turn):
    with afar.busy("trap 'touch interrupted' INT", turn=turn):
        pass
    wait_for(lambda: session.file("GET", "interrupted", turn=turn).status == 200)


def test_a_terminal_works_through_another_replica(session, afar, turn):
    with closing(Terminal(afar, f"turn={turn}")) as terminal:
        terminal.do(b"echo typed >f")
        terminal.send(b"exit 3\n")
        assert terminal.done()["exit_code"] == 3
    assert session.read("f", turn=turn) == b"typed\n"


def test_a_command_on_a_replicas_machine_reaches_a_session_at_another(afar, turn):
    result = afar.service.berth("run", "-s", afar.name, "-c", "1")
    assert "open turn" in result.stderr


def test_mcp_streams_and_cancels_across_replicas(cluster, session, afar, turn):
    def post(caller, **message):
        headers = {"Accept": "application/json, text/event-stream", "Mcp-Session-Id": "mine"}
        path = f"/mcp/{session.name}?turn={turn}"
        return closing(caller.service.send("POST", path, {"jsonrpc": "2.0", **message}, headers))

    arguments = {"language": "bash", "code": f"(exec -a {session.name} sleep 600)"}
    params = {"name": "run_code", "arguments": arguments}
    with post(afar, id=1, method="tools/call", params=params) as call:
        sleeper = process_named(cluster.controller, session.name)
        response = call.getresponse()
        assert response.headers["Content-Type"] == "text/event-stream"
        with post(afar, method="notifications/cancelled", params={"requestId": 1}) as cancel:
            assert cancel.getresponse().status == 202
        assert b"data:" not in response.read()
    assert not sleeper.alive


def test_a_delete_at_another_replica_ends_the_turn_and_frees_its_worker(cluster, session, afar):
    turn = session.begin()["turn"]
    session.output(background(session.name), turn=turn)
    process = process_named(cluster.controller, session.name)
    afar.ok("DELETE")
    wait_for(lambda: not process.alive, "the worker to end")
    await_no_leases(afar.service)


def test_a_call_that_has_been_passed_on_too_often_is_refused(afar, turn):
    response = afar.service.request("GET", afar.path, headers={"Berth-Hops": "4"})
    assert "passed on 4 times" in refusal(response, 503, "unavailable")


def test_an_e2b_sandbox_is_listed_and_runs_commands_and_cells(rental):
    listed = control(rental.service, "GET", "/v2/sandboxes").json
    assert {one["sandboxID"]: one["state"] for one in listed}[rental.id] == "running"
    assert rental.state() == "running" and rental.is_running()
    assert (
        rental.service.request("GET", "/health", headers={"E2b-Sandbox-Id": rental.id}).status
        == 204
    )
    assert rental.output("echo hello") == "hello\n"
    assert "42" in [line.get("text") for line in rental.execute("6 * 7")]
    assert rental.call("filesystem.Filesystem/Stat", {"path": "/tmp"}).status == 200


def test_a_signed_url_alone_finds_its_sandbox(rental):
    rental.output("echo signed >f")
    digest = hashlib.sha256(f"f:read::{rental.access['envdAccessToken']}".encode()).digest()
    signature = base64.b64encode(digest).decode().rstrip("=").replace("+", "%2B")
    response = rental.service.request("GET", f"/files?path=f&signature=v1_{signature}", key=None)
    assert (response.status, response.body) == (200, b"signed\n")


def test_a_port_sees_the_request_as_it_was_sent(rental):
    seen = ask(rental, "/a%2Fb?c", token(rental), method="POST", body=b"body").json
    headers = dict(seen["headers"])
    assert seen["line"] == "POST /a%2Fb?c HTTP/1.1"
    assert seen["sha256"] == hashlib.sha256(b"body").hexdigest()
    assert headers["host"] == f"8000-{rental.id}.sandbox.test"
    assert not {"berth-hops", "expect"} & set(headers)


def echo_and_half_close(rental):
    with upgrade(rental, "/socket", b"early") as connection:
        assert b"Sec-WebSocket-Accept: proof" in read_until(connection, b"hello early")
        connection.sendall(b"x" * 50_000)
        socket.socket.shutdown(connection, socket.SHUT_WR)
        assert read_all(connection) == b"x" * 50_000 + b" bye"


def test_a_websocket_is_carried_both_ways(rental):
    echo_and_half_close(rental)


def test_an_e2b_sandbox_is_paused_resumed_and_killed_from_either_replica(cluster):
    here = Rental(cluster.replicas[0])
    there = Rental(cluster.replicas[1], here.access)
    here.output(background(here.id))
    process = process_named(cluster.controller, here.id)
    assert there.control("POST", "pause").status == 204
    wait_for(lambda: here.id not in str(homes(cluster)), "the home to be released")
    assert there.control("POST", "connect", {"timeout": 60}).status == 201
    assert process.alive and here.output("echo on") == "on\n"
    assert here.control("DELETE").status == 204
    wait_for(lambda: not process.alive, "the worker to end")


def test_a_replica_needs_no_cgroup_and_writes_only_to_an_empty_state_folder(user, cluster):
    state = user.folder()
    wrapper = in_own_mounts(
        f"mount --bind {state} {state}; umount -R -l /sys/fs/cgroup; mount -o remount,bind,ro /"
    )
    with Replica(user, state=state, wrapper=wrapper, **cluster.settings) as replica:
        session = Session(replica)
        assert session.run("head -c 1M /dev/urandom >f")["committed"]
        session.store()
    assert len(Session(cluster.replicas[0], session.name).read("f")) == 1 << 20
    assert not list((state / "data").iterdir())


def test_replicas_with_tls_forward_over_it(user, cluster):
    settings = {name: value for name, value in cluster.settings.items() if name not in QUICK}
    with SecureService(user, **settings) as secure, Rental(secure) as made:
        rental = Rental(cluster.replicas[1], start_server(made).access)
        assert rental.output("head -c 300000 /dev/zero") == "\0" * 300_000
        echo_and_half_close(rental)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"SANDBOX_API_KEY": ""}, "SANDBOX_API_KEY must be set to the same"),
        ({"SANDBOX_WORKSPACE_BACKEND": "file"}, "keeps its blobs to itself"),
        ({"SANDBOX_LEASE_BACKEND": "memory"}, "keeps its pool to itself"),
        ({"SANDBOX_CONTROLLER_URL": ""}, "keeps its workers to itself"),
        ({"SANDBOX_REPLICA_URL": "berth.test"}, "must be http://HOST:PORT"),
    ],
)
def test_a_replica_that_is_unsafe_beside_the_others_is_refused(user, cluster, change, reason):
    with pytest.raises(AssertionError, match=reason):
        Replica(user, **cluster.settings | change)
