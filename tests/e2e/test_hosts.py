"""Hosts that lack something: Berth refuses to start or says what is weaker, and doctor helps."""

import subprocess

import pytest

from harness import QUICK, Service
from jails import Cgroup, without_cgroups, without_namespaces

SERVE = ("serve", "--listen=127.0.0.1:0")


@pytest.mark.parametrize("kind", ["user", "pid", "mnt", "net", "ipc", "uts", "cgroup"])
def test_without_a_kind_of_namespace_no_code_runs(user, kind):
    berth = without_namespaces(user, kind)
    for command in (SERVE, ("run", "-l", "bash", "-c", "echo ran")):
        refused = berth(*command)
        assert refused.returncode != 0 and not refused.stdout
        assert "cannot isolate code" in refused.stderr and "berth doctor" in refused.stderr


def test_a_host_that_lacks_only_an_unused_namespace_is_fine(user):
    assert without_namespaces(user, "time")("run", "-l", "bash", "-c", "echo ran").stdout == "ran\n"


def test_doctor_gives_the_remedy_for_user_namespaces_that_are_switched_off(user):
    doctor = without_namespaces(user, "user")("doctor")
    assert doctor.returncode == 1 and "sysctl user.max_user_namespaces=" in doctor.stdout


def test_doctor_reports_the_fallback_with_its_remedy(account):
    doctor = account.berth("doctor", wrapper=without_cgroups())
    assert doctor.returncode == 0
    assert "fall back to rlimits" in doctor.stdout and "Delegate=yes" in doctor.stdout


def test_a_required_cgroup_that_is_missing_stops_the_start(account):
    env = {"SANDBOX_REQUIRE_CGROUP": "true", "SANDBOX_STATE_DIR": account.folder()}
    refused = account.berth(*SERVE, env=env, wrapper=without_cgroups())
    assert refused.returncode != 0 and "SANDBOX_REQUIRE_CGROUP" in refused.stderr


def test_somebody_elses_cgroup_means_the_fallback(root, user):
    with Cgroup(root) as cgroup, Service(user, wrapper=cgroup.wrapper, **QUICK) as service:
        assert "fall back to rlimits" in service.log and "not delegated" in service.log
        assert not cgroup.trees()


def test_a_cgroup_shared_with_other_processes_serves_on_v1_but_not_on_v2(account):
    with Cgroup(account) as cgroup:
        command = [*cgroup.wrapper, "sh", "-c", "echo; exec cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            with Service(account, wrapper=cgroup.wrapper, **QUICK) as service:
                said = "fall back to rlimits" in service.log and "shared with other" in service.log
                assert said == (cgroup.version == 2) != bool(cgroup.trees())
                assert service.output("echo works", "bash") == "works\n"
        assert not cgroup.trees()


def test_a_cgroup_can_be_used_again_after_a_clean_stop(account):
    with Cgroup(account) as cgroup:
        for _ in range(2):
            doctor = account.berth("doctor", wrapper=cgroup.wrapper)
            assert f"limits by cgroup v{cgroup.version}" in doctor.stdout and not cgroup.trees()
