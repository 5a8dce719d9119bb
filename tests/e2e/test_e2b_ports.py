"""Traffic to a server inside a sandbox."""

import base64
import hashlib
import http.client
import os
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import KEY, QUICK, Service, require, wait_for
from ports import (
    PORT,
    abandon_a_full_connection,
    ask,
    connect,
    meanwhile,
    read_all,
    read_until,
    send_raw,
    start_server,
    token,
    upgrade,
)
from rentals import Rental

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def service(user):
    with Service(user, **QUICK) as running:
        yield running


@pytest.fixture(scope="module")
def private(service):
    with Rental(service) as rental:
        yield start_server(rental)


@pytest.fixture(scope="module")
def public(service):
    network = {"allowPublicTraffic": True, "maskRequestHost": "app.internal:${PORT}"}
    with Rental(service, network=network) as rental:
        yield start_server(rental)


def say(rental, reply):
    """What a client gets, by the host name, when the server sends these bytes."""
    return ask(rental, "/say", token(rental), method="POST", body=reply)


def hold(stack, rental, headers=None):
    """The status of a request that stays open."""
    connection = stack.enter_context(send_raw(rental, "GET /events", headers))
    return int(read_until(connection, b"\r\n").split()[1])


def seen_headers(response):
    return dict(response.json["headers"])


@pytest.mark.parametrize("method", ["GET", "PATCH", "PROPFIND"])
@pytest.mark.parametrize(
    "target", ["/", "//a/../%2F%00%zz?q=a+b&q=%ff&", "/v1/pool", "/files?signature=a"]
)
def test_the_method_and_target_arrive_as_they_were_sent(private, method, target):
    by_headers = private.request(method, target, port=PORT)
    by_host = ask(private, target, token(private), method=method)
    assert by_headers.json["line"] == by_host.json["line"] == f"{method} {target} HTTP/1.1"


def test_a_server_on_ipv6_loopback_is_reached(private):
    require(Path("/proc/net/if_inet6").exists(), "needs IPv6")
    assert ask(private, "/six", token(private), port=8006).json["line"] == "GET /six HTTP/1.1"


def test_a_private_port_takes_only_its_own_traffic_token(private, public):
    access = private.access["envdAccessToken"]
    for headers in (
        {},
        token(public),
        {"E2B-Traffic-Access-Token": access},
        {"X-Access-Token": access, "Authorization": f"Bearer {KEY}"},
    ):
        assert ask(private, "/v1/pool", headers).status == 403
    assert ask(public, "/").status == 200


def test_a_closed_port_and_a_missing_sandbox_are_told_apart(service, private):
    closed = ask(private, "/", token(private), port=8001)
    assert closed.status == 502 and "port is not open" in closed.json["message"]
    assert ask(private, "/", token(private), port=70000).status == 400
    missing = ask(Rental(service, {"sandboxID": "0" * 20}), "/healthz")
    assert (missing.status, missing.json["message"]) == (502, "The sandbox was not found")
    assert "port is not open" not in service.log


def test_no_credential_of_ours_reaches_the_server(private):
    secrets = {"X-API-KEY": KEY, "Berth-Member": "ann", "Cookie": "admin=1"}
    for secret in (KEY, private.access["envdAccessToken"], private.access["trafficAccessToken"]):
        headers = secrets | {"Authorization": f"Bearer {secret}"}
        seen = seen_headers(private.request("GET", "/", headers=headers, port=PORT))
        assert set(seen) == {"host", "accept-encoding", "connection"}


def test_the_applications_own_headers_pass_and_those_of_the_hop_do_not(private):
    own = {"authorization": "Bearer mine", "cookie": "a=1", "x-empty": ""}
    hop = {"Connection": "X-Hop, Upgrade", "X-Hop": "1", "Upgrade": "h2c", "TE": "trailers"}
    seen = seen_headers(ask(private, "/", token(private) | own | hop))
    host = f"{PORT}-{private.id}.sandbox.test"
    assert seen == own | {"host": host, "accept-encoding": "identity", "connection": "close"}


def test_the_host_is_masked_if_the_creator_asked(public):
    seen = seen_headers(ask(public, "/"))
    assert seen["host"] == f"app.internal:{PORT}"
    assert seen["x-forwarded-host"] == f"{PORT}-{public.id}.sandbox.test"


