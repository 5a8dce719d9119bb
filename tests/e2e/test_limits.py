"""Memory, processes, disk and CPU: under a cgroup, and under the rlimits that stand in for one."""

import shlex
from contextlib import contextmanager

import pytest

from harness import QUICK, Service, wait_for
from jails import LIGHT, MIB, Cgroup, Family, held, places, read, without_cgroups

LIMITS = {
    "SANDBOX_WORKER_MEMORY_BYTES": "256M",
    "SANDBOX_WORKER_PIDS": 40,
    "SANDBOX_WORKER_DISK_BYTES": "16M",
}
languages = pytest.mark.parametrize("language", ["python", "bash"])


@contextmanager
def in_cgroup(account, **settings):
    with (
        Cgroup(account) as cgroup,
        Service(account, wrapper=cgroup.wrapper, SANDBOX_REQUIRE_CGROUP="true", **settings) as it,
    ):
        yield it


@pytest.fixture(scope="module")
def with_cgroup(account):
    with in_cgroup(account, **LIGHT, **LIMITS) as service:
        yield service


@pytest.fixture(scope="module")
def with_rlimits(account):
    with Service(account, wrapper=without_cgroups(), **LIGHT, **LIMITS) as service:
        yield service


@pytest.fixture(params=["with_cgroup", "with_rlimits"])
def limited(request, account):
    return request.getfixturevalue(request.param)


def run(service, language, code, prefix=""):
    """Runs Python code in a kernel, or under bash. Afterwards the service must still work."""
    if language == "bash":
        code = f"{prefix}python3 -IS -c {shlex.quote(code)}"
    reply = service.run(code, language)
    assert service.output("echo unharmed", "bash") == "unharmed\n"
    return reply


def notices(reply):
    return " ".join(reply.get("notices", ()))


def assert_killed_for(reply, setting):
    assert (reply["status"], reply["error"]["name"]) == ("killed", "MemoryLimit"), reply
    assert "memory" in reply["error"]["value"] and setting in reply["error"]["value"]


GREEDY = "print('before', flush=True); kept = b'x' * (400 << 20)"
CROWD = """
import os, time
print('before', flush=True)
for _ in range(8):
    if os.fork() == 0:
        kept = b'x' * (50 << 20)
        break
time.sleep(600)
"""


@languages
def test_code_within_the_limits_hears_nothing_of_them(limited, language):
    reply = run(limited, language, "open('file', 'wb').write(b'x' * (1 << 20)); b = b'x' * 10**7")
    assert reply["status"] == "ok" and not notices(reply)


@languages
def test_one_process_past_the_memory_limit_is_killed(with_cgroup, language):
    reply = run(with_cgroup, language, GREEDY)
    assert_killed_for(reply, "256 MiB (SANDBOX_WORKER_MEMORY_BYTES)")
    assert reply["stdout"] == "before\n"


def test_sudo_does_not_lift_the_memory_limit(root):
    with in_cgroup(root, **QUICK, **LIMITS) as service:
        assert_killed_for(run(service, "bash", GREEDY, "sudo "), "SANDBOX_WORKER_MEMORY_BYTES")


@languages
def test_under_rlimits_an_allocation_past_the_limit_fails(with_rlimits, language):
    reply = run(with_rlimits, language, GREEDY)
    assert reply["status"] == "error"
    if language == "python":
        assert reply["error"]["name"] == "MemoryError"
        assert "SANDBOX_WORKER_MEMORY_BYTES" in notices(reply)
    else:
        assert "MemoryError" in reply["stderr"]


@languages
def test_processes_that_together_pass_the_memory_limit_are_killed(limited, language):
    reply = run(limited, language, CROWD)
    assert_killed_for(reply, "SANDBOX_WORKER_MEMORY_BYTES")
    assert reply["stdout"] == "before\n"


def test_files_count_toward_a_cgroups_memory_and_the_guest_survives_them(account):
    with in_cgroup(account, **QUICK, SANDBOX_WORKER_MEMORY_BYTES="32M") as service:
        reply = service.run("head -c 100M /dev/zero >big", "bash")
        assert_killed_for(reply, "SANDBOX_WORKER_MEMORY_BYTES")
        assert reply["files"] == ["big"]


def test_all_sandboxes_together_are_bounded_and_the_greedy_one_pays(account):
    settings = {**QUICK, "SANDBOX_TOTAL_MEMORY_BYTES": "200M"}
    with (
        in_cgroup(account, **settings) as service,
        held(service, "head -c 100M /dev/zero >ballast") as neighbour,
    ):
        reply = service.run("kept = b'x' * (150 << 20)")
        assert_killed_for(reply, "SANDBOX_TOTAL_MEMORY_BYTES")
        assert neighbour.finish()["status"] == "ok"


