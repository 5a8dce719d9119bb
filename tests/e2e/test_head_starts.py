"""What a worker does ahead of its first call must not show: the standby, and the zygote's heap."""

import json

import pytest

from harness import Service, wait_for
from jails import LIGHT, MIB, Family, Place, outcome, read, unique
from planting import layer, plant


@pytest.fixture(scope="module")
def service(account):
    with Service(account, **LIGHT, SANDBOX_POOL_MAX_ALLOCATED=1) as running:
        yield running


@pytest.fixture(scope="module")
def roomy(user):
    """It has room to keep sessions parked."""
    with Service(user, **LIGHT, SANDBOX_TRUSTED_TEMPLATES="threaded,tuned") as running:
        yield running


def await_standby(service):
    """Of the one worker. Returns its pid in the jail, once it waits for its order."""

    def waiting():
        for guest in Family(service).controller.children():
            for child in guest.children():
                if child.stands_by:
                    return child.status.get("NSpid", [""])[-1]
        return None

    wait_for(lambda: service.request("GET", "/v1/pool").json["idle"] == 1)
    return wait_for(waiting)


DESCRIBE = """
grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|SigBlk|SigIgn|Umask)' /proc/self/status
cat /proc/$$/{limits,cgroup,oom_score_adj,comm}; ls /proc/$$/fd; env | sort; pwd
[ "$(cut -d' ' -f6 /proc/$$/stat)" = $$ ] && echo leads its session; echo $$
"""


def test_a_command_is_as_confined_in_the_standby_as_in_a_new_process(service):
    standby = await_standby(service)
    session = unique()
    turn = service.request("POST", f"/v1/sessions/{session}/turns", {}).json["turn"]
    first, second = (
        service.output(DESCRIBE, "bash", session=session, turn=turn, env={"A": "é b"}).splitlines()
        for _ in range(2)
    )
    service.request("POST", f"/v1/sessions/{session}/turns/{turn}/end", {})
    service.request("DELETE", f"/v1/sessions/{session}")
    assert first.pop() == standby != second.pop()
    assert first == second
    assert {"A=é b", "leads its session", "/home/user"} <= set(first)


@pytest.mark.parametrize(
    "fields", [{"env": {"A": "x" * 5000}}, {"env": {f"A{n}": "x" for n in range(200)}}]
)
def test_a_command_too_large_for_the_standby_runs_whole(service, fields):
    standby = await_standby(service)
    pid, *variables = service.output("echo $$; env | grep ^A", "bash", **fields).split()
    assert pid != standby
    assert sorted(variables) == sorted(f"{name}={text}" for name, text in fields["env"].items())


def test_a_cell_that_stops_every_process_does_not_hold_up_the_next_command(service):
    await_standby(service)
    session = unique()
    turn = service.request("POST", f"/v1/sessions/{session}/turns", {}).json["turn"]
    stop = "import os, contextlib\nwith contextlib.suppress(OSError): os.kill(-1, 19)"
    service.output(stop, session=session, turn=turn)
    assert service.output("echo ran", "bash", session=session, turn=turn) == "ran\n"
    service.request("POST", f"/v1/sessions/{session}/turns/{turn}/end", {})
    service.request("DELETE", f"/v1/sessions/{session}")


def test_the_standby_is_not_reported_as_a_lost_process(service):
    await_standby(service)
    session = unique()
    service.request("PUT", f"/v1/sessions/{session}/files/a", b"1")
    service.request("POST", f"/v1/sessions/{session}/suspend", {"keep_memory": False})
    reply = service.run("cat a", "bash", session=session)
    service.request("DELETE", f"/v1/sessions/{session}")
    assert reply["stdout"] == "1"
    assert not [notice for notice in reply["notices"] if "background" in notice]


def test_a_kernel_cannot_change_the_heap_that_later_kernels_start_from(service):
    def probe(spoil):
        import ctypes
        import hashlib

        line = next(
            m for m in read("/proc/self/maps").splitlines() if "python-heap" in m and " r--p " in m
        )
        start, end = (int(part, 16) for part in line.split()[0].split("-"))
        digest = hashlib.sha256(ctypes.string_at(start, end - start)).hexdigest()
        reopened = outcome(open, f"/proc/self/map_files/{line.split()[0]}", "r+b")
        if spoil:
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), 4096, 3) == 0
            ctypes.memset(start, 0x55, 4096)
        return [digest, reopened]

    kernel = Place(service, "kernel")
    before = kernel(probe, True)
    assert before[1] != "done"
    assert kernel(probe, False) == before