@pytest.mark.parametrize(
    ("line", "headers"),
    [
        ("CONNECT /", {}),
        ("GET /", {"X-A": "a\x01b"}),
        ("POST /", {"Content-Length": "5", "Transfer-Encoding": "chunked"}),
        ("POST /", {"Content-Length": "5", "content-length": "6"}),
    ],
)
def test_an_ambiguous_request_is_not_passed_on(public, line, headers):
    with send_raw(public, line, headers, b"0\r\n\r\n") as connection:
        assert read_until(connection, b"\r\n").startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_upload_arrives_whole(public, chunked):
    data = os.urandom(1 << 20) * 24
    response = ask(public, "/", method="PUT", body=iter([data]) if chunked else data)
    assert response.json["sha256"] == hashlib.sha256(data).hexdigest()


def test_a_server_may_answer_before_it_has_read_the_request(public):
    refusal = ask(public, "/refuse", method="PUT", body=bytes(16 << 20))
    assert (refusal.status, refusal.body) == (413, b"no")
    data = os.urandom(1 << 20) * 32
    assert ask(public, "/echo", method="PUT", body=data).body == data
    too_much = ask(public, "/echo", method="PUT", body=bytes(128 << 20))
    assert too_much.status == 502 and "64 MiB" in too_much.json["message"]


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"Content-Length: 5\r\n\r\nhello" + OK + b"Content-Length: 0\r\n\r\n",
        CHUNKED + b"2;x=y\r\nhe\r\n003\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n",
        b"HTTP/1.0 200\n\nhello",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 See\r\nLink: </a>\r\n\r\n" + OK + b"\r\nhello",
    ],
)
def test_each_framing_gives_the_same_body(public, reply):
    response = say(public, reply)
    assert (response.status, response.body) == (200, b"hello")


def test_replies_without_a_body_leave_nothing_on_the_connection(service, public):
    cases = [
        ("HEAD", OK + b"Content-Length: 7\r\n\r\n", 200, "7"),
        ("GET", b"HTTP/1.1 204 None\r\nContent-Length: 3\r\n\r\nbad", 204, None),
        ("GET", b"HTTP/1.1 304 Same\r\n\r\nbad", 304, "0"),
        ("GET", b"HTTP/1.1 304 Same\r\nContent-Length: 7\r\n\r\n", 304, "7"),
        ("GET", OK + b"Content-Length: 0\r\n\r\n", 200, "0"),
        ("HEAD", CHUNKED, 200, None),
    ]
    with connect(service) as connection:
        for method, reply, status, length in cases:
            connection.sendall(
                f"{method} /say HTTP/1.1\r\nHost: {PORT}-{public.id}.sandbox.test\r\n"
                f"Say: {base64.b64encode(reply).decode()}\r\n\r\n".encode()
            )
            first, *lines = read_until(connection, b"\r\n\r\n").decode().splitlines()
            assert first.startswith(f"HTTP/1.1 {status} ")
            assert dict(line.split(": ") for line in lines if line).get("Content-Length") == length
        assert read_all(connection) == b""


def test_repeated_and_empty_headers_come_back(public):
    headers = say(public, OK + b"X-A: 1\r\nX-Empty:\r\nX-A: 2\r\n\r\n").headers
    assert (headers.get_all("X-A"), headers["X-Empty"]) == (["1", "2"], "")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"SSH-2.0\r\n\r\n", "status line"),
        (b"\r\n", "status line"),
        (OK + b"X-A: 1", "ends too soon"),
        (OK + b"X-A: a\rSet-Cookie: b\r\n\r\n", "control character"),
        (OK + b"X-A: a\0b\r\n\r\n", "control character"),
        (OK + b"X-A: a\r\n folded: b\r\n\r\n", "name is malformed"),
        (OK + b"Content-Length : 1\r\n\r\n", "name is malformed"),
        (OK + b"Content-Length: -1\r\n\r\n", "not a number"),
        (OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "two values"),
        (OK + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "both"),
        (OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n", "Transfer-Encoding"),
        (OK + b"X-A: 1\r\n" * 129 + b"\r\n", "128 headers"),
        (OK + b"X-A: " + b"a" * 32768 + b"\r\n\r\n", "32768 bytes"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 17 + OK + b"\r\n", "interim"),
        (b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n", "not offered"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_head_is_a_502_that_names_the_fault(public, reply, cause):
    response = say(public, reply)
    assert response.status == 502 and cause in response.json["message"]


def test_a_head_at_the_limits_passes(public):
    fields = b"".join(b"X-%02d: %s\r\n" % (index, b"a" * 350) for index in range(90))
    assert say(public, OK + fields + b"\r\n").headers["X-89"] == "a" * 350


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"Content-Length: 9\r\n\r\nhello",
        CHUNKED + b"5\r\nhello\r\n",
        CHUNKED + b"2\r\nhello\r\n0\r\n\r\n",
        CHUNKED + b"ffffffffffffffffff\r\nhello",
    ],
)
def test_a_broken_body_never_looks_whole(public, reply):
    with pytest.raises(http.client.IncompleteRead):
        say(public, reply)


