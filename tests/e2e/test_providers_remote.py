"""The e2b provider alone: what it asks, what it refuses, and a remote that fails or misbehaves."""

import base64
import json
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from certificates import certify
from conversations import Session, answer, told
from harness import PATIENCE, wait_for
from jails import Process
from providers import PROVIDER_KEY, provider_service, service_on, settings_for
from relay import Relay, failure, reply
from rentals import control, frame
from running import next_of, quick_service, refusal

CREATE, CONNECT, PAUSE = "POST /sandboxes$", "/connect$", "/pause$"
START, EXECUTE = "Process/Start$", "/execute$"
END_OF_STREAM = b"\2\0\0\0\2{}"


@pytest.fixture(scope="module")
def provider(user):
    with provider_service(user) as running:
        yield running


@pytest.fixture(scope="module")
def shared_relay(provider):
    with Relay(provider.port) as running:
        yield running


@pytest.fixture(scope="module")
def service(user, shared_relay):
    with service_on(shared_relay.url + "/", user, SANDBOX_CELL_OUTPUT_BYTES="1K") as running:
        yield running
    assert PROVIDER_KEY not in running.log


@pytest.fixture
def relay(shared_relay, service):
    shared_relay.requests.clear()
    yield shared_relay
    unused, shared_relay.script = shared_relay.script, []
    assert not unused


@pytest.fixture
def session(service):
    session = Session(service)
    yield session
    session.request("DELETE")


def remotely(provider, method, sandbox_id, action=""):
    return control(provider, method, f"/sandboxes/{sandbox_id}{action}", key=PROVIDER_KEY)


def event(**fields):
    return frame({"event": fields})


def test_a_sandbox_is_private_tagged_and_pauses_itself(session, relay, provider):
    sandbox_id = session.run("true")["sandbox_id"]
    (create,) = relay.asked(CREATE)
    asked = json.loads(create.body)
    assert len(asked["metadata"].pop("berth_owner")) == 32
    assert asked == {
        "templateID": "code-interpreter-v1",
        "timeout": 1860,
        "autoPause": True,
        "secure": True,
        "allow_internet_access": False,
        "network": {"allowPublicTraffic": False},
        "metadata": {"berth_deployment": "default"},
    }
    assert json.loads(relay.asked(PAUSE)[0].body) == {"memory": True}
    assert remotely(provider, "GET", sandbox_id).json["state"] == "paused"
    assert PROVIDER_KEY not in str(relay.asked(START))
    session.ok("DELETE")
    assert remotely(provider, "GET", sandbox_id).status == 404


def test_a_single_run_leaves_no_sandbox_and_starts_no_process_here(service, relay, provider):
    done = service.run("6 * 7")
    assert done["results"][0]["text"] == "42"
    assert not json.loads(relay.asked(CREATE)[0].body)["autoPause"]
    assert remotely(provider, "GET", done["sandbox_id"]).status == 404
    assert not Process.of(service.process.pid).children()


def test_stopping_the_service_kills_the_sandbox_of_a_single_run(user, provider):
    def running():
        path = "/v2/sandboxes?state=running&metadata=berth_deployment%3Dstopping"
        return control(provider, "GET", path, key=PROVIDER_KEY).json

    with (
        service_on(provider.url, user, SANDBOX_DEPLOYMENT_ID="stopping") as service,
        service.events("echo ready; sleep 600", "bash") as events,
    ):
        next_of(events, "stdout")
        assert running()
        assert service.stop() == 0
    assert not running()


def test_a_cell_that_may_outlast_the_sandbox_extends_its_life(session, relay):
    session.output("true", timeout_seconds=3000)
    assert json.loads(relay.asked(CONNECT)[0].body)["timeout"] > 3000


def test_a_create_is_repeated_under_one_idempotency_key(session, relay):
    relay.answer(CREATE, failure(429, Retry_After=0), failure(503), b"")
    assert session.output("echo made") == "made\n"
    keys = [request.headers["idempotency-key"] for request in relay.asked(CREATE)]
    assert len(keys) == 4 and len(set(keys)) == 1


def test_only_the_providers_own_404_replaces_a_sandbox(session, relay, provider):
    sandbox_id = session.run("touch file")["sandbox_id"]
    for scripted, status in [
        (failure(401, f"no such key: {PROVIDER_KEY}"), 503),
        (failure(429, Retry_After=3600), 429),
        (failure(500), 503),
        (reply(404, b"<html>no route</html>"), 503),
        (reply(200, b"[not an object"), 503),
        (reply(200, b" " * 2_000_000), 503),
        (reply(200, {"envdAccessToken": "a\r\nInjected: yes"}), 503),
    ]:
        relay.answer(CONNECT, scripted)
        response = session.attempt("true")
        assert response.status == status, response.body
        assert PROVIDER_KEY.encode() not in response.body
    done = session.run("ls")
    assert (done["stdout"], done["sandbox_id"]) == ("file\n", sandbox_id)

    remotely(provider, "DELETE", sandbox_id)
    done = session.run("ls")
    assert done["sandbox_id"] != sandbox_id and told(done, "gone for good")


