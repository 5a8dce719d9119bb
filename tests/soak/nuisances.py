"""Clients who are slow or vanish, and neighbours who want more than their share.

None waits for what it began to end. The service has to clear that up by the next rest."""

from contextlib import ExitStack, contextmanager, suppress

import streams
from conversations import Session
from crowd import Part
from jails import MIB
from ports import start_server
from rentals import Rental

BODY_MAX_BYTES = MIB
# Limits that are cheap to reach. The queue and the waits for it are the default ones.
SETTINGS = {
    "SANDBOX_WORKER_MEMORY_BYTES": "256M",
    "SANDBOX_WORKER_PIDS": 64,
    "SANDBOX_WORKER_DISK_BYTES": "32M",
    "SANDBOX_WORKER_CPUS": 0.5,
    "SANDBOX_POOL_MAX_ALLOCATED": 20,
    "SANDBOX_REQUEST_MAX_BYTES": BODY_MAX_BYTES,
    "SANDBOX_SESSION_TIMEOUT_SECONDS": 45,
}
# Some stalls outlast the 60 s for which a connection may be silent.
STALLS = (2, 5, 15, 70)
CHATTER = "head -c 8M /dev/zero | tr '\\0' x; sleep 600"
BIG = "head -c 12M /dev/zero | tr '\\0' x >big"


@contextmanager
def leaving(visit, client):
    """The service may hang up first. Otherwise this does, with a reset or without."""
    visit.count()
    try:
        with suppress(ConnectionError):
            yield client
    finally:
        streams.reset(client) if visit.random.random() < 0.5 else client.close()


@contextmanager
def own_session(visit):
    session = Session(visit, member=visit.member)
    yield session
    visit.crowd.litter.append(session)


@contextmanager
def own_rental(visit):
    """It is left to its time to live."""
    rental = Rental(visit)
    yield rental
    assert rental.control("POST", "timeout", {"timeout": 1}).status == 204


@contextmanager
def some_reply(visit):
    """A request whose reply is long, or never ends."""
    kind = visit.random.randrange(10)
    with own_session(visit) if kind < 5 else own_rental(visit) as place:
        if kind in (4, 5):
            place.output(BIG)
        begin = (
            lambda: streams.run(place, CHATTER),
            lambda: streams.tool(place, CHATTER),
            lambda: streams.mcp(place, CHATTER),
            lambda: streams.terminal(place),
            lambda: streams.download(place, "big"),
            lambda: streams.e2b_download(place, "big"),
            lambda: streams.command(place, CHATTER),
            lambda: streams.cell(place, CHATTER),
            lambda: streams.watcher(place, "/home/user"),
            lambda: streams.port(start_server(place), "/flood"),
        )[kind]
        with leaving(visit, begin()) as client:
            yield client


@contextmanager
def some_upload(visit):
    kind = visit.random.randrange(4)
    with own_session(visit) if kind < 2 else own_rental(visit) as place:
        begin = (
            lambda: streams.native(place, "POST /v1/run", streams.promise(MIB)),
            lambda: streams.upload(place, "up", MIB),
            lambda: streams.e2b_upload(place, "up", MIB),
            lambda: streams.input_stream(place),
        )[kind]
        with leaving(visit, begin()) as client:
            assert b" 100 " in client.recv(100)
            yield client


def drips_headers(visit):
    head = streams.compose("POST /v1/run", {"X-Padding": "x" * 200})
    with ExitStack() as stack:
        clients = [stack.enter_context(leaving(visit, streams.dial(visit))) for _ in range(40)]
        for byte in head[: 2 * visit.random.choice(STALLS)]:
            for client in clients[::2]:  # The others say nothing at all.
                client.send(bytes([byte]))
            if not visit.linger(0.5):
                break


def drips_a_body(visit):
    with some_upload(visit) as client:
        for _ in range(2 * visit.random.choice(STALLS)):
            client.send(b"\0")
            if not visit.linger(0.5):
                break


def stalls_large_bodies(visit):
    """Together they are all that the service will hold at one time."""
    session = Session(visit, member=visit.member)
    with ExitStack() as stack:
        for _ in range(10):
            client = streams.native(session, "POST /v1/run", {"Content-Length": BODY_MAX_BYTES})
            stack.enter_context(leaving(visit, client)).sendall(bytes(BODY_MAX_BYTES - 1))
        visit.linger(3)


def reads_slowly(visit):
    with some_reply(visit) as client:
        client.setblocking(False)
        for _ in range(10 * visit.random.choice(STALLS[:3])):
            with suppress(BlockingIOError):
                client.recv(4096)
            if not visit.linger(0.1):
                break


def never_reads(visit):
    with some_reply(visit):
        visit.linger(visit.random.choice(STALLS))


def vanishes_in_a_stream(visit):
    with some_reply(visit):
        visit.linger(visit.random.choice([0, 0.002, 0.02, 0.3]))


def vanishes_in_an_upload(visit):
    with some_upload(visit) as client:
        client.sendall(bytes(visit.random.randrange(900)) * visit.random.choice([1, 1000]))


def vanishes_in_a_turn(visit):
    with own_session(visit) as session:
        turn = session.begin()["turn"]
        session.output("echo provisional >file", turn=turn)
        with leaving(visit, streams.run(session, "sleep 600", session=session.name, turn=turn)):
            visit.linger(0.2)
        # The turn runs out, unless the session is deleted first.
        visit.linger(visit.random.choice(STALLS))
        session.ok("DELETE")


def floods_the_queue(visit):
    """With more calls than the queue holds, which all vanish while they wait."""
    session = Session(visit, member=visit.member)
    with ExitStack() as stack:
        clients = [
            stack.enter_context(leaving(visit, streams.run(session, "sleep 600")))
            for _ in range(280)
        ]
        assert {client.recv(12)[-3:] for client in clients} == {b"200", b"429"}
        visit.linger(5)


def told(reply, setting):
    assert setting in str([reply["error"], reply["notices"]]), reply


def wants_memory(visit):
    told(visit.run("kept = b'x' * (400 << 20)"), "SANDBOX_WORKER_MEMORY_BYTES")


def wants_processes(visit):
    code = "import os, time\nwhile True:\n    if os.fork() == 0: time.sleep(600)"
    told(visit.run(code), "SANDBOX_WORKER_PIDS")


def wants_disk(visit):
    told(visit.run("cat /dev/zero >/tmp/full", "bash"), "SANDBOX_WORKER_DISK_BYTES")


def spins(visit):
    code = "for i in 1 2 3 4; do while :; do :; done & done; wait"
    assert visit.run(code, "bash", timeout_seconds=1)["status"] == "timeout"


def prints_for_ever(visit):
    reply = visit.run("yes", "bash", timeout_seconds=1)
    assert reply["status"] == "timeout" and len(reply["stdout"]) < 2 * MIB


PARTS = [
    Part([drips_headers], 1),
    Part([drips_a_body], 1),
    Part([reads_slowly], 1),
    Part([never_reads], 1),
    Part([vanishes_in_a_stream, vanishes_in_an_upload], 0.4),
    Part([vanishes_in_a_turn], 1),
    Part([floods_the_queue, stalls_large_bodies], 3),
    Part([wants_memory, wants_processes, wants_disk, spins, prints_for_ever], 1),
]
