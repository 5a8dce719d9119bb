"""The log: its forms, request ids, audit lines, and what must never be in it."""

import fcntl
import http.client
import json
import os
import re
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest

from certificates import SecureService
from harness import KEY, PATIENCE, QUICK, wait_for
from rentals import INTERPRETER, Rental, control
from replicas import Cluster
from running import quick_service
from services import Postgres, Valkey

JSON = {"SANDBOX_LOG_FORMAT": "json"}
MARK = "hushhush"


def lines(service, **wanted):
    whole = service.log.rpartition("\n")[0]
    found = map(json.loads, whole.splitlines())
    return [line for line in found if wanted.items() <= line.items()]


def line_of(service, response, event="request"):
    id = response.headers["X-Request-Id"]
    [line] = wait_for(lambda: lines(service, event=event, request_id=id))
    return line


def audit_of(service, response, *names):
    line = line_of(service, response, "audit")
    return tuple(line.get(name) for name in ("action", "target", "outcome", *names))


def plugin(name):
    text = f"---\nname: {name}\ndescription: {MARK}\n---\n{MARK}"
    return {"files": [{"path": "SKILL.md", "text": text}]}


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user, **JSON, SANDBOX_LOG_LEVEL="debug") as running:
        yield running


def test_a_request_has_a_line_with_who_and_what_and_how_long(service):
    key = service.request("POST", "/v1/keys", {"name": "web", "account": "shop"}).json["key"]
    headers = {"Berth-Member": 'a "b"\t\xff', "X-Forwarded-For": "192.0.2.7"}
    response = service.request("GET", "/v1/sessions/none?x=1", None, headers, key=key)
    line = line_of(service, response)
    assert line.pop("duration_ms") > 0
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", line.pop("time"))
    assert line == {
        "level": "info",
        "event": "request",
        "request_id": response.headers["X-Request-Id"],
        "method": "GET",
        "route": "/v1/sessions/{name}",
        "status": 404,
        "error": "not_found",
        "key": "web",
        "account": "shop",
        "member": 'a "b"\t\ufffd',
        "from": "127.0.0.1",
        "forwarded_for": "192.0.2.7",
    }


def test_a_well_formed_id_comes_back_in_replies_streams_and_refusals(service):
    cell = {"language": "bash", "code": "echo hi"}
    headers = {"X-Request-Id": "Trace-1.a:b_c", "Accept": "application/x-ndjson"}
    for response in [
        service.request("GET", "/healthz", None, headers),
        service.request("POST", "/v1/run", cell, headers),
        service.request("POST", "/v1/run", cell, headers, key=None),
        service.request("GET", "/nowhere", None, headers),
        service.request("POST", "/mcp", b"{", headers),
        control(service, "GET", "/sandboxes", headers=headers),
    ]:
        assert response.headers.get_all("X-Request-Id") == ["Trace-1.a:b_c"]


@pytest.mark.parametrize("given", ["", "a b", 'a"', "x" * 65, "\xe9"])
def test_any_other_id_is_replaced(service, given):
    response = service.request("GET", "/v1/sessions", None, {"X-Request-Id": given})
    assert re.fullmatch("[0-9a-f]{20}", line_of(service, response)["request_id"])


def test_keys_and_the_policy_are_audited_with_their_refusals(service):
    made = service.request("POST", "/v1/keys", {"name": "ci"})
    assert audit_of(service, made, "key", "from") == (
        *("key.create", "ci", "ok"),
        *("(first)", "127.0.0.1"),
    )
    assert line_of(service, made, "audit")["new"]["admin"] is False
    again = service.request("POST", "/v1/keys", {"name": "ci"})
    assert audit_of(service, again, "error") == ("key.create", "ci", "refused", "conflict")
    for key, name in [(made.json["key"], "ci"), ("wrong", None)]:
        refused = service.request("DELETE", "/v1/keys/ci", key=key)
        assert audit_of(service, refused, "key") == ("key.revoke", "ci", "refused", name)
    assert audit_of(service, service.request("DELETE", "/v1/keys/ci")) == ("key.revoke", "ci", "ok")

    old = service.request("GET", "/v1/pool/policy").json
    edited = service.request("PUT", "/v1/pool/policy", {"acquire_queue_max": 77})
    new = old | {"acquire_queue_max": 77, "version": old["version"] + 1}
    assert audit_of(service, edited, "old", "new") == ("policy.edit", None, "ok", old, new)
    assert "policy is now" in line_of(service, edited, "message")["message"]


