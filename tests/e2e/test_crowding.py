"""Clients who hold on to what they have must leave room for others."""

import json
import resource
import select
import socket
from contextlib import ExitStack, closing, suppress

import pytest

import streams
from certificates import SecureService
from conversations import ONE_WORKER, Session
from harness import KEY, require, wait_for
from jails import MIB, Process
from ports import connect, read_until, start_server
from rentals import Rental
from running import next_of, quick_service

WAIT = "echo up; exec sleep 600"


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def native_streams(service, stack):
    """Yields how many of each kind to open, and how."""
    session, capped = Session(service), Session(service, member="capped")
    session.output("head -c 16M /dev/zero >big")
    turn = session.begin(open=True)["turn"]
    yield 102, lambda: streams.run(capped, WAIT)  # Two run, and the others are in the queue.
    yield 10, lambda: streams.run(session, WAIT, session=session.name, turn=turn)
    yield 10, lambda: streams.tool(session, WAIT, turn)
    yield 10, lambda: streams.mcp(session, WAIT, turn)
    yield 5, lambda: streams.terminal(session, turn)
    yield 30, lambda: streams.upload(session, "up", MIB, turn)
    yield 2, lambda: streams.download(session, "big", turn)


def e2b_streams(service, stack):
    rental = start_server(stack.enter_context(Rental(service)))
    rental.output("head -c 16M /dev/zero >big; mkdir still")
    read_until(stack.enter_context(streams.command(rental, WAIT, tag="idle")), b"start")
    yield 3, lambda: streams.command(rental, WAIT)
    yield 120, lambda: streams.listener(rental, "idle")
    yield 20, lambda: streams.input_stream(rental)
    yield 2, lambda: streams.watcher(rental, "still")
    yield 1, lambda: streams.cell(rental, "echo up; sleep 600")
    yield 20, lambda: streams.e2b_upload(rental, "up", MIB)
    yield 1, lambda: streams.e2b_download(rental, "big")
    yield 21, lambda: streams.port(rental, "/events")
    yield 20, lambda: streams.websocket(rental, "/socket")


def has_ended(client):
    """Whether the service has closed it or finished its reply. What it sent is left unread."""
    poll = select.poll()
    poll.register(client, select.POLLRDHUP)
    client.setblocking(False)
    with suppress(BlockingIOError):
        if client.recv(MIB, socket.MSG_PEEK).endswith(b"\r\n0\r\n\r\n"):
            return True
    return bool(poll.poll(0))


def test_a_thousand_idle_streams_and_silent_connections_do_not_starve_a_new_request(user, stack):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    require(most >= 4096, "needs 4,096 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    service = stack.enter_context(quick_service(user))
    process = Process.of(service.process.pid)

    with ExitStack() as crowd:
        idle = []
        for kinds in [native_streams] + [e2b_streams] * 4:
            for count, begin in kinds(service, crowd):
                batch = [crowd.enter_context(begin()) for _ in range(count)]
                for client in batch:
                    head = read_until(client, b"\r\n\r\n")
                    assert head.split()[1] in (b"100", b"101", b"200"), head + client.recv(999)
                idle += batch
        assert len(idle) >= 1000
        silent = [crowd.enter_context(streams.dial(service)) for _ in range(300)]
        for client in silent[::2]:
            client.sendall(b"POST /v1/run HTTP/1.1\r\nHost: loc")

        newcomer = Session(service, member="newcomer")
        assert service.output("echo served", "bash") == "served\n"
        assert newcomer.run("echo kept >file")["committed"] and newcomer.read("file") == b"kept\n"
        with Rental(service) as rental:
            assert rental.output("echo served") == "served\n"
        assert [i for i, client in enumerate(idle + silent) if has_ended(client)] == []
        assert int(process.status["Threads"][0]) > 1300

    wait_for(lambda: int(process.status["Threads"][0]) < 50, "their threads to end")
    wait_for(lambda: service.pool()["queued"] == 0, "the last of them to leave the queue")


def status_of(client):
    return int(read_until(client, b"\r\n\r\n").split()[1])


def test_members_who_flood_the_queue_leave_room_in_it_for_others(user, stack):
    settings = {**ONE_WORKER, "SANDBOX_ACQUIRE_QUEUE_MAX": 24, "SANDBOX_ACQUIRE_WAIT_SECONDS": 600}
    service = stack.enter_context(quick_service(user, **settings))
    read_until(stack.enter_context(streams.run(Session(service), WAIT)), b"up")

    def places_for(member):
        session = Session(service, member=member)
        statuses = [status_of(stack.enter_context(streams.run(session, WAIT))) for _ in range(25)]
        assert set(statuses) == {200, 429}
        return statuses.count(200)

    assert [places_for(member) for member in ("a", "b", None)] == [21, 2, 1]


def says_nothing(service):
    return streams.dial(service)


def drips_a_head(service):
    client = connect(service)
    client.sendall(b"POST /v1/run HTTP/1.1\r\nHost: loc")
    return client


def drips_a_body(service):
    client = connect(service)
    client.sendall(streams.compose("GET /healthz", {"Content-Length": 999}, b"x"))
    return client


def stays_after_a_probe(service):
    client = connect(service)
    client.sendall(streams.compose("GET /healthz", {}))
    assert status_of(client) == 200
    return client


@pytest.mark.parametrize("kind", [quick_service, SecureService])
def test_connections_without_a_key_make_way_when_there_are_too_many(user, stack, kind):
    service = stack.enter_context(kind(user, SANDBOX_MAX_CONNECTIONS=8))
    running = stack.enter_context(service.events(WAIT, "bash"))
    next_of(running, "stdout")
    kept = stack.enter_context(closing(service.send("GET", "/v1/pool")))
    kept.getresponse().read()

    for stranger in (says_nothing, drips_a_head, drips_a_body, stays_after_a_probe):
        for _ in range(5):  # in all, more than the listeners take beyond the limit
            for _ in range(20):
                stack.enter_context(stranger(service))
            assert service.pool()["leased"] == 1, stranger.__name__

    kept.request("GET", "/healthz")
    assert kept.getresponse().status == 200


@pytest.mark.parametrize("kind", [quick_service, SecureService])
def test_idle_connections_with_a_key_make_way_but_not_for_a_flood(user, stack, kind):
    seats = 32
    service = stack.enter_context(kind(user, SANDBOX_MAX_CONNECTIONS=seats))
    running = stack.enter_context(service.events(WAIT, "bash"))
    next_of(running, "stdout")

    def is_open(connection):
        try:
            connection.request("GET", "/v1/pool", headers={"Authorization": f"Bearer {KEY}"})
            return json.loads(connection.getresponse().read())["leased"] == 1
        except OSError:
            return False

    kept = []
    for _ in range(3 * seats):
        kept.append(stack.enter_context(closing(service.send("GET", "/v1/pool"))))
        assert json.loads(kept[-1].getresponse().read())["leased"] == 1
    together = [stack.enter_context(drips_a_head(service)) for _ in range(seats // 8)]
    for client in together:
        client.sendall(f"alhost\r\nAuthorization: Bearer {KEY}\r\n\r\n".encode())
    assert [status_of(client) for client in together] == [400] * len(together)  # for no body
    for _ in range(seats):
        stack.enter_context(drips_a_head(service))
    assert service.pool()["leased"] == 1

    assert not any(map(is_open, kept[:seats]))
    # The others are the stream's, those that came together, the strangers' share, and at most one
    # for the last request.
    assert sum(map(is_open, kept[seats:])) >= seats - 1 - 2 * (seats // 8) - 1