GREEDY = OK + (
    b"Set-Cookie: a=1; Domain=sandbox.test; Path=/;domain = test\r\n"
    b"Set-Cookie: domain=2; HttpOnly\r\n"
    b'Clear-Site-Data: "cookies"\r\n'
    b"X-Accel-Redirect: /v1/pool\r\n"
    b"Cache-Control: public, max-age=60, s-maxage=60\r\n"
    b"CDN-Cache-Control: max-age=60\r\n"
    b"Content-Type: text/html\r\n\r\n"
)


def test_by_its_host_name_a_server_sets_only_its_own_cookies(public):
    headers = say(public, GREEDY).headers
    assert headers.get_all("Set-Cookie") == ["a=1; Path=/", "domain=2; HttpOnly"]
    assert headers.get_all("Cache-Control") == ["public, max-age=60, s-maxage=60"]
    assert not {"Clear-Site-Data", "X-Accel-Redirect", "Content-Security-Policy"} & set(headers)


def test_no_shared_cache_may_keep_a_private_ports_reply(private):
    headers = say(private, GREEDY).headers
    assert headers.get_all("Cache-Control") == ["max-age=60", "private"]
    assert "CDN-Cache-Control" not in headers


def test_on_our_origin_a_reply_sets_nothing_and_is_no_page(public):
    headers = public.request("POST", "/say", GREEDY, port=PORT).headers
    assert not {"Set-Cookie", "Clear-Site-Data", "CDN-Cache-Control"} & set(headers)
    assert headers.get_all("Cache-Control") == ["no-store"]
    assert headers["Content-Security-Policy"].startswith("sandbox;")


def test_an_event_arrives_at_once_and_the_server_sees_the_client_leave(public):
    with send_raw(public, "GET /events") as connection:
        assert b"text/event-stream" in read_until(connection, b"data: first\n\n")
        assert ask(public, "/holding").json == 1
    wait_for(lambda: ask(public, "/holding").json == 0)


def test_an_endless_reply_is_streamed(public):
    with send_raw(public, "GET /flood") as connection, connection.makefile("rb") as reply:
        assert len(reply.read(32 << 20)) == 32 << 20


def test_an_upgraded_connection_carries_both_ways_and_half_closes(private):
    data = os.urandom(8 << 20)
    with upgrade(private, "/socket", after=b"early ") as connection:
        head = read_until(connection, b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 101") and b"Sec-WebSocket-Accept: proof" in head
        received = meanwhile(lambda: read_all(connection))
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert received.result() == b"hello early " + data + b" bye"


def test_a_client_that_leaves_frees_its_connection_to_a_server_that_reads_nothing(private):
    abandon_a_full_connection(private)


def test_public_ports_get_only_half_of_the_services_connections(user):
    with (
        Service(user, SANDBOX_MAX_CONNECTIONS=16, SANDBOX_E2B_PUBLIC_PORTS="true", **QUICK) as few,
        Rental(few) as rental,
        ExitStack() as stack,
    ):
        start_server(rental)
        assert [hold(stack, rental) for _ in range(9)] == [200] * 8 + [429]
        assert hold(stack, rental, token(rental)) == 200


def test_traffic_without_a_token_cannot_lock_the_owner_out(public):
    with ExitStack() as stack:
        assert [hold(stack, public) for _ in range(129)] == [200] * 128 + [429]
        assert [hold(stack, public, token(public)) for _ in range(65)] == [200] * 64 + [429]
        assert public.output("echo here") == "here\n"
    wait_for(lambda: ask(public, "/holding").json == 0)


def test_a_pause_ends_connections_and_traffic_wakes_the_sandbox(service):
    with Rental(service, autoPause=True, autoResume={"enabled": True}) as rental:
        start_server(rental)
        with upgrade(rental, "/deaf") as connection:
            read_until(connection, b"hello ")
            assert rental.control("POST", "pause").status == 204
            assert read_all(connection) == b""
        assert ask(rental, "/").status == 403
        assert rental.control("GET").json["state"] == "paused"
        assert ask(rental, "/", token(rental)).status == 200