def test_a_failed_pause_keeps_the_output_and_the_sandbox(session, relay):
    relay.answer(PAUSE, failure(500), failure(409))
    for _ in range(2):
        done = session.run("echo more >>file; echo said")
        assert (done["stdout"], done["committed"]) == ("said\n", False)
        assert "pause the sandbox" in done["commit_error"] and session.state == "running"
    assert session.ok("POST", "/suspend")["committed"] and session.state == "parked"
    assert session.read("file") == b"more\nmore\n"


def test_a_sandbox_that_has_paused_itself_counts_as_committed(session, provider):
    turn = session.begin(open=True)
    assert remotely(provider, "POST", turn["sandbox_id"], "/pause").status == 204
    assert session.end(turn["turn"])["committed"]


def test_a_sandbox_that_dies_under_a_command_is_an_error_and_ends_the_turn(session, provider):
    turn = session.begin(open=True)
    call = session.start("touch started; sleep 600", turn=turn["turn"])
    wait_for(lambda: session.file("GET", "started", turn=turn["turn"]).status == 200)
    remotely(provider, "DELETE", turn["sandbox_id"])
    status, body = answer(call)
    assert status == 502 and "the sandbox was lost" in body["error"]["message"]
    assert "was lost" in refusal(session.attempt("true", turn=turn["turn"]), 409, "conflict")


@pytest.mark.parametrize(
    ("route", "scripted"),
    [
        (START, reply(200, event(start={"pid": 7}))),
        (START, reply(200, event(start={"pid": 7}) + END_OF_STREAM)),
        (START, reply(200, event(data={"stdout": "not base64!"}))),
        (START, reply(200, b"\0\x7f\xff\xff\xff")),
        (START, failure(503)),
        (START, b""),
        (EXECUTE, reply(200, b'{"type": "stdout", "text": "a"}\n')),
        (EXECUTE, reply(200, b"<html>\n")),
        (EXECUTE, reply(200, b"{}\n", Content_Length=99)),
        (EXECUTE, failure(502)),
    ],
    ids=range(10),
)
def test_a_broken_stream_is_an_error_and_the_code_is_not_sent_again(
    session, relay, route, scripted
):
    relay.answer(route, scripted)
    response = session.attempt("1", "bash" if route == START else "python")
    assert "outcome is unknown" in refusal(response, 502, "worker_lost")
    assert len(relay.asked(route)) == 1


def test_a_command_whose_supervisor_is_killed_is_reported_as_killed(service, relay):
    events = event(start={"pid": 7}) + event(data={"stdout": base64.b64encode(b"a").decode()})
    relay.answer(
        START, reply(200, events + event(end={"exitCode": -1, "status": "signal: killed"}))
    )
    done = service.run("true", "bash")
    assert (done["status"], done["stdout"]) == ("killed", "a")


def test_a_cell_waits_for_the_interpreter_and_huge_lines_are_left_out(service, relay):
    huge = "x" * 18_000_000
    lines = [
        {"type": "stdout", "text": huge},
        {"type": "keepalive"},
        {"type": "stderr", "text": "after"},
        {"type": "error", "name": "E", "value": huge},
        {"type": "end_of_execution"},
    ]
    stream = "".join(json.dumps(line) + "\n" for line in lines).encode()
    starting = failure(502, "The sandbox is running but port is not open")
    relay.answer(EXECUTE, starting, reply(200, stream))
    done = service.run("1")
    assert (done["status"], done["stderr"], done["truncated"]) == ("error", "after", True)


def test_a_listing_cannot_name_a_path(session, relay):
    session.output("true")
    relay.answer("ListDir$", reply(200, {"entries": [{"name": "../x", "type": "FILE_TYPE_FILE"}]}))
    assert "no file can have" in refusal(session.file("GET", ""), 502, "worker_lost")


def test_the_reaper_follows_pages_and_checks_each_tag_itself(service, relay):
    def listed(name, tag="default", started="2020-01-01T00:00:00.5+01:00"):
        fields = {"sandboxID": name, "state": "paused", "startedAt": started}
        return {**fields, "metadata": {"berth_deployment": tag}}

    ours = listed("i" + "x" * 20)
    first = [listed("foreign", tag="default2"), listed("young", started="2999-01-01T00:00:00Z")]
    relay.answer("GET /v2/sandboxes", reply(200, first, X_Next_Token="a+b/="), reply(200, [ours]))
    relay.answer(f"GET /sandboxes/{ours['sandboxID']}", reply(200, ours))
    assert service.request("POST", "/v1/reap", {}).json["orphans"] == [ours["sandboxID"]]
    assert [one.line for one in relay.asked("DELETE")] == [f"DELETE /sandboxes/{ours['sandboxID']}"]
    query = parse_qs(urlsplit(relay.asked("GET /v2")[1].line).query)
    assert (query["nextToken"], query["metadata"]) == (["a+b/="], ["berth_deployment=default"])


