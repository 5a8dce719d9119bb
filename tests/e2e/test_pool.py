"""The pool, through the real service."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import ROOT, require, wait_for
from jails import Process
from running import next_of, quick_service, refusal

ECHO = {"language": "bash", "code": "echo ok"}


class Caller:
    """A call that holds its place in the queue, and then its worker, until it leaves."""

    def __init__(self, service, member=None):
        self._stack = ExitStack()
        headers = {"Berth-Member": member} if member else {}
        code = "echo up; sleep 999"
        self.events = self._stack.enter_context(service.events(code, "bash", headers))

    def runs(self):
        assert next_of(self.events, "stdout")["text"] == "up\n"
        return self

    def waits_at(self, position):
        assert next(self.events) == {"type": "queued", "position": position}
        return self

    def leave(self):
        self._stack.close()


@pytest.fixture
def start(user):
    """Starts a service with this policy. Its `call` makes a Caller, who leaves before it stops."""
    with ExitStack() as stack:

        def start_service(**policy):
            settings = {f"SANDBOX_{name.upper()}": value for name, value in policy.items()}
            settings = {"SANDBOX_ACQUIRE_WAIT_SECONDS": 600, **settings}
            service = stack.enter_context(quick_service(user, **settings))

            def call(member=None):
                caller = Caller(service, member)
                stack.callback(caller.leave)
                return caller

            service.call = call
            return service

        yield start_service


def shows(service, **counts):
    wait_for(lambda: counts.items() <= service.pool().items(), counts)


def edit(service, **fields):
    return service.request("PUT", "/v1/pool/policy", fields)


def policy_of(service):
    return service.request("GET", "/v1/pool/policy").json


def busy(service, **options):
    response = service.request("POST", "/v1/run", ECHO, **options)
    assert int(response.headers["Retry-After"]) >= 1
    return refusal(response, 429, "busy")


def guests(service):
    family = Process.of(service.process.pid).descendants()
    # The controller is the first of a namespace too, which holds those of the jails.
    firsts = {one for one in family if one.status.get("NSpid", [])[-1:] == ["1"]}
    return [one.pid for one in firsts if firsts.isdisjoint(one.descendants())]


def footprint(service):
    """What the service has on the host, or None until its workers have settled."""
    with suppress(FileNotFoundError, ProcessLookupError):
        family = Process.of(service.process.pid).descendants()
        if sum(one.stands_by for one in family) != len(guests(service)):
            return None
        pids = [service.process.pid, *(one.pid for one in family)]
        cgroups = "".join(Path(f"/proc/{pid}/cgroup").read_text() for pid in pids)
        ours = set(re.findall(r"berth\.[^/\n]+", cgroups))
        return {
            "processes": len(pids),
            "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
            "mounts": sum(Path(f"/proc/{pid}/mountinfo").read_text().count("\n") for pid in pids),
            "cgroups": sum(
                bool(ours & set(Path(folder).parts)) for folder, *_ in os.walk("/sys/fs/cgroup")
            ),
        }


def test_300_callers_on_a_ceiling_of_4_all_get_an_answer_and_leave_nothing(account):
    require(os.geteuid() == 0, "needs root, to count the service's descriptors")
    settings = {"SANDBOX_ZYGOTE": "true", "SANDBOX_WARM_POOL_MIN": 2}
    settings |= {"SANDBOX_POOL_MAX_ALLOCATED": 4, "SANDBOX_BURST_IDLE_TTL_SECONDS": 1}
    together = threading.Barrier(300)

    def call(number):
        together.wait()
        code = f"import os\nprint({number}, os.listdir())\nopen('mark', 'w').close()"
        return service.request("POST", "/v1/run", {"code": code})

    def is_back():
        now = footprint(service)
        return now and all(now[kind] <= before[kind] for kind in before)

    with quick_service(account, **settings) as service, ThreadPoolExecutor(300) as threads:
        before = wait_for(lambda: footprint(service))
        calls = [threads.submit(call, number) for number in range(300)]

        def all_done_within_the_ceiling():
            assert service.pool()["allocated"] <= 4
            return all(one.done() for one in calls)

        wait_for(all_done_within_the_ceiling)
        responses = [one.result() for one in calls]
        for number, response in enumerate(responses):
            if response.status == 200:
                assert response.json["stdout"] == f"{number} []\n"
            else:
                assert "SANDBOX_" in refusal(response, 429, "busy")
                assert response.headers["Retry-After"]

        shows(service, allocated=2, idle=2, leased=0, queued=0)
        status = service.pool()
        served = sum(response.status == 200 for response in responses)
        assert served == status["execution_seconds"]["count"] >= 4
        assert sum(status["refusals"].values()) == 300 - served
        assert {reason for reason, count in status["evictions"].items() if count} == {"surplus"}
        wait_for(is_back, f"a footprint of {before}")


def test_callers_are_served_in_the_order_that_they_came(start):
    service = start(pool_max_allocated=1)
    holder = service.call().runs()
    for waiter in [service.call().waits_at(position) for position in range(1, 5)]:
        holder.leave()
        holder = waiter.runs()


def test_a_member_at_its_cap_holds_up_nobody_else(start):
    service = start(warm_pool_min=5, max_concurrent_per_member=1)
    first = service.call("ann").runs()
    second = service.call("ann").waits_at(1)
    for member in ("bob", None, None):
        service.call(member).runs()
    shows(service, leased=4, queued=1)
    first.leave()
    second.runs()


def test_a_wait_of_0_takes_a_new_worker_but_waits_for_no_busy_one(start):
    service = start(warm_pool_min=0, pool_target_idle=0, pool_max_allocated=2)
    edit(service, acquire_wait_seconds=0, max_concurrent_per_member=1)
    service.call("ann").runs()
    assert "SANDBOX_MAX_CONCURRENT_PER_MEMBER" in busy(service, headers={"Berth-Member": "ann"})
    service.call().runs()
    assert "SANDBOX_POOL_MAX_ALLOCATED" in busy(service)


def test_a_wait_that_runs_out_is_429_also_in_a_stream_that_has_begun(start):
    service = start(pool_max_allocated=1, acquire_wait_seconds=1)
    service.call().runs()
    waiter = service.call().waits_at(1)
    assert "SANDBOX_ACQUIRE_WAIT_SECONDS" in busy(service)
    done = next_of(waiter.events, "done")
    assert (done["status"], done["http_status"], done["retry_after"]) == ("failed", 429, 1)


def test_a_full_queue_refuses_until_a_caller_disconnects(start):
    service = start(pool_max_allocated=1, acquire_queue_max=1)
    holder = service.call().runs()
    waiter = service.call().waits_at(1)
    assert "SANDBOX_ACQUIRE_QUEUE_MAX" in busy(service)
    waiter.leave()
    shows(service, queued=0)
    successor = service.call().waits_at(1)
    holder.leave()
    successor.runs()
    assert service.pool()["wait_seconds"]["count"] == 2


def test_an_edit_of_some_fields_makes_one_version_and_takes_effect(start):
    service = start()
    changes = {"warm_pool_min": 3, "acquire_queue_max": 9}
    expected = {**policy_of(service), **changes, "version": 2}
    assert edit(service, version=1, **changes).json == expected == policy_of(service)
    shows(service, idle=3)


def test_a_stale_or_inconsistent_edit_changes_nothing(start):
    service = start()
    policy = edit(service, warm_pool_min=2).json
    assert "version 2" in refusal(edit(service, version=1, warm_pool_min=1), 409, "conflict")
    for bad in ({"pool_max_allocated": 1}, {"warm_pool_min": -1}, {"minimum": 1}):
        message = refusal(edit(service, acquire_queue_max=5, **bad), 400, "invalid_request")
        assert next(iter(bad)) in message
    assert policy_of(service) == policy


def test_an_edit_survives_a_kill_and_other_fields_follow_the_environment(account):
    with quick_service(account) as service:
        edited = edit(service, warm_pool_min=2).json
        service.kill()
    with quick_service(account, state=service.state, SANDBOX_ACQUIRE_QUEUE_MAX=7) as again:
        assert policy_of(again) == {**edited, "acquire_queue_max": 7}
        assert again.pool()["idle"] == 2


def test_lowering_the_bounds_under_load_interrupts_nobody(start):
    service = start(warm_pool_min=3, pool_max_allocated=3, max_concurrent_per_member=3)
    holders = [service.call("ann").runs() for _ in range(3)]
    waiters = [service.call().waits_at(position) for position in (1, 2)]
    lower = {"pool_max_allocated": 1, "acquire_queue_max": 1, "max_concurrent_per_member": 1}
    assert edit(service, warm_pool_min=1, **lower).status == 200
    assert "SANDBOX_ACQUIRE_QUEUE_MAX" in busy(service)

    for left in (3, 2, 1):
        shows(service, allocated=left, leased=left, queued=2)
        holders.pop().leave()
    for waiter in waiters:
        waiter.runs().leave()
    shows(service, allocated=1, idle=1)
    assert service.pool()["evictions"]["over_ceiling"] == 2


def test_raising_the_ceiling_serves_those_who_wait(start):
    service = start(pool_max_allocated=1)
    service.call().runs()
    waiter = service.call().waits_at(1)
    edit(service, pool_max_allocated=2)
    waiter.runs()


def test_a_dead_idle_worker_is_replaced_before_a_caller_meets_it(account):
    with quick_service(account) as service:
        (guest,) = guests(service)
        os.kill(guest, signal.SIGKILL)
        wait_for(lambda: service.pool()["evictions"]["died"] == 1)
        shows(service, allocated=1, idle=1)
        assert service.output("echo ok", "bash") == "ok\n"


def test_a_worker_that_dies_under_a_call_is_an_error_and_its_lease_ends(start):
    service = start(pool_max_allocated=1)
    caller = service.call().runs()
    os.kill(*guests(service), signal.SIGKILL)
    done = next_of(caller.events, "done")
    assert (done["status"], done["error"]["code"]) == ("failed", "worker_lost")
    assert "exit_code" not in done and service.output("echo ok", "bash") == "ok\n"


def test_status_shows_the_workers_and_the_symptom_with_its_remedy(start):
    service = start(pool_max_allocated=1, acquire_wait_seconds=0)
    service.call().runs()
    for _ in range(3):
        busy(service)
    status = json.loads(service.berth("status", "--json").stdout)
    assert (status["leased"], status["symptom"]["code"]) == (1, "ceiling_too_low")
    text = service.berth("status").stdout
    assert "1 of at most 1: 0 idle, 1 leased" in text and "3 ceiling" in text
    assert status["symptom"]["remedy"] in text


def test_metrics_pass_promtool_and_count_what_happened(start):
    service = start()
    service.output("true", "bash")
    text = service.request("GET", "/metrics").body.decode()
    assert "berth_pool_leases_total 1\n" in text
    assert "berth_pool_execution_seconds_count 1\n" in text
    require(shutil.which("promtool"), "needs promtool")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_the_manual_names_every_field_reason_and_metric(start):
    service = start()
    status = service.pool()
    metrics = re.findall(r"TYPE berth_pool_(\w+)", service.request("GET", "/metrics").body.decode())
    names = {*status, *status["policy"], *status["sizing"], *status["evictions"], *metrics}
    names |= set(status["refusals"])
    assert names - set(re.findall(r"`(\w+)", (ROOT / "docs/pool.md").read_text())) == set()