def test_the_total_follows_the_memory_of_the_services_own_cgroup(account):
    with Cgroup(account) as cgroup:
        file = "memory.max" if cgroup.version == 2 else "memory.limit_in_bytes"
        (cgroup.folders[0] / file).write_text(str(800 * MIB))
        assert "together may use 0.6 GiB" in account.berth("doctor", wrapper=cgroup.wrapper).stdout


FORKS = """
import os, time
count = 0
try:
    while count < 200:
        if os.fork() == 0:
            time.sleep(600)
        count += 1
except BlockingIOError:
    print(count)
"""


@languages
def test_forks_stop_at_the_limit_and_the_reply_names_it(limited, language):
    reply = run(limited, language, FORKS)
    assert 30 <= int(reply["stdout"]) < 40
    assert "40 processes and threads (SANDBOX_WORKER_PIDS)" in notices(reply)


def test_sandboxes_leave_the_service_half_of_its_own_cgroups_pids(user):
    with Cgroup(user) as cgroup:
        (limit,) = (path for folder in cgroup.folders for path in folder.glob("pids.max"))
        limit.write_text("160")  # as systemd's TasksMax does
        with Service(user, wrapper=cgroup.wrapper, **QUICK) as service:
            assert 40 < int(run(service, "bash", FORKS)["stdout"]) < 80


def test_a_sandbox_with_no_pids_left_still_gives_up_its_files(limited):
    reply = limited.run(FORKS + "open('kept', 'w').write('x')", get=["kept"])
    assert reply["files"] == ["kept"] and "kept" not in notices(reply)


@pytest.mark.parametrize("folder", ["/home/user", "/tmp", "/dev/shm", "/usr/local/lib"])
def test_every_writable_folder_shares_the_disk_limit(limited, folder):
    sudo = "sudo " * (limited.account.kind == "root")
    fill = f"head -c 10M /dev/zero >/var/tmp/first; {sudo}dd if=/dev/zero of={folder}/big bs=1M "
    reply = limited.run(f"{fill} count=10", "bash")
    assert reply["status"] == "error" and "No space left on device" in reply["stderr"]
    assert "16 MiB (SANDBOX_WORKER_DISK_BYTES)" in notices(reply)


def test_empty_files_fill_the_disk_too(limited):
    reply = limited.run("for n in range(5000): open(f'/tmp/{n}', 'w').close()")
    assert "No space left on device" in reply["error"]["value"]
    assert "SANDBOX_WORKER_DISK_BYTES" in notices(reply)


def test_a_busy_sandbox_is_slowed_to_its_share_and_the_reply_says_so(account):
    # It spins until it has been held back often enough, however loaded the machine is.
    with (
        Cgroup(account) as cgroup,
        Service(account, wrapper=cgroup.wrapper, **QUICK, SANDBOX_WORKER_CPUS="0.05") as service,
        held(service, "{ while :; do :; done & }") as sandbox,
    ):

        def throttled():
            texts = (f.read_text() for f in cgroup.folders[-1].glob("*/workers/w-*/cpu.stat"))
            return max(int(text.partition("nr_throttled ")[2].split()[0]) for text in texts)

        before = throttled()
        wait_for(lambda: throttled() >= before + 5, "the sandbox to be throttled")
        assert "0.05 CPUs (SANDBOX_WORKER_CPUS)" in notices(sandbox.finish())


def test_workloads_are_beneath_the_services_cgroup_and_apart_from_their_guest(account):
    def memory_cgroup(process):
        paths = dict(line.split(":", 2)[1:] for line in process.read("cgroup").splitlines())
        return paths.get("memory") or paths[""]

    with (
        Cgroup(account) as cgroup,
        Service(account, wrapper=cgroup.wrapper, **QUICK) as service,
        held(service) as sandbox,
    ):
        (tree,) = cgroup.trees()
        workers = f"/{cgroup.folders[0].name}/{tree}/workers/"
        assert memory_cgroup(sandbox.guest).endswith(workers + "guests")
        assert workers + "w-" in memory_cgroup(sandbox.workload)
        assert workers not in memory_cgroup(Family(service).service)


def test_a_workload_is_the_first_choice_of_the_oom_killer(limited):
    def probe():
        return [int(read(f"/proc/{who}/oom_score_adj")) for who in ("self", 1)]

    for place in places(limited):
        workload, guest = place(probe)
        assert guest < workload == 1000


def test_only_the_fallback_is_announced(with_cgroup, with_rlimits):
    assert "fall back to rlimits" in with_rlimits.log
    assert "rlimits" not in with_cgroup.log
