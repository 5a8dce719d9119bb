"""Starting the service: its settings, its key and its state folder."""

import re
import socket

import pytest

from harness import QUICK, Service
from running import quick_service


def refused_start(account, *args, **settings):
    env = {**QUICK, "SANDBOX_STATE_DIR": account.folder(), "SANDBOX_LISTEN": "127.0.0.1:0"}
    result = account.berth("serve", *args, env={**env, **settings})
    assert result.returncode == 1 and "listening" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    "name, value",
    [
        ("SANDBOX_ZYGOTE", "maybe"),
        ("SANDBOX_WARM_POOL_MIN", "-1"),
        ("SANDBOX_WARM_POOL_MIN", "1.5"),
        ("SANDBOX_WARM_POOL_MIN", "33"),
        ("SANDBOX_POOL_MAX_ALLOCATED", "0"),
        ("SANDBOX_CELL_TIMEOUT_SECONDS", "2m"),
        ("SANDBOX_WORKER_MEMORY_BYTES", "4096"),
        ("SANDBOX_WORKER_MEMORY_BYTES", "1,5G"),
        ("SANDBOX_WORKER_CPUS", "500m"),
        ("SANDBOX_LEASE_HEARTBEAT_SECONDS", "900"),
        ("SANDBOX_API_KEY", "two words"),
    ],
)
def test_a_bad_value_stops_the_start_and_is_named(user, name, value):
    assert name in refused_start(user, **{name: value})


def test_a_second_allow_adds_to_the_first(user):
    class Allowing(Service):
        def _launch(self, *args, **options):
            super()._launch(*args, "--allow=a.test", "--allow=b.test", **options)

    def status(host):
        body = {"language": "bash", "code": "true", "allow": [host]}
        return service.request("POST", "/v1/run", body).status

    with Allowing(user, **QUICK, SANDBOX_ALLOW="c.test") as service:
        assert [status(f"{name}.test") for name in "abc"] == [200, 200, 400]


def test_a_misspelt_setting_gets_a_warning(user):
    with quick_service(user, SANDBOX_WARM_POOL_MINIMUM=2) as service:
        assert "SANDBOX_WARM_POOL_MINIMUM is not a setting" in service.log


@pytest.mark.parametrize(
    "text",
    [
        "SANDBOX_CELL_OUTPUT_BYTES=1K",
        "\ufeff# saved on Windows\r\n\r\nSANDBOX_CELL_OUTPUT_BYTES = 1024 # bytes\r\n",
        'OTHER="program"\nexport SANDBOX_CELL_OUTPUT_BYTES="1 KiB"\n',
    ],
)
def test_an_env_file_is_read_as_people_save_it(user, text):
    path = user.folder() / "berth.env"
    path.write_bytes(text.encode())
    result = user.berth("run", "--env-file", path, "-l", "bash", "-c", "printf %01030d")
    assert "[... 6 bytes cut" in result.stdout


@pytest.mark.parametrize(
    "data, words",
    [
        (b"\r\nSANDBOX_ZYGOT=false", "line 2: SANDBOX_ZYGOT is not a setting"),
        (b"SANDBOX_ZYGOTE: false", "line 1: expected NAME=VALUE"),
        (b'SANDBOX_API_KEY="abc', "quotes"),
        ("SANDBOX_ZYGOTE=false".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_fault_in_an_env_file_is_located(user, data, words):
    path = user.folder() / "berth.env"
    path.write_bytes(data)
    assert words in refused_start(user, "--env-file", path)


def test_the_default_address_is_loopback(user):
    assert re.search(r"SANDBOX_LISTEN\W+127\.0\.0\.1:7710", user.berth("serve", "--help").stdout)


def test_a_key_is_generated_once_kept_private_and_demanded(account):
    with quick_service(account, SANDBOX_API_KEY="") as service:
        path = service.state / "key"
        key = path.read_text().strip()
        assert re.fullmatch("e2b_[0-9a-f]{40}", key) and key not in service.log
        assert path.stat().st_mode & 0o777 == 0o600
        assert service.request("GET", "/v1/pool", key=None).status == 401
    with quick_service(account, SANDBOX_API_KEY="", state=service.state) as again:
        assert again.request("GET", "/v1/pool", key=key).status == 200


def test_a_second_service_on_one_state_folder_is_refused_and_harms_nothing(account):
    with quick_service(account) as service:
        errors = refused_start(account, SANDBOX_STATE_DIR=service.state)
        assert "another service is using it" in errors
        assert service.berth("run", "-l", "bash", "-c", "echo ok").stdout == "ok\n"
        status = service.pool()
        assert status["wait_seconds"]["count"] == 1 and not status["evictions"]["died"]


def test_an_address_that_cannot_be_used_is_named_with_the_reason(user):
    assert "from 0 to 65535" in refused_start(user, SANDBOX_LISTEN="127.0.0.1:99999")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        errors = refused_start(user, SANDBOX_LISTEN=address)
    assert address in errors and "in use" in errors


def test_commands_are_not_misled_by_what_a_killed_service_left(user):
    with quick_service(user) as service:
        service.kill()
    assert "no service is running" in service.berth("status").stderr
    assert service.berth("run", "-l", "bash", "-c", "echo ok").stdout == "ok\n"
