"""`berth controller`, and what its client makes of each outcome."""

import json
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from certificates import certify
from doors import (
    ADMITTED,
    OTHER_REVISION,
    WRONG_SECRET,
    Shared,
    derive,
    is_closed,
    knock_with,
    read_exactly,
    secret_of,
)
from harness import BUILD, PATIENCE, QUICK, assert_no_sanitizer_report
from replicas import TOKEN
from services import free_port

WORKED = ["ok", "printed 2000000"]


@pytest.fixture(scope="module")
def controller(user):
    with Shared(user) as running:
        yield running


def client(url, *words, **settings):
    """The kind of the outcome, and its text."""
    env = {"SANDBOX_CONTROLLER_URL": url, "SANDBOX_CONTROLLER_TOKEN": TOKEN, **settings}
    command = [BUILD / "tests/e2e/ask_controller", *map(str, words)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert_no_sanitizer_report(done.stderr)
    assert TOKEN not in done.stdout
    return json.loads(done.stdout)


@contextmanager
def scripted(*replies):
    """Answers with these statuses and bodies in turn. Yields its URL and what it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = replies[len(asked)]
            asked.append((self.command, self.path, body))
            if status:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(reply if type(reply) is bytes else json.dumps(reply).encode())

        do_GET = do_PUT = do_DELETE = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def door_that_answers(verdict, revision, worker="w"):
    """Yields its address, and a future of the knock."""

    def answer():
        with listener.accept()[0] as connection:
            knock = read_exactly(connection, 80)
            proof = derive(secret_of(worker), knock[24:40], b"A")
            connection.sendall(struct.pack("<8s16sQ32s", b"BERTHANS", revision, verdict, proof))
            return knock

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(PATIENCE)
        yield f"127.0.0.1:{listener.getsockname()[1]}", threads.submit(answer)


def test_a_worker_outlives_its_maker_and_goes_to_the_highest_fence(controller):
    url, name = controller.url, "w-" + "0" * 45
    assert client(url, "create", name, 3, SANDBOX_WORKER_IMAGE="any/image:1") == WORKED
    assert client(url + "/", "list") == ["ok", f"{name}\0"]
    assert client(url, "create", name, 3)[0] == "conflict"
    assert client(url, "dial", name, 4, "controller") == WORKED
    assert client(url, "dial", name, 3, "controller")[0] == "conflict"
    for _ in range(2):
        assert client(url, "delete", name) == ["ok", ""]
    assert client(url, "dial", name, 5, "controller")[0] == "gone"
    assert client(url, "list") == ["ok", ""]


@pytest.mark.parametrize("token", [None, TOKEN[:-1], TOKEN + "x"])
def test_only_the_health_check_needs_no_token(controller, token):
    stamp = controller.survey()["stamp"]
    for method, path in [("GET", ""), ("PUT", "/w"), ("DELETE", "/w"), ("GET", "/w/door")]:
        target = f"/v1/workers{path}?deployment=default&stamp={stamp}"
        assert controller.request(method, target, token=token).status == 401
    assert controller.request("GET", "/healthz", token=token).status == 200
    assert controller.survey()["workers"] == []


def test_a_replica_with_another_token_or_deployment_is_told_so(controller):
    kind, text = client(controller.url, "create", "w", 1, SANDBOX_CONTROLLER_TOKEN="x" * 16)
    assert kind == "unavailable" and "same SANDBOX_CONTROLLER_TOKEN" in text
    for words in (["list"], ["create", "w", 1], ["delete", "w"]):
        kind, text = client(controller.url, *words, SANDBOX_DEPLOYMENT_ID="blue & green")
        assert kind == "unavailable" and '"default", not "blue & green"' in text
    kind, text = client(controller.url, "dial", "w", 1, "controller", SANDBOX_DEPLOYMENT_ID="b")
    assert kind == "lost" and "SANDBOX_DEPLOYMENT_ID" in text


def test_bad_orders_make_no_worker(controller):
    for name in ("W", "a_b", "a%2Fb", "a%00b", "a" * 48):
        assert controller.ask("PUT", name, controller.survey()["stamp"]).status == 400
    for body, status in [
        ("[", 400),
        ('{"image": 1}', 400),
        (json.dumps({"image": "i" * 512}), 400),
        ('{"template": "../x"}', 400),
        ('{"template": "other"}', 404),
    ]:
        assert controller.ask("PUT", "w", controller.survey()["stamp"], body).status == status
    assert controller.survey()["workers"] == []


def test_a_create_that_arrives_after_a_later_list_or_delete_does_nothing(controller):
    sent_with = controller.survey()["stamp"]
    assert controller.survey()["workers"] == []
    assert controller.ask("PUT", "late", sent_with).status == 412

    sent_with = controller.survey()["stamp"]
    assert controller.ask("DELETE", "late", sent_with).status == 200
    assert controller.ask("PUT", "late", sent_with).status == 412
    assert controller.ask("PUT", "late", sent_with + "000").status == 412
    assert controller.survey()["workers"] == []


def test_a_late_delete_spares_the_next_worker_of_that_name(controller):
    sent_with = controller.survey()["stamp"]
    controller.create("again")
    assert controller.ask("DELETE", "again", sent_with).status == 412
    assert controller.survey()["workers"] == ["again"]
    controller.delete("again")


def test_a_delete_that_races_a_create_leaves_no_worker(controller):
    with ThreadPoolExecutor() as threads:
        for _ in range(5):
            create = threads.submit(controller.ask, "PUT", "raced", controller.survey()["stamp"])
            reply = controller.ask("DELETE", "raced")
            while reply.status == 412:
                reply = controller.ask("DELETE", "raced", reply.json["stamp"])
            assert reply.status == 200
            assert create.result().status in (200, 412)
            assert controller.survey()["workers"] == []


def test_a_restart_ends_the_jails_and_voids_their_stamps(user):
    with Shared(user) as controller:
        stamp = controller.survey()["stamp"]
        controller.create("w")
        with controller.channel("w", 1) as channel:
            controller.kill()
            assert is_closed(channel.connection)
        assert client(controller.url, "dial", "w", 1, "controller")[0] == "lost"
        assert client(controller.url, "create", "w", 1)[0] == "unavailable"

        controller.start()
        assert controller.survey()["workers"] == []
        assert controller.ask("PUT", "w", stamp).status == 412
        assert client(controller.url, "dial", "w", 1, "controller")[0] == "gone"
        assert client(controller.url, "create", "w", 1) == WORKED
        with controller.channel("w", 1) as channel:
            assert controller.stop() == 0
            assert is_closed(channel.connection)
        assert "warning: stopping" not in controller.log and TOKEN not in controller.log


def test_started_as_root_it_answers_without_root(root):
    with Shared(root, SANDBOX_ZYGOTE="true") as controller:
        controller.create("w")
        with controller.channel("w", 1) as channel:
            assert channel.output("print(6 * 7)", "python") == "42\n"
        for task in Path(f"/proc/{controller.process.pid}/task").glob("*/status"):
            try:
                status = dict(line.split(":", 1) for line in task.read_text().splitlines())
            except OSError:
                continue  # The thread of a connection that has ended.
            assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0


def test_with_a_certificate_requests_and_channels_go_over_tls(user):
    pair = certify(user, "IP:127.0.0.1")
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    env = {**QUICK, **pair, "SANDBOX_CONTROLLER_TOKEN": TOKEN}
    trust = {"SSL_CERT_FILE": str(pair["SANDBOX_TLS_CERT_FILE"])}
    arguments = ("controller", "--backend=local", f"--listen={port}")
    with user.spawn(*arguments, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(f"listening on {url}" in line for line in process.stderr)
            assert "certificate" in client(url, "list")[1]
            assert client(url, "create", "w", 2, **trust) == WORKED
            assert client(url, "dial", "w", 1, "controller", **trust)[0] == "conflict"
        finally:
            process.terminate()
        assert process.wait(PATIENCE) == 0


def test_a_controller_that_never_answers_is_a_timeout():
    with socket.create_server(("127.0.0.1", 0)) as hole, ThreadPoolExecutor() as threads:
        url = f"http://127.0.0.1:{hole.getsockname()[1]}"
        calls = (["list"], ["create", "w", 1], ["delete", "w"], ["dial", "w", 1, "controller"])
        for kind, text in threads.map(lambda words: client(url, *words), calls):
            assert kind == "timeout" and url in text


@pytest.mark.parametrize(
    "reply",
    [(None, None), (503, b"<h1>No upstream</h1>"), (200, b'{"type":"keepalive"}\n'), (200, b"")],
)
def test_a_create_without_the_controllers_answer_may_have_happened(reply):
    with scripted(reply) as (url, asked):
        assert client(url, "create", "w", 1)[0] == "lost"
    assert len(asked) == 1


def test_the_controllers_reason_is_passed_on():
    failure = {"type": "done", "http_status": 503, "error": {"message": "no image named i:2"}}
    lines = b'{"type":"keepalive"}\n' + json.dumps(failure).encode() + b"\n"
    with scripted((412, {"stamp": "s-1"}), (200, lines)) as (url, asked):
        outcome = client(url, "create", "w", 1, SANDBOX_WORKER_IMAGE="i:2")
    assert outcome == ["unavailable", "the controller: no image named i:2"]
    assert asked[1][1].endswith("stamp=s-1") and json.loads(asked[1][2])["image"] == "i:2"


def test_a_worker_of_another_revision_is_reported_with_both_and_deleted(controller):
    ours = controller.survey()["revision"]
    with (
        door_that_answers(OTHER_REVISION, b"f" * 16) as (address, knock),
        scripted((200, {"stamp": "s", "address": address}), (200, {"stamp": "s"})) as (url, asked),
    ):
        kind, text = client(url, "create", "w", 7)
    assert kind == "unavailable"
    assert f"revision mismatch: the service is at {ours} and the worker at {'f' * 16}" in text
    assert knock.result() == knock_with(secret_of("w"), ours, 7, nonce=knock.result()[24:40])
    assert [method for method, *_ in asked] == ["PUT", "DELETE"]


def test_a_stranger_at_a_workers_address_is_told_no_secret_and_given_no_channel(controller):
    revision = controller.survey()["revision"].encode()
    with door_that_answers(ADMITTED, revision, worker="stranger") as (address, knock):
        kind, text = client(controller.url, "dial", "w", 1, address)
    assert kind == "gone" and "is not its guest" in text
    assert secret_of("w") not in knock.result()


def test_a_worker_is_gone_if_it_is_unlisted_or_another_has_its_address(controller):
    with door_that_answers(WRONG_SECRET, b"") as (address, _):
        assert client(controller.url, "dial", "w", 1, address)[0] == "gone"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert client(controller.url, "dial", "w", 1, address)[0] == "gone"
        with scripted((200, {"stamp": "s", "workers": ["w"]})) as (url, _):
            assert client(url, "dial", "w", 1, address)[0] == "lost"


@pytest.mark.parametrize("token", ["", "short", TOKEN + "\r\nX: y"])
def test_it_does_not_start_without_a_good_token(user, token):
    done = user.berth("controller", "--backend=local", env={"SANDBOX_CONTROLLER_TOKEN": token})
    assert done.returncode == 1 and "SANDBOX_CONTROLLER_TOKEN must be" in done.stderr
    assert TOKEN not in done.stderr


def test_the_backend_must_be_named(user):
    done = user.berth("controller", "--backend=docker")
    assert done.returncode == 2 and "local or kubernetes" in done.stderr


def test_the_doctor_asks_the_controller(user, controller):
    done = user.berth("doctor", env=controller.settings())
    assert done.returncode == 0 and "takes the token and has 0" in done.stdout
    for setting, value, said in [
        ("SANDBOX_CONTROLLER_TOKEN", "x" * 16, "token is missing or wrong"),
        ("SANDBOX_CONTROLLER_URL", "controller:7711", "must look like http://"),
    ]:
        done = user.berth("doctor", env=controller.settings() | {setting: value})
        assert done.returncode == 1 and said in done.stdout
    with scripted((200, {"stamp": "s", "workers": [], "revision": "f" * 16})) as (url, _):
        done = user.berth("doctor", env=controller.settings() | {"SANDBOX_CONTROLLER_URL": url})
    assert f"warning  the controller is at revision {'f' * 16}" in done.stdout