OWN_PAGES = """
def own_pages():
    pages, of_heap = 0, False
    for line in open("/proc/self/smaps"):
        if "-" in line.split()[0]:
            of_heap = "python-heap" in line
        elif of_heap and line.startswith("Anonymous:"):
            pages += int(line.split()[1]) // 4
    return pages
"""
# Counts a reference to many of the zygote's objects, changes one, and makes new ones.
TOUCH = """
import json, sys
for module in list(sys.modules.values()):
    for value in list(vars(module).values()):
        getattr(value, "__code__", None)
json.mark = [str(n) for n in range(50_000)]
"""


def test_parking_gives_back_unchanged_pages_unless_a_thread_could_write_to_them(roomy):
    thread = "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()"
    look = "print(json.dumps([own_pages(), json.mark == [str(n) for n in range(50_000)]]))"
    for session, first in {"alone": "", "threaded": thread}.items():
        code = f"{first}\n{OWN_PAGES}{TOUCH}print(own_pages())"
        before = int(roomy.output(code, session=session))
        after, intact = json.loads(roomy.output(look, session=session))
        assert intact
        assert (after < before) == (session == "alone")


# A page that malloc gives back reads as the file has it, and no longer as zeros.
CHURN = """
import ctypes, os
libc = ctypes.CDLL(None)
libc.calloc.restype = libc.realloc.restype = ctypes.c_void_p
def churn():
    blocks = {libc.calloc(size, 1): size for size in range(16, 90_000, 500)}
    for at, size in blocks.items():
        assert ctypes.string_at(at, size) == bytes(size)
        ctypes.memset(at, 7, size)
    for at, size in blocks.items():
        at = ctypes.c_void_p(libc.realloc(ctypes.c_void_p(at), 3 * size))
        libc.malloc_trim(0)
        assert ctypes.string_at(at, size) == b"\\7" * size
        libc.free(at)
"""


def test_malloc_keeps_its_promises_on_the_file_s_pages_before_and_after_a_park(roomy):
    roomy.output(f"{CHURN}churn()", session="churn")
    in_child = "if not os.fork(): churn(); os._exit(0)\nprint(os.wait()[1]); churn()"
    assert roomy.output(in_child, session="churn") == "0\n"


def test_a_kernel_whose_audit_hook_refuses_ctypes_survives_its_first_park(roomy):
    hook = "def refuse(event, _):\n    assert not event.startswith('ctypes.')"
    roomy.output(f"import sys\n{hook}\nsys.addaudithook(refuse); sys.mark = 7", session="audit")
    assert roomy.output("print(sys.mark)", session="audit") == "7\n"


ORIGIN = """
import sys
print(sys.orig_argv[4], "python-heap" in open("/proc/self/maps").read())
"""
# One that Python does not know of, as libraries written in C leave.
THREAD = """
import ctypes
libc = ctypes.CDLL(None)
assert libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None) == 0
"""


def test_the_zygote_does_without_the_file_if_a_library_s_thread_could_write_meanwhile(roomy):
    files = layer(roomy, {"srv/threaded.py": THREAD})
    plant(roomy, "threaded", [files], preload="threaded", env=["PYTHONPATH=/srv"])
    assert roomy.output(ORIGIN) == "zygote True\n"
    assert roomy.output(ORIGIN, template="threaded") == "zygote False\n"
    assert "SANDBOX_PYTHON_PRELOAD leaves a thread" in roomy.log


def test_the_zygote_does_without_the_file_if_the_host_allows_none_so_large(user):
    with Service(user, wrapper=("prlimit", f"--fsize={12 * MIB}"), **LIGHT) as service:
        assert service.output(f"kept = 7{ORIGIN}", session="a") == "zygote False\n"
        assert service.output("print(kept)", session="a") == "7\n"
        assert "heap is not a file" in service.log


def test_a_template_keeps_its_own_value_of_a_variable_that_the_zygote_borrows(roomy):
    plant(roomy, "tuned", [layer(roomy)], env=["NUMEXPR_NUM_THREADS=3"])
    code = "import os; print(*map(os.getenv, ['NUMEXPR_NUM_THREADS', 'JE_ARROW_MALLOC_CONF']))"
    assert roomy.output(ORIGIN + code, template="tuned") == "zygote True\n3 None\n"