def test_an_id_as_long_as_e2bs_is_kept_whole(session, relay):
    long_id = "i" + "y" * 20
    relay.answer(CREATE, reply(201, {"sandboxID": long_id}))
    relay.answer(f"{long_id}/pause", reply(204))
    session.end(session.begin(open=True)["turn"])
    session.ok("DELETE")
    assert relay.asked(f"DELETE /sandboxes/{long_id}$")


def test_over_https_each_port_has_its_host_name_and_the_certificate_is_checked(user):
    # libcurl takes every name under localhost for loopback, and asks no resolver.
    pair = certify(user, "DNS:*.box.localhost")
    with quick_service(user, SANDBOX_API_KEY=PROVIDER_KEY, **pair) as provider:
        url = f"https://api.box.localhost:{provider.port}"
        assert "certificate" in user.berth("doctor", env=settings_for(url)).stdout
        with service_on(url, user, SSL_CERT_FILE=pair["SANDBOX_TLS_CERT_FILE"]) as service:
            session = Session(service)
            session.file("PUT", "file", b"x" * 1_000_000)
            assert session.output("wc -c <file") == "1000000\n"
            assert session.value("len(open('file').read())") == "1000000"


def test_a_crash_of_ours_loses_nothing(user, provider):
    with service_on(provider.url, user) as first:
        session = Session(first)
        session.output("echo work >file", turn=session.begin()["turn"])
        first.kill()
    with service_on(provider.url, user, state=first.state) as second:
        assert Session(second, session.name).output("cat file") == "work\n"


def test_what_needs_the_native_provider_is_refused_by_name(service, session, relay):
    for response in [
        session.attempt("1", "javascript"),
        session.attempt("1", "python", args=["a"]),
        session.request("POST", "/fork", {"name": "copy"}),
        session.request("POST", "/suspend", {"keep_memory": False}),
        session.request("GET", "/terminal"),
        service.request("GET", "/v1/pool"),
        service.request("GET", "/v1/pool/policy"),
        service.request("PUT", "/v1/pool/policy", {}),
    ]:
        assert "the e2b provider" in refusal(response, 400, "invalid_request")
    assert "the e2b provider" in control(service, "POST", "/sandboxes", {}).json["message"]
    assert "the e2b provider" in service.berth("status").stderr
    assert service.request("GET", "/readyz").status == 200
    assert b'provider="e2b"' in service.request("GET", "/metrics").body
    assert not relay.requests


def test_commands_work_with_no_service_on_a_host_that_cannot_make_jails(user, provider):
    def berth(*args, env):
        # No user namespace can be made inside one that maps no id.
        command = ["unshare", "--user", user.binary, *args]
        env = {"PATH": "/usr/bin", "SANDBOX_STATE_DIR": user.home / "no-service", **env}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)

    run = ("run", "-l", "bash", "-c", "echo far")
    assert "cannot isolate code" in berth(*run, env={}).stderr
    assert berth(*run, env=settings_for(provider.url)).stdout == "far\n"
    doctor = berth("doctor", env=settings_for(provider.url))
    assert doctor.returncode == 0 and provider.url in doctor.stdout


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SANDBOX_PROVIDER", "other"),
        ("SANDBOX_PROVIDER_URL", ""),
        ("SANDBOX_PROVIDER_URL", "127.0.0.1"),
        ("SANDBOX_PROVIDER_SANDBOX_URL", "http://me:secret@127.0.0.1"),
        ("SANDBOX_PROVIDER_API_KEY", ""),
        ("SANDBOX_PROVIDER_API_KEY", "secret\nOther: header"),
        ("SANDBOX_PROVIDER_API_KEY", "secret"),
        ("SANDBOX_WORKSPACE_PERSIST", "false"),
    ],
)
def test_a_bad_setting_is_refused_at_the_start(user, provider, name, value):
    env = {**settings_for(provider.url), "SANDBOX_STATE_DIR": user.folder(), name: value}
    result = user.berth("serve", "--listen=127.0.0.1:0", env=env)
    assert result.returncode != 0 and name in result.stderr and "secret" not in result.stderr


def test_a_provider_that_is_down_does_not_prevent_the_start(user, relay):
    relay.answer("GET /v2/sandboxes", failure(503))
    with service_on(relay.url, user) as service:
        assert "answered 503" in service.log and service.output("echo up", "bash") == "up\n"


def test_a_state_folder_with_sessions_keeps_its_provider(user, provider):
    with quick_service(user) as native:
        Session(native).output("true")
    env = {**settings_for(provider.url), "SANDBOX_STATE_DIR": native.state}
    result = user.berth("serve", "--listen=127.0.0.1:0", env=env)
    assert result.returncode != 0 and "has sessions of SANDBOX_PROVIDER=berth" in result.stderr