def test_deletes_are_audited_on_every_face(service):
    def audit(method, path, body=None, *names):
        return audit_of(service, service.request(method, path, body), *names)

    service.request("PUT", "/v1/sessions/s/files/a%0Ab", b"x")
    [listed] = service.request("GET", "/v1/admin/sessions?name=s").json["sessions"]
    looked = f"/v1/admin/sessions/{listed['owner']}/s/files/a%0Ab"
    assert audit("GET", looked, None, "owner", "path") == (
        *("file.inspect", "s", "ok", listed["owner"], "a\nb"),
    )
    assert audit("DELETE", "/v1/sessions/s/files/a%0Ab", None, "path") == (
        *("file.delete", "s", "ok", "a\nb"),
    )
    assert audit("DELETE", "/v1/sessions/s") == ("session.delete", "s", "ok")
    assert audit("POST", "/v1/plugins", plugin("p")) == ("plugin.add", "p", "ok")
    assert audit("DELETE", "/v1/plugins/p") == ("plugin.remove", "p", "ok")

    rental = Rental(service)
    removed = rental.call("filesystem.Filesystem/%52emove", {"path": "/tmp/x"})
    assert audit_of(service, removed, "path", "sandbox") == (
        "file.delete",
        None,
        "ok",
        "/tmp/x",
        rental.id,
    )
    context = rental.request("POST", "/contexts", {"language": "bash"}, port=INTERPRETER).json["id"]
    removed = rental.request("DELETE", f"/contexts/{context}", port=INTERPRETER)
    assert audit_of(service, removed, "sandbox") == ("context.delete", context, "ok", rental.id)
    closed = rental.control("PUT", "network", {"denyOut": ["0.0.0.0/0"]})
    assert audit_of(service, closed) == ("sandbox.network", rental.id, "ok")
    seed = rental.control("POST", "snapshots", {}).json["snapshotID"]
    assert audit("DELETE", f"/templates/{seed}") == ("snapshot.delete", seed, "ok")
    assert audit_of(service, rental.control("DELETE")) == ("sandbox.kill", rental.id, "ok")

    brief = Rental(service, timeout=1)
    wait_for(lambda: lines(service, action="sandbox.kill", target=brief.id, by="deadline"))


def test_no_face_puts_a_secret_or_code_in_the_log(service):
    key = service.request("POST", "/v1/keys", {"name": "quiet"}).json["key"]
    cell = {"language": "bash", "code": f"echo {MARK}; {MARK}", "env": {"A": MARK}, "session": "q"}
    turn = service.request("POST", "/v1/sessions/q/turns", key=key).json
    tool = {"name": "run_code", "arguments": {"language": "bash", "code": f"echo {MARK}"}}
    for method, path, body in [
        ("POST", "/v1/run", cell | {"turn": turn["turn"]}),
        ("PUT", f"/v1/sessions/q/files/f?turn={turn['step']}", MARK.encode()),
        ("POST", f"/v1/sessions/q/turns/{turn['turn']}/end", {}),
        ("GET", "/v1/sessions/q/files/f", None),
        ("POST", "/v1/run", {MARK: MARK}),
        ("POST", "/v1/run", MARK.encode()),
        ("POST", "/v1/sessions/q/tools/run_code", tool["arguments"]),
        ("POST", "/v1/sessions/q/tools/run_code", {MARK: MARK}),
        ("POST", "/mcp/q", {"jsonrpc": "2.0", "id": MARK, "method": "tools/call", "params": tool}),
        ("GET", f"/{MARK}?key={key}", None),
        ("DELETE", f"/v1/keys/{key}", None),
        ("POST", "/v1/plugins", plugin("quiet")),
    ]:
        for sent in (key, KEY, MARK):
            line_of(service, service.request(method, path, body, key=sent))
    for route in ("/v1/run", "/mcp/{name*}", "/v1/sessions/{name}/tools/{tool}"):
        assert lines(service, route=route, key="quiet", status=200)
    with Rental(service, envVars={"A": MARK}, metadata={"a": MARK}) as rental:
        assert rental.output(f"echo {MARK}") == f"{MARK}\n"
        raw = {"Content-Type": "application/octet-stream"}
        for response in [
            rental.request("POST", "/execute", cell, port=INTERPRETER),
            rental.request("POST", "/files?path=f", MARK.encode(), raw),
            rental.request("GET", f"/files?path=f&signature=v1_{MARK}"),
            rental.request("GET", f"/{MARK}?token={MARK}", headers={"Cookie": MARK}, port=8000),
        ]:
            line_of(service, response)
    tokens = [rental.access["envdAccessToken"], rental.access["trafficAccessToken"]]
    for secret in [MARK, KEY[4:], key[4:], turn["turn"], turn["step"], *tokens]:
        assert secret not in service.log


