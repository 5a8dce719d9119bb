"""A guest that is silent, drips, or talks without saying anything cannot hold a call. The service
has its real deadlines, and haste.c lets them pass."""

import http.client
import re
import threading
import time
from contextlib import contextmanager

import pytest

import liars as wire
from doors import Shared
from harness import PATIENCE, wait_for
from liars import CREDIT, DATA, DONE, END, EVENT, FILE, MANIFEST, NOTICE, STDOUT, WANT
from lies import RENTAL_CALLS, SESSION_CALLS, Haste, holding, offer, ref, says
from rentals import Rental
from running import quick_service, upload
from services import Valkey

LARGE = bytes(4 << 20)
LATE = "in time|too long"


class Slowness:
    """Once `opening` has been played, `step` is repeated until the service lets go, and `pause`
    seconds pass after each. No pause is long enough to count as silence."""

    def __init__(self, step=None, opening=None, pause=15):
        self.step, self.opening, self.pause = step or says(), opening or says(), pause

    def play(self, stream, haste):
        self.opening(stream)
        while True:
            while not stream.inbox.empty():
                stream.next()
            self.step(stream)
            haste.let_pass(self.pause)
            time.sleep(0.005)


def makes_room(size):
    def step(stream):
        credit = min(stream.owed, size)
        stream.owed -= credit
        stream.frame(CREDIT, credit.to_bytes(4, "little"))
        if stream.last == END:  # A service that waits for ever gets a success in the end.
            stream.send(DONE, b"{}")

    return step


def drips_chunks():
    chunks = sorted((b"%d" % number for number in range(300)), key=ref)
    left = iter(chunks)

    def opening(stream):
        says(*offer(chunks[0], b"".join(map(ref, chunks))))(stream)
        stream.until(WANT)

    return Slowness(lambda stream: stream.send(DATA, next(left)), opening)


def wants_much(stream):
    page = stream.until(MANIFEST)[8:44]
    stream.send(WANT, page * 20000)
    while stream.owed < wire.WINDOW - wire.FRAME_MAX:
        stream.next()


def bytes_of(header):
    return Slowness(says((DATA, b"x")), says((FILE, header)))


SILENT = Slowness(pause=60)
ENDLESS_MESSAGE = Slowness(says((DONE, b" ", True)))
READS_SLOWLY = Slowness(makes_room(wire.FRAME_MAX))
HUGE = 1 << 20
IN_A_SESSION = {
    "run": {
        "empty output": Slowness(says(*[(STDOUT, b"")] * 50)),
        "tiny output": Slowness(says((STDOUT, b"x"))),
    },
    "put": {"slow reading": READS_SLOWLY},
    "get": {
        "empty data": Slowness(says(*[(DATA, b"")] * 50), says((FILE, {"path": "a"}))),
        "tiny data": bytes_of({"path": "a"}),
        "empty notices": Slowness(says(*[(NOTICE, b"")] * 50)),
    },
    "attach": {"empty notices": Slowness(says((NOTICE, b"")))},
    "restore": {"slow reading": Slowness(makes_room(1000), wants_much)},
    "snapshot": {"tiny chunks": drips_chunks(), "empty notices": Slowness(says((NOTICE, b"")))},
    "write": {"slow reading": READS_SLOWLY},
    "read": {"tiny data": bytes_of({"size": HUGE})},
    "remove": {},
    "apply": {},
}
IN_A_RENTAL = {
    "process": {"tiny events": Slowness(says((EVENT, b"{}")), pause=5)},
    "filesystem": {"tiny events": Slowness(says((EVENT, b"{}")))},
    "download": {"tiny data": bytes_of({"size": HUGE, "offset": 0, "length": HUGE})},
    "upload": {"slow reading": READS_SLOWLY},
    "context": {},
    "dial": {
        "empty data": Slowness(says(*[(DATA, b"")] * 50), says((EVENT, b"{}"))),
        "tiny head": Slowness(says((DATA, b"x")), says((EVENT, b"{}"))),
    },
}
CALLS = {
    **SESSION_CALLS,
    **RENTAL_CALLS,
    "put": lambda session: session.attempt("true", put=[upload("new", LARGE)]),
    "write": lambda session: session.file("PUT", "kept", LARGE),
    "download": lambda rental: rental.request("GET", "/files?path=a"),
    "upload": lambda rental: rental.request(
        "POST", "/files?path=a", LARGE, {"Content-Type": "application/octet-stream"}
    ),
}


def cases(table):
    everywhere = {"silence": SILENT, "endless message": ENDLESS_MESSAGE}
    return [
        pytest.param(name, slowness, id=f"{name}: {title}")
        for name, particular in table.items()
        for title, slowness in (everywhere | particular).items()
    ]


@pytest.fixture(scope="module")
def haste(user):
    return Haste(user)


@pytest.fixture(scope="module")
def liars(user):
    with Shared(user) as controller, wire.Liars(controller) as between:
        yield between


@pytest.fixture(scope="module")
def service(user, liars, haste):
    with (
        Valkey() as valkey,
        quick_service(user, **liars.settings, **valkey.settings(), **haste.settings) as running,
    ):
        wait_for(lambda: running.request("GET", "/readyz").status == 200)
        yield running


@pytest.fixture(scope="module")
def session(service):
    return holding(service, "kept", b"whole")


@pytest.fixture
def slowly(service, liars, haste):
    @contextmanager
    def arm(name, slowness):
        operation = wire.FILESYSTEM if name.endswith("load") else getattr(wire, name.upper())
        over = threading.Event()

        def script(stream):
            try:
                slowness.play(stream, haste)
            finally:
                over.set()

        haste.arm(operation)
        liars.scripts = {operation: script}
        yield
        assert over.wait(PATIENCE)

    yield arm
    wait_for(lambda: service.pool()["leased"] == 0, "every lease to end")


def assert_is_given_up(name, target):
    """Once a reply has begun, all that can be done is to break it off."""
    try:
        response = CALLS[name](target)
    except (http.client.IncompleteRead, http.client.RemoteDisconnected):
        assert name in ("read", "download")
        return
    assert re.search(LATE, response.body.decode()), response.body
    # These have output or a verdict to give as well.
    assert response.status == 200 if name in ("get", "snapshot") else response.status >= 500


@pytest.mark.parametrize(("name", "slowness"), cases(IN_A_SESSION))
def test_a_slow_guest_is_given_up_and_the_last_snapshot_stays(slowly, session, name, slowness):
    if name in ("attach", "restore"):
        session.store()
    with slowly(name, slowness):
        assert_is_given_up(name, session)
    assert session.output("cat kept") == "whole"


@pytest.mark.parametrize(("name", "slowness"), cases(IN_A_RENTAL))
def test_a_slow_guest_does_not_hold_an_e2b_client(slowly, service, name, slowness):
    with Rental(service) as rental, slowly(name, slowness):
        assert_is_given_up(name, rental)
