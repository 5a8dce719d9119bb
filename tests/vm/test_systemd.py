"""Berth under systemd on cgroup v2, started in the ways that the manual and the doctor name."""

import re
import shlex
import subprocess
from pathlib import Path

from harness import PATIENCE, QUICK, Service, wait_for
from jails import Process, held

SMALL = {**QUICK, "SANDBOX_WORKER_MEMORY_BYTES": "64M"}
GREEDY = "python3 -IS -c 'b\"x\" * (100 << 20)'"


def systemctl(*args):
    command = ["systemctl", *args]
    return subprocess.check_output(command, text=True, timeout=PATIENCE).strip()


def assert_limited_by_cgroup(service):
    assert "rlimits" not in service.log
    reply = service.run(GREEDY, "bash")
    assert (reply["status"], reply["error"]["name"]) == ("killed", "MemoryLimit"), reply
    assert service.output("echo unharmed", "bash") == "unharmed\n"


def test_a_delegated_scope_gives_every_limit(account):
    doctor = account.berth("doctor", launcher=account.in_scope("-p", "Delegate=yes"))
    assert doctor.returncode == 0 and "limits by cgroup v2" in doctor.stdout, doctor
    assert "not enforced" not in doctor.stdout


def test_without_delegation_rlimits_hold_and_the_doctors_remedy_brings_the_cgroup(account):
    # As in a terminal, the cgroup also holds whoever started Berth.
    doctor = account.berth("doctor", launcher=[*account.in_scope(), "setsid", "--fork", "--wait"])
    remedy = re.search(r"fall back to rlimits.*\n +Remedy: (.*) berth serve", doctor.stdout)
    assert doctor.returncode == 0 and remedy, doctor

    with Service(account, launcher=["env"], **SMALL) as service:
        assert "fall back to rlimits" in service.log
        assert "MemoryError" in service.run(GREEDY, "bash")["stderr"]

    launcher = ["env", f"XDG_RUNTIME_DIR=/run/user/{account.uid}", *shlex.split(remedy[1])]
    with Service(account, launcher=launcher, **SMALL) as service:
        assert_limited_by_cgroup(service)


def test_limits_outlast_a_reload_of_systemd(account):
    with Service(account, **SMALL) as service:
        systemctl("daemon-reload")
        assert_limited_by_cgroup(service)


def test_a_killed_service_leaves_no_sandbox_and_no_scope(account):
    with Service(account, **QUICK) as service, held(service) as sandbox:
        path = Process.of(service.process.pid).read("cgroup").partition("::")[2]
        scope = path.partition(".scope")[0] + ".scope"
        service.kill()
        wait_for(lambda: not sandbox.workload.alive and not sandbox.guest.alive)
        wait_for(lambda: not Path("/sys/fs/cgroup" + scope).exists(), "the scope to go")
