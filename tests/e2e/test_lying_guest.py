"""A guest that breaks the rules costs only its own sandbox. The service and the jails are real, and
liars.py answers one operation in a guest's place."""

import re
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import pytest

import liars as wire
from doors import OPEN, Shared
from harness import PATIENCE, has_address_sanitizer, wait_for
from liars import CHUNKS, DATA, DONE, END, EVENT, FAILED, FILE, MANIFEST, NOTICE, RESULT, WANT
from lies import RENTAL_CALLS, SESSION_CALLS, entry, holding, offer, ref, repeats, says
from rentals import Rental
from running import quick_service
from services import Valkey

MIB = 1 << 20
FULL = b"x" * wire.FRAME_MAX
SECRET = b"what another owner stored"


def dense(size):
    """JSON that takes some eighty times its size once it is parsed."""
    return b'{"status":"ok","a":[' + b"{}," * (size // 3) + b"{}]}"


def ignores_the_window(stream):
    while True:
        stream.frame(NOTICE, FULL, more=True)


# Each lie comes with words of its error. These are caught whatever the operation, so one is enough.
IN_THE_CHANNEL = {
    "huge frame": (lambda s: s.raw(wire.HEADER.pack(2**32 - 1, s.number, DONE, 0)), "malformed"),
    "noise": (lambda s: s.raw(b"\xff" * 12), "malformed frame"),
    "own stream": (lambda s: s.frame(OPEN), "out of turn"),
    "second greeting": (lambda s: s.raw(wire.HEADER.pack(4, 0, 1, 0) + bytes(4)), "no stream"),
    "false credit": (lambda s: s.frame(wire.CREDIT, b"\xff" * 4), "credit"),
    "no window": (ignores_the_window, "window|oversized"),
    "early close": (lambda s: s.frame(wire.CLOSE), "closed the stream"),
    "malformed failure": (says((FAILED, b'{"kind":99}')), "unexpected message"),
    "blames the key": (says((FAILED, {"kind": 2, "message": "bad key"})), "bad key"),
}
EVERYWHERE = {
    "endless message": (repeats(DONE, FULL, True), "oversized"),
    "request for an answer": (says((wire.RUN, b"{}")), "unexpected message"),
}
PAGE = entry(b"home")
TOO_MUCH = "more than it may"
PARTICULAR = {
    "run": {
        **IN_THE_CHANNEL,
        "endless output": (repeats(wire.STDOUT, FULL), TOO_MUCH),
        "endless results": (repeats(RESULT, b"{}"), TOO_MUCH),
        "endless notices": (repeats(NOTICE, b""), TOO_MUCH),
        "endless cuts": (repeats(wire.CUT, b"{}"), TOO_MUCH),
        "call to a tool": (says((EVENT, {"id": 1})), TOO_MUCH),
        "no status": (says((DONE, {"status": 1})), "how the code ended"),
        "dense ending": (says((DONE, dense(3 * MIB))), "how the code ended"),
        "dense result": (says((RESULT, dense(9 * MIB)), (DONE, b"")), "how the code ended"),
        "dense failure": (says((FAILED, dense(9 * MIB))), "unexpected message"),
    },
    "snapshot": {
        "chunks first": (says(offer(PAGE)[1]), "unexpected message"),
        "endless notices": (repeats(NOTICE, b""), "unexpected message"),
        "no pages": (says((MANIFEST, b"BSNP\1\0\0\0"), (CHUNKS, b"")), "malformed snapshot"),
        "unlisted page": (says(*offer(PAGE, ref(b"other"))), "malformed snapshot"),
        "chunk twice": (says(*offer(PAGE, ref(PAGE) * 2)), "malformed snapshot"),
        "false summary": (says(*offer(PAGE, None, {"processes": -1})), "malformed snapshot"),
        "long chunk": (says(*offer(PAGE), (DATA, PAGE + b"x")), "unexpected message"),
        "chunk withheld": (says(*offer(PAGE), (DONE, b"{}")), "unexpected message"),
    },
    "restore": {
        "half a name": (says((WANT, b"x")), "malformed chunk"),
        "third round": (repeats(WANT, b""), "unexpected message"),
    },
    "read": {
        "negative size": (says((FILE, {"size": -1})), "malformed file"),
        "path that climbs": (says((wire.LISTING, entry(b"../a"))), "malformed listing"),
        "endless listing": (says((wire.LISTING, entry(b"a") * 20000)), "malformed listing"),
    },
    "get": {
        "data first": (says((DATA, b"x")), "unexpected message"),
        "path that climbs": (says((FILE, {"path": "../../a"})), "no valid name"),
        "endless file": (repeats(DATA, FULL, first=[(FILE, {"path": "a"})]), "unexpected message"),
        "endless files": (repeats(FILE, b'{"path":"a"}'), "unexpected message"),
    },
    "filesystem": {
        "dense entries": (repeats(EVENT, dense(100_000)), "listing is larger"),
        "malformed entry": (says((EVENT, b"[")), "unexpected message"),
    },
    "process": {
        "endless list": (repeats(EVENT, b"{}"), "unexpected message"),
        "dense list": (repeats(EVENT, dense(MIB)), "can be listed"),
    },
    "context": {"dense answer": (says((DONE, dense(MIB - 100))), "malformed")},
    "dial": {
        "endless head": (repeats(DATA, FULL, first=[(EVENT, b"{}")]), "head is longer"),
    },
}


def lies_in(calls):
    return [
        pytest.param(name, *lie, id=f"{name}: {title}")
        for name in calls
        for title, lie in (EVERYWHERE | PARTICULAR.get(name, {})).items()
    ]


@pytest.fixture(scope="module")
def liars(user):
    with Shared(user) as controller, wire.Liars(controller) as between:
        yield between


@pytest.fixture(scope="module")
def service(user, liars):
    limits = {"SANDBOX_ALLOW": "unused.invalid", "SANDBOX_CELL_DOWNLOAD_BYTES": "1M"}
    with (
        Valkey() as valkey,
        quick_service(user, **liars.settings, **valkey.settings(), **limits) as running,
    ):
        wait_for(lambda: running.request("GET", "/readyz").status == 200)
        yield running


@pytest.fixture(scope="module")
def neighbour(service):
    """Another owner's sandbox, which holds its worker throughout."""
    session = holding(service, "secret", SECRET, member="neighbour")
    turn = session.begin()["turn"]
    session.output("echo here >/tmp/mark", turn=turn)
    yield lambda: session.output("cat /tmp/mark", turn=turn) == "here\n"
    session.end(turn)


@pytest.fixture(scope="module")
def session(service):
    return holding(service, "kept", b"whole")


@pytest.fixture
def lying(service, liars, neighbour):
    def peak():
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    @contextmanager
    def arm(operation, script):
        liars.scripts = {getattr(wire, operation.upper()): script}
        try:
            yield
        finally:
            unplayed, liars.scripts = liars.scripts, {}
        assert not unplayed

    before = peak()
    yield arm
    wait_for(lambda: service.pool()["leased"] == 1, "every lease but the neighbour's to end")
    assert neighbour()
    # Under a sanitizer, memory that has been freed still counts.
    assert has_address_sanitizer() or peak() - before < 400 * MIB


@pytest.mark.parametrize(("operation", "script", "words"), lies_in(SESSION_CALLS))
def test_a_lie_is_named_and_the_last_snapshot_stays(lying, session, operation, script, words):
    if operation in ("attach", "restore"):
        session.store()
    with lying(operation, script):
        response = SESSION_CALLS[operation](session)
    # These have output or a verdict to give as well.
    assert response.status == (200 if operation in ("get", "snapshot") else 502), response.body
    assert re.search(words, response.body.decode())
    assert session.output("cat kept") == "whole"


@pytest.mark.parametrize(("operation", "script", "words"), lies_in(RENTAL_CALLS))
def test_a_lie_to_an_e2b_client_is_named(lying, service, operation, script, words):
    with Rental(service) as rental, lying(operation, script):
        response = RENTAL_CALLS[operation](rental)
    # To lose the channel is to lose the sandbox, which E2B has its own words for.
    words = "was not found" if words == "oversized" else words
    assert response.status >= 400 and words in response.body.decode(), response.body


def test_a_value_that_is_too_dense_to_parse_is_left_out_of_a_result(lying, service):
    result = {"text": "plain", "json": dense(9 * MIB).decode()}
    script = says((EVENT, b"{}"), (EVENT, b"{}"), (RESULT, result), (DONE, {"status": "ok"}))
    with Rental(service) as rental, lying("run", script):
        lines = rental.execute("1")
    assert {"type": "result", "text": "plain", "is_main_result": False} in lines


def test_impossible_usage_is_not_recorded(lying, service):
    script = says((DONE, {"cpu_ms": 1, "memory_bytes": 2**60, "disk_bytes": 1}))
    with Rental(service) as rental, lying("usage", script):
        response = rental.control("GET", "metrics")
    assert response.status == 200 and all(one["memUsed"] < 2**50 for one in response.json)


@pytest.mark.parametrize(("script", "words"), EVERYWHERE.values(), ids=EVERYWHERE)
def test_a_lie_ends_a_terminal(lying, session, script, words):
    upgrade = ("Connection: Upgrade", "Upgrade: berth-terminal")
    with lying("terminal", script), session.raw("GET", "/terminal", *upgrade) as client:
        said = b"".join(iter(lambda: client.recv(MIB), b""))
    assert re.search(words.encode(), said), said
    assert session.output("cat kept") == "whole"


def test_a_true_listing_of_too_many_entries_is_not_taken_for_a_lie(session):
    turn = session.begin()["turn"]
    session.output("mkdir many && cd many && touch {0..10005}", turn=turn)
    listing = session.file("GET", "many", turn=turn).json
    session.output("cd && rm -r many", turn=turn)
    session.end(turn)
    assert listing["truncated"] and len(listing["entries"]) == 10000


def test_a_guest_cannot_ask_for_another_owners_chunk(lying, session):
    given = Future()

    def script(stream):
        stream.until(MANIFEST)
        stream.send(WANT, ref(SECRET))
        try:
            given.set_result(stream.until(DATA))
        except ConnectionError:
            given.set_result(None)

    session.store()
    with lying("restore", script):
        response = session.attempt("true")
    assert given.result(PATIENCE) is None
    assert response.status == 500 and b"it has no record" in response.body
    assert session.output("cat kept") == "whole"


def test_naming_another_owners_chunk_neither_shows_that_it_exists_nor_spoils_it(lying, service):
    victim = holding(service, "secret", SECRET, member="neighbour")
    victim.store()
    session = holding(service, "kept", b"whole")
    wanted = Future()

    def script(stream):
        says(*offer(SECRET))(stream)
        wanted.set_result(stream.until(WANT))
        stream.send(DATA, SECRET.upper())

    with lying("snapshot", script):
        assert not session.run("true")["committed"]
    assert wanted.result(PATIENCE) == ref(SECRET)
    assert victim.output("cat secret") == SECRET.decode()
    session.ok("DELETE")


CONNECTED = (EVENT, b"{}"), (EVENT, b"{}")
EGRESS_LIES = {
    "endless head": (repeats(DATA, FULL, first=CONNECTED), "head is longer"),
    "endless fields": (repeats(DATA, b"A: b\r\n" * 1000, first=CONNECTED), "head is longer"),
    "no request": (says(*CONNECTED, (DATA, b"\0\r\n\r\n")), "control character"),
    "endless message": (repeats(DATA, FULL, True, first=CONNECTED), None),
    "data first": (says((DATA, b"x")), None),
    "endless events": (repeats(EVENT, b"{}"), None),
    "end first": (says(CONNECTED[0], (END,)), None),
}


@pytest.mark.parametrize(("script", "words"), EGRESS_LIES.values(), ids=EGRESS_LIES)
def test_a_lie_ends_a_connection_to_the_proxy(lying, session, script, words):
    heard, ended = [], Future()

    def listening(stream):
        take = stream.next
        stream.next = lambda: heard.append(take()) or heard[-1]
        try:
            script(stream)
            stream.until(FAILED)
        finally:
            ended.set_result(True)

    def refusals():
        return [data.decode() for kind, data in heard if kind == FAILED]

    turn = session.begin()["turn"]
    with lying("egress", listening):
        session.attempt("true", turn=turn)
    wait_for(lambda: refusals() or ended.done(), "the connection to be refused or closed")
    session.request("POST", f"/turns/{turn}/end", {"outcome": "ok"})
    assert ended.result(PATIENCE)
    assert words in refusals()[0] if words else not refusals()
    assert session.output("cat kept") == "whole"
