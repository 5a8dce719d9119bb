"""What keeps the workload from the guest, the service, the zygote and other sandboxes."""

import ctypes
import os
import random
import resource
import signal
import time

import pytest

from harness import QUICK, Service, require
from jails import LIGHT, Family, Place, everywhere, held, in_own_mounts, outcome, read, syscall

inside = everywhere()

RANGE = 65536


def reach_for(ptrace, pid):
    """Ways to get at a process. Without a pid they are tried on a child, as a control."""
    if not pid and (pid := os.fork()) == 0:
        time.sleep(600)
    opens = {
        name: outcome(os.open, f"/proc/{pid}/{name}", os.O_RDONLY)
        for name in ("mem", "environ", "exe", "root", "cwd", "fd/0", "ns/user")
    }
    return opens | {
        "ptrace": outcome(syscall, ptrace, 0x4206, pid),  # PTRACE_SEIZE
        "renice": outcome(os.setpriority, os.PRIO_PROCESS, pid, 19),
        "affinity": outcome(os.sched_setaffinity, pid, os.sched_getaffinity(0)),
        "scheduler": outcome(os.sched_setscheduler, pid, os.SCHED_IDLE, os.sched_param(0)),
    }


def test_the_guest_cannot_be_read_traced_or_slowed(inside):
    ptrace = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"ptrace")
    assert set(inside(reach_for, ptrace, 0).values()) == {"done"}
    assert set(inside(reach_for, ptrace, 1).values()) == {"EACCES", "EPERM"}


def test_the_guests_limits_cannot_be_lowered(inside):
    def probe():
        return [outcome(resource.prlimit, pid, resource.RLIMIT_NOFILE, (9, 9)) for pid in (1, 0)]

    assert inside(probe) == ["EPERM", "done"]


def test_no_signal_stops_or_ends_the_guest(inside):
    def probe():
        for thread in os.listdir("/proc/1/task"):
            for number in range(1, signal.NSIG):
                outcome(os.kill, int(thread), number)
        return "answered"

    assert inside(probe) == "answered"


def test_the_guest_ignores_signals_and_does_not_rely_on_being_pid_1(service):
    # That alone fails on some kernels, in the moment in which the guest starts a thread.
    mask = int(service.output("grep SigIgn /proc/1/status", "bash").split()[1], 16)
    heeded = {number for number in range(1, signal.NSIG) if not mask >> (number - 1) & 1}
    assert heeded == {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}


def test_the_program_that_all_guests_share_is_read_only(service):
    require(os.geteuid() == 0, "needs root, to look at the guest")
    with held(service) as sandbox:
        assert os.statvfs(f"/proc/{sandbox.guest.pid}/exe").f_flag & os.ST_RDONLY


def test_two_sandboxes_at_once_see_nothing_of_each_other(service):
    look = "ls /tmp /dev/shm ~ | grep -c mine; cat /proc/[0-9]*/comm | grep -c sleep; "
    look += "readlink /proc/self/ns/{user,pid,mnt,net,ipc,uts,cgroup}"
    with held(service, "touch /tmp/mine /dev/shm/mine ~/mine") as other:
        files, processes, *namespaces = service.output(look, "bash").split()
        assert (files, processes) == ("0", "0")
        for namespace in namespaces:
            kind = namespace.partition(":")[0]
            assert os.readlink(f"/proc/{other.workload.pid}/ns/{kind}") != namespace


def ids_of(process):
    return {int(id) for name in ("Uid", "Gid") for id in process.status[name]}


def test_each_jail_has_its_own_id_range_even_across_services(root):
    with (
        Service(root, **LIGHT) as one,
        Service(root, **QUICK) as two,
        held(one) as a,
        held(one) as b,
        held(two) as c,
    ):
        firsts = []
        for sandbox in (a, b, c):
            inner, first, count = map(int, sandbox.workload.read("uid_map").split())
            assert (inner, count) == (0, RANGE) and ids_of(sandbox.workload) == {first + 1000}
            firsts.append(first)
        family = Family(one)
        firsts += [*ids_of(family.service), *ids_of(family.zygotes()[0])]
        assert len({first // RANGE for first in firsts}) == 5 and min(firsts) >= RANGE


def test_no_jail_gets_the_ids_of_a_service_with_another_base(root):
    base = random.randrange(10000, 20000) * RANGE
    with (
        Service(root, SANDBOX_ID_BASE=base + 2 * RANGE, **QUICK),
        Service(root, SANDBOX_ID_BASE=base, **QUICK) as lower,
        held(lower) as sandbox,
    ):
        (first,) = ids_of(sandbox.guest)
        assert first != base + 2 * RANGE
        refused = root.berth("serve", "--listen=127.0.0.1:0", env={"SANDBOX_ID_BASE": first})
        assert refused.returncode != 0 and "SANDBOX_ID_BASE" in refused.stderr


def test_the_service_and_the_zygote_hold_no_privilege(service):
    family = Family(service)
    for process in (family.service, *family.zygotes()):
        status = process.status
        assert 0 not in ids_of(process) and "0" not in status["Groups"]
        assert int(status["CapPrm"][0], 16) == 0
    assert family.service.status["NoNewPrivs"] == ["1"]


def fingerprint():
    return [hash("seed"), ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value]


def test_kernels_share_a_hash_seed_and_layout_unless_the_zygote_is_off(service):
    forked = Place(service, "kernel")
    assert forked(fingerprint) == forked(fingerprint)
    with Service(service.account, **QUICK) as other:
        first, second = (Place(other, "kernel")(fingerprint) for _ in range(2))
    assert first[0] != second[0]
    assert first[1] != second[1] or read("/proc/sys/kernel/randomize_va_space") == "0\n"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("kept = open('/tmp/shared', 'w')", "the open file /tmp/shared"),
        ("import mmap; kept = mmap.mmap(-1, 4096)", "writable shared memory"),
        (
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
            "a thread",
        ),
    ],
    ids=["file", "memory", "thread"],
)
def test_the_zygote_refuses_a_preload_that_would_share_state(user, source, reason):
    modules = user.folder()
    modules.chmod(0o755)
    (modules / "sharing.py").write_text(source)
    (modules / "sharing.py").chmod(0o644)
    site = "$(/usr/bin/python3 -c 'import site; print(site.getsitepackages()[0])')"
    wrapper = in_own_mounts(f"mount -t overlay -o lowerdir={modules}:{site} overlay {site}")
    settings = LIGHT | {"SANDBOX_PYTHON_PRELOAD": "sharing"}
    with Service(user, wrapper=wrapper, **settings) as service:
        assert f"leaves {reason}" in service.log and "there is no zygote" in service.log
        assert not Family(service).zygotes()
        assert service.output("print(6 * 7)") == "42\n"
