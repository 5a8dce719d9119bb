"""The service with a certificate."""

import hashlib
import http.client
import os
import signal
import socket
import subprocess

import pytest

from certificates import SecureService, certify
from commands import TIDY, Desk, finish
from harness import KEY, PATIENCE, QUICK, Service, wait_for
from ports import (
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


@pytest.fixture(scope="module")
def service(user):
    with SecureService(user, "DNS:*.sandbox.test,IP:127.0.0.1") as running:
        yield running


@pytest.fixture
def remote(service):
    """Commands that know only the URL, the key and whom to trust."""
    url = {"SANDBOX_URL": service.url, "SANDBOX_API_KEY": KEY}
    return Desk(service.account, **url, SSL_CERT_FILE=service.chain)


@pytest.fixture(scope="module")
def rental(service):
    with Rental(service) as made:
        yield start_server(made)


def test_a_pair_that_cannot_be_used_stops_the_start_and_is_named(user):
    chain, key = "SANDBOX_TLS_CERT_FILE", "SANDBOX_TLS_KEY_FILE"
    good = certify(user)
    for settings, cause in [
        ({chain: good[chain]}, "set both"),
        (good | {chain: "absent"}, "cannot read absent: No such file"),
        (good | {chain: good[key]}, "does not hold a usable certificate"),
        (good | {key: good[chain]}, "does not hold a private key"),
        (good | {key: certify(user)[key]}, "does not belong to"),
        (good | {key: certify(user, kind="ed25519")[key]}, "does not belong to"),
    ]:
        state = {"SANDBOX_STATE_DIR": user.folder()}
        result = user.berth("serve", "--listen=0", env=settings | QUICK | state)
        assert result.returncode == 1 and cause in result.stderr, result.stderr


def test_local_commands_work_though_the_certificate_names_another_host(account):
    with SecureService(account) as service:
        desk = Desk(account, service.state)
        assert desk.bash("echo kept | tee note") == "kept\n"
        assert desk.session in desk.ok("ls")
        assert f"https://api.sandbox.test:{service.port}" in desk.ok("status")
        assert "kept" in desk.ok("shell", "-s", desk.session, stdin=b"cat note\n")
        assert f"listening on https://127.0.0.1:{service.port}\n" in service.log
        assert f"E2B_API_URL=https://api.sandbox.test:{service.port}\n" in service.log

        by_url = {"SANDBOX_URL": f"https://127.0.0.1:{service.port}", "SANDBOX_API_KEY": KEY}
        refused = desk.berth("ls", env=by_url | {"SSL_CERT_FILE": service.chain})
        assert refused.returncode == 1 and "subject name" in refused.stderr


def test_serve_prints_what_an_e2b_program_needs_but_logs_no_key(user):
    with Service(user, SANDBOX_API_KEY="", **QUICK) as service:
        wait_for(lambda: "E2B_API_KEY" in service.log)
        key = (service.state / "key").read_text().strip()
        assert key not in service.log
    lines = [line for line in service.log.splitlines() if " export " in line]
    script = "\n".join([*lines, "echo $E2B_API_URL $E2B_SANDBOX_URL $E2B_API_KEY"])
    printed = subprocess.check_output(["sh", "-c", script], text=True)
    assert printed.split() == [service.url, service.url, key]


@pytest.mark.parametrize(("version", "accepted"), [("1_1", False), ("1_2", True), ("1_3", True)])
def test_only_tls_1_2_and_later_is_spoken(service, version, accepted):
    command = f"openssl s_client -tls{version} -cipher ALL@SECLEVEL=0 -connect 127.0.0.1:"
    arguments = f"{command}{service.port}".split()
    result = subprocess.run(arguments, input="", capture_output=True, text=True, check=False)
    assert (result.returncode == 0, "alert protocol version" in result.stderr) == (
        accepted,
        not accepted,
    )


def test_plain_http_gets_no_answer(service):
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        Service.send(service, "GET", "/healthz").getresponse()


def test_a_large_file_goes_both_ways(service):
    data = os.urandom(12 << 20)
    assert service.request("PUT", "/v1/sessions/large/files/data", data).status < 300
    assert service.request("GET", "/v1/sessions/large/files/data").body == data


def test_a_refusal_reaches_a_client_that_is_still_sending(service):
    assert service.request("POST", "/v1/run", bytes(4 << 20), key="wrong").status == 401


def test_events_are_live_and_a_disconnect_ends_the_code(service):
    with service.events("echo up; sleep 999", "bash") as events:
        assert next(event for event in events if event["type"] == "stdout")["text"] == "up\n"
        leased = service.pool()["leased"]
    wait_for(lambda: service.pool()["leased"] == leased - 1)


def test_ctrl_c_interrupts_the_code_and_its_last_output_arrives(remote):
    with remote.start("run", "-l", "bash", "-c", TIDY) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
        assert finish(process)[:2] == (-signal.SIGINT, "tidied\n")


def test_a_shell_works_and_its_session_is_free_once_its_client_has_died(remote):
    assert remote.berth("shell", stdin=b"exit 7\n").returncode == 7
    with remote.on_terminal("shell", "-s", remote.session) as screen:
        screen.type("echo kept >note; echo rea\\dy\r")
        screen.expect("ready")
    assert remote.bash("cat note") == "kept\n"


def test_a_port_is_reached_by_its_host_name(rental):
    data = os.urandom(1 << 20)
    seen = ask(rental, "/", token(rental), method="POST", body=data).json
    assert seen["sha256"] == hashlib.sha256(data).hexdigest()
    assert ["x-forwarded-proto", "https"] in seen["headers"]
    with send_raw(rental, "GET /events", token(rental)) as connection:
        read_until(connection, b"data: first\n\n")
    wait_for(lambda: ask(rental, "/holding", token(rental)).json == 0)


def test_an_upgraded_connection_half_closes(rental):
    with upgrade(rental, "/socket") as connection:
        read_until(connection, b"hello ")
        connection.sendall(b"there")
        socket.socket.shutdown(connection, socket.SHUT_WR)
        assert read_all(connection) == b"there bye"


def test_a_reset_is_seen_behind_bytes_that_nobody_reads(rental):
    abandon_a_full_connection(rental)


def test_a_stop_waits_for_no_idle_connection_and_delivers_the_last_reply(user):
    with (
        SecureService(user) as service,
        socket.create_connection(("127.0.0.1", service.port), PATIENCE) as silent,
        connect(service) as idle,
        service.events("echo up; sleep 0.5; echo last", "bash") as events,
    ):
        assert any(event["type"] == "stdout" for event in events)
        status = meanwhile(service.stop)
        assert list(events)[-1]["status"] == "ok"
        assert (status.result(), read_all(silent), read_all(idle)) == (0, b"", b"")
