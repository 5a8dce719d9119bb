"""The Debian package, installed and started by systemd."""

import json
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE, QUICK, wait_for
from jails import Process

GREEDY = "python3 -IS -c 'b\"x\" * (200 << 20)'"
DIAGNOSIS = "systemctl list-jobs; ps axf | tail -n 25; journalctl -n 20 -u berth"
DROP_INS = Path("/etc/systemd/system/berth.service.d")


def run(*command):
    done = subprocess.run(["timeout", str(PATIENCE), *command], capture_output=True, text=True)
    assert done.returncode == 0, f"{done}\n{subprocess.getoutput(DIAGNOSIS)}"
    return done.stdout


def unit(name):
    return run("systemctl", "show", "--value", f"--property={name}", "berth").strip()


def cell(code, language="python"):
    command = ["berth", "run", "--json", "-l", language, "-c", code]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=PATIENCE).stdout)


@pytest.fixture(scope="module", autouse=True)
def package():
    settings = {**QUICK, "SANDBOX_WORKER_MEMORY_BYTES": "128M"}
    Path("/etc/berth").mkdir()
    Path("/etc/berth/berth.env").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    # The machine has no network, and lacks pandas, Node and others that only sandboxes use.
    run("dpkg", "--force-depends", "--force-confold", "--install", BUILD / "berth.deb")
    yield
    run("dpkg", "--purge", "berth")


def assert_memory_is_limited():
    before = unit("MainPID")
    reply = cell(GREEDY, "bash")
    assert (reply["status"], reply["error"]["name"]) == ("killed", "MemoryLimit"), reply
    assert (unit("ActiveState"), unit("MainPID")) == ("active", before)


def test_the_package_starts_as_its_own_user_and_enforces_limits_by_cgroup():
    assert unit("ActiveState") == "active", run("journalctl", "-u", "berth")
    service = Process.of(int(unit("MainPID")))
    assert set(service.status["Uid"]) == {str(pwd.getpwnam("berth").pw_uid)}
    assert "/berth.service/berth." in service.read("cgroup")
    assert cell("print(6 * 7)")["stdout"] == "42\n"
    assert_memory_is_limited()


def test_a_sessions_files_outlast_a_restart_and_a_crash_of_the_unit():
    in_session = ("berth", "run", "--session", "kept", "-l", "bash", "-c")
    run(*in_session, "echo one >file")
    run("systemctl", "restart", "berth")
    run(*in_session, "echo two >>file")
    run("systemctl", "kill", "--signal=KILL", "berth")
    wait_for(lambda: unit("NRestarts") == "1" and unit("ActiveState") == "active", "a restart")
    assert run(*in_session, "cat file") == "one\ntwo\n"
    assert_memory_is_limited()


def test_the_drop_in_for_root_brings_sudo():
    DROP_INS.mkdir()
    try:
        shutil.copy("/usr/share/berth/as-root.conf", DROP_INS)
        run("systemctl", "daemon-reload")
        run("systemctl", "restart", "berth")
        assert cell("sudo id -u", "bash")["stdout"] == "0\n"
        assert_memory_is_limited()
    finally:
        shutil.rmtree(DROP_INS)
