"""What is left when a part of the service is stopped or killed."""

import http.client
import signal
from contextlib import suppress

import pytest

from harness import QUICK, Service, wait_for
from jails import LIGHT, Cgroup, Family, held


def wait_until_gone(processes):
    wait_for(lambda: not any(process.alive for process in processes), "the processes to end")


def last_event(events):
    """None if the stream broke."""
    with suppress(http.client.HTTPException, OSError):
        return [None, *events][-1]


@pytest.mark.parametrize("victim", ["service", "keeper", "controller"])
def test_killing_any_part_ends_every_worker(account, victim):
    with (
        Service(account, **LIGHT) as service,
        held(service, "{ setsid sleep 600 & }") as sandbox,
    ):
        family = Family(service)
        everybody = [family.service, *family.service.descendants()]
        assert sandbox.workload in everybody and family.zygotes()
        getattr(family, victim).kill()
        wait_until_gone(everybody)

        assert (last_event(sandbox.events) or {}).get("status") != "ok"
        assert service.process.wait() != 0
        assert victim == "service" or "the controller has died" in service.log


@pytest.mark.parametrize("victim", ["service", "controller"])
def test_the_keeper_removes_the_cgroups_of_what_was_killed(account, victim):
    with Cgroup(account) as cgroup, Service(account, wrapper=cgroup.wrapper, **QUICK) as service:
        with held(service):
            family = Family(service)
            assert cgroup.trees()
            getattr(family, victim).kill()
            wait_until_gone([family.keeper, family.service])
            wait_for(lambda: service.process.poll() is not None, "its last thread")
        assert not cgroup.trees()


def test_the_next_start_clears_what_is_left_when_all_are_killed_at_once(account):
    with Cgroup(account) as cgroup:
        with Service(account, wrapper=cgroup.wrapper, **QUICK) as first, held(first):
            family = Family(first)
            everybody = [family.service, *family.service.descendants()]
            for process in (family.keeper, family.controller, family.service):
                process.kill()
            wait_until_gone(everybody)
            first.process.wait()
        left = cgroup.trees()
        assert left

        if cgroup.version == 2:
            # No process may join it while it hands controllers down. This undoes that alone.
            for file in sorted(cgroup.folders[0].rglob("cgroup.subtree_control"), key=depth)[::-1]:
                file.write_text("-memory -pids -cpu")
        with Service(account, state=first.state, wrapper=cgroup.wrapper, **QUICK) as second:
            assert second.output("echo again", "bash") == "again\n"
            assert cgroup.trees() and not cgroup.trees() & left
        assert not cgroup.trees()


def depth(path):
    return len(path.parts)


def test_a_start_leaves_a_living_services_cgroups_alone(account):
    with Cgroup(account) as cgroup, Service(account, wrapper=cgroup.wrapper, **QUICK) as first:
        ours = cgroup.trees()
        # On v2 nothing else can be started in that cgroup, so nothing looks there.
        wrapper = cgroup.wrapper if cgroup.version == 1 else ()
        with held(first) as sandbox:
            assert account.berth("doctor", wrapper=wrapper).returncode == 0
            assert sandbox.finish()["status"] == "ok"
        assert cgroup.trees() == ours
        assert first.output("echo still", "bash") == "still\n"


def test_a_killed_zygote_is_replaced_and_its_kernels_live_on(account):
    with Service(account, **LIGHT) as service, held(service) as sandbox:
        family = Family(service)
        wait_for(lambda: service.pool()["idle"] and not service.pool()["creating"])
        (old,) = family.zygotes()
        old.kill()
        wait_until_gone([old])
        assert [service.output("print(6 * 7)") for _ in range(3)] == ["42\n"] * 3
        assert "the zygote has died" in service.log
        assert family.zygotes() and old not in family.zygotes()
        assert sandbox.finish()["status"] == "ok"


def test_a_killed_guest_fails_its_call_and_no_other(service):
    with held(service) as doomed, held(service) as other:
        doomed.guest.kill()
        wait_until_gone([doomed.workload])
        assert (last_event(doomed.events) or {}).get("status") != "ok"
        assert other.finish()["status"] == "ok"


def test_a_calls_processes_end_with_it(service):
    with held(service, "{ setsid nohup sleep 600 >/dev/null 2>&1 & }") as sandbox:
        everybody = [sandbox.guest, *sandbox.guest.descendants()]
        assert sandbox.finish()["status"] == "ok"
        wait_until_gone(everybody)


def test_sigterm_lets_a_call_finish_and_ends_one_that_does_not(account):
    with (
        Cgroup(account) as cgroup,
        Service(account, wrapper=cgroup.wrapper, **QUICK) as service,
        held(service) as short,
        held(service) as endless,
    ):
        family = Family(service)
        everybody = family.service.descendants()
        # As a supervisor sends it: to every process of the service.
        for process in (family.controller, family.keeper, family.service):
            process.kill(signal.SIGTERM)
        assert short.finish()["status"] == "ok"
        assert (last_event(endless.events) or {}).get("status") != "ok"

        assert service.process.wait() == 0
        assert not any(process.alive for process in everybody) and not cgroup.trees()