def test_no_level_hides_an_audit_line_not_even_the_reapers(user):
    settings = {"SANDBOX_LOG_LEVEL": "error", "SANDBOX_SESSION_REAP_IDLE_SECONDS": 1}
    with quick_service(user, **JSON, **settings) as service:
        service.request("PUT", "/v1/sessions/idle/files/f", b"x")
        wait_for(lambda: service.request("POST", "/v1/reap").json["sessions"])
    [retired] = lines(service, action="session.delete", target="idle", by="reaper", outcome="ok")
    assert lines(service, action="reaper.sweep", request_id=retired["request_id"])
    assert not lines(service, event="request")


def test_text_has_no_probes_and_counts_a_flood_of_refusals_over_tls(user):
    with SecureService(user) as service:
        for path in ("/healthz", "/readyz", "/metrics"):
            service.request("GET", path)
        with closing(service.send("GET", "/healthz")) as connection:
            connection.getresponse().read()
            for _ in range(400):
                connection.request("GET", "/openapi.json")
                connection.getresponse().read()
        service.request("DELETE", "/v1/sessions/a%0Aberth:%20b", None, {"X-Request-Id": "mine"})
    assert not re.search("healthz|readyz|metrics", service.log)
    written = service.log.count("route=/openapi.json")
    counted = sum(map(int, re.findall(r"^berth: suppressed .* anonymous=(\d+)", service.log, re.M)))
    assert counted and written + counted == 400
    audit = r'^berth: audit time=\S+ request_id=mine action=session.delete target="a\\nberth: b" '
    assert re.search(audit + r"outcome=refused .* from=127\.0\.0\.1$", service.log, re.M)


@contextmanager
def piped_service(user):
    """Yields the process, whose log nobody reads beyond its first line, and a connection."""
    env = {**QUICK, **JSON, "SANDBOX_API_KEY": KEY, "SANDBOX_STATE_DIR": user.folder()}
    with user.spawn("serve", "--listen=127.0.0.1:0", env=env, stderr=subprocess.PIPE) as process:
        try:
            greeting = next(line for line in process.stderr if b"listening on" in line)
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, os.sysconf("SC_PAGE_SIZE"))
            port = int(json.loads(greeting)["message"].rpartition(":")[2])
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as link:
                yield process, link
        finally:
            process.kill()


def test_a_stalled_reader_holds_up_no_call_and_loses_no_audit_line(user):
    # Each byte takes six in the log, so that few calls fill the queue.
    headers = {"Authorization": f"Bearer {KEY}", "Berth-Member": "\xff" * 128}
    calls = [("GET", "/v1/sessions")] * 2500 + [("DELETE", "/v1/sessions/last")]
    with piped_service(user) as (process, connection):
        for method, path in calls:
            connection.request(method, path, None, headers)
            connection.getresponse().read()
        process.send_signal(signal.SIGTERM)
        log = [json.loads(line) for line in process.stderr]
        assert process.wait(PATIENCE) == 0
    dropped = sum(line["lines"] for line in log if line["event"] == "dropped")
    assert dropped and dropped + sum(line["event"] == "request" for line in log) == len(calls)
    assert [line["target"] for line in log if line["event"] == "audit"] == ["last"]


def test_an_id_follows_a_call_to_another_replica(user, shared_server):
    with Cluster(user, shared_server(Valkey), shared_server(Postgres), **JSON) as cluster:
        home, other = cluster.replicas
        home.request("POST", "/v1/sessions/s/turns", {"open": True})
        response = other.request("DELETE", "/v1/sessions/s", None, {"X-Request-Id": "not one"})
        assert len(response.headers.get_all("X-Request-Id")) == 1
        for event in ("request", "audit"):
            assert line_of(other, response, event)["replica"]
            assert "replica" not in line_of(home, response, event)
        assert audit_of(other, response) == ("session.delete", "s", "ok")


@pytest.mark.parametrize("name", ["SANDBOX_LOG_FORMAT", "SANDBOX_LOG_LEVEL"])
def test_an_unknown_format_or_level_stops_the_start(user, name):
    result = user.berth("serve", "--listen=127.0.0.1:0", env={name: "loud"})
    assert result.returncode == 1 and f'{name} is "loud", but must be' in result.stderr
