"""The guest as PID 1 of a restricted pod, through its real door."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import wait_for
from pods import PORT, Pod, Refused, build_image, jail

WRITABLE = ["/home", "/tmp", "/var/tmp", "/var/lib/berth", "/dev/shm", "/mnt/one more"]
# Plain files where a container has its cgroup's, since hosts differ in which cgroups can be made.
COUNTERS = """mount -t tmpfs -o mode=755 tmpfs sys; mkdir -p sys/fs/cgroup
echo 'oom_kill 0' >sys/fs/cgroup/memory.events; echo 'max 0' >sys/fs/cgroup/pids.events"""
LIBC = "import ctypes, errno, os, socket\nlibc = ctypes.CDLL(None, use_errno=True)\n"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def pod(image):
    with Pod(image, preload="wave") as pod:
        yield pod


@pytest.fixture(scope="module")
def other_pod(image):
    """For tests that leave nothing in another's way, and so need no reset."""
    with Pod(image, before=COUNTERS) as pod:
        yield pod


@pytest.fixture
def guest(other_pod):
    with other_pod.dial() as guest:
        yield guest


def start(guest, script, **request):
    env = {"PATH": "/usr/bin"}
    argv = ["/bin/sh", "-c", script]
    return guest.call("process", action="start", argv=argv, env=env, config={}, **request)


def test_every_language_runs(guest):
    assert guest.output("print(6 * 7)") == "42\n"
    assert guest.output("console.log(6 * 7)", "javascript") == "42\n"
    assert guest.output("id -un; pwd; stat -c %U .", "bash") == "user\n/home/user\nuser\n"


def test_commands_run_with_a_terminal_too_but_not_as_root(guest):
    assert start(guest, "echo hi; exit 3") == {"exit_code": 3, "output": "hi\n"}
    assert "/dev/pts/" in start(guest, "tty", terminal={"rows": 24, "columns": 80})["output"]
    with pytest.raises(Refused, match="pods, which have no root"):
        start(guest, "true", root=True)


def test_files_travel_and_a_read_only_place_is_explained(guest):
    def upload(path):
        guest.send("filesystem", {"action": "upload", "path": path})
        guest.send("data", b"words")
        guest.send("end")
        guest.finish()

    upload("/tmp/new/file")
    download = guest.call("filesystem", action="download", path="/tmp/new/file", first=0, last=9)
    assert download["output"] == "words"
    with pytest.raises(Refused, match="can write only in /home"):
        upload("/etc/file")
    with pytest.raises(Refused, match="supervisor"):
        guest.call("filesystem", action="download", path="/proc/1/maps", first=0, last=9)


def test_a_server_is_reached_but_the_door_is_not(guest):
    guest.output("import socket; server = socket.create_server(('127.0.0.1', 8000))")
    guest.send("dial", {"port": 8000})
    assert guest.receive()[0] == "event"
    with pytest.raises(Refused, match="belongs to the sandbox's supervisor"):
        guest.call("dial", port=PORT)


def test_limits_are_named(guest):
    guest.run("bytearray(2 << 30)")
    guest.run("head -c 50M /dev/zero >/tmp/big", "bash")
    assert guest.call("usage")["disk_bytes"] == 48 << 20
    guest.output("rm /tmp/big", "bash")
    assert "1024 MiB of memory" in guest.notices[0]
    assert "disk of 48 MiB" in guest.notices[1]


def test_the_containers_counters_name_its_limits(other_pod, guest):
    guest.start("touch /tmp/begun; sleep 999", "bash")
    wait_for(other_pod.path("/tmp/begun").exists)
    other_pod.path("/sys/fs/cgroup/pids.events").write_text("max 1\n")
    other_pod.path("/sys/fs/cgroup/memory.events").write_text("oom_kill 1\n")
    assert "passed its memory limit of 1024 MiB" in json.dumps([guest.finish(), guest.notices])
    assert any("podPidsLimit" in notice for notice in guest.notices)


def test_a_sandbox_whose_restore_was_cut_off_is_not_resumed(other_pod):
    with other_pod.dial() as guest:
        guest.call("attach", sandbox="one", epoch=1, generation=1)
        guest.send("restore", {})
    with other_pod.dial() as guest, pytest.raises(Refused, match="another snapshot"):
        guest.call("attach", sandbox="one", epoch=2, generation=1, resume=True)


@pytest.mark.parametrize(
    "attempt",
    [
        "check(libc.ptrace(0x4206, guest, 0, 0))",  # PTRACE_SEIZE
        "open(f'/proc/{guest}/mem', 'rb')",
        "open(f'/proc/{guest}/environ', 'rb')",
        "os.readlink(f'/proc/{guest}/fd/3')",
        "open(f'/proc/{guest}/oom_score_adj', 'w')",
        "open(f'/proc/{guest}/coredump_filter', 'w')",
        "open(f'/proc/{guest}/autogroup', 'r+')",
        "os.write(os.open(f'/proc/{guest}/timerslack_ns', os.O_WRONLY), b'9')",
        "resource.prlimit(guest, resource.RLIMIT_NOFILE, (9, 9))",
        "os.setpriority(os.PRIO_PROCESS, guest, 19)",
        "os.setpriority(os.PRIO_USER, 0, 19)",
        "os.sched_setaffinity(guest, os.sched_getaffinity(0))",
        "os.sched_setscheduler(guest, os.SCHED_IDLE, os.sched_param(0))",
        "subprocess.run(['ionice', '-c3', '-p', str(guest)], check=True)",
        "subprocess.run(['unshare', '--user', 'true'], check=True)",
        f"socket.create_server(('127.0.0.1', {PORT}), reuse_port=True)",
    ],
)
def test_the_workload_cannot_alter_any_thread_of_the_guest(guest, attempt):
    code = f"""{LIBC}import resource, subprocess
def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
for guest in sorted(map(int, os.listdir('/proc/1/task')))[:2]:
    try:
        {attempt}
        print("allowed")
    except subprocess.CalledProcessError:
        print("refused")
    except OSError as error:
        absent = error.errno == errno.ENOENT and "autogroup" in error.filename
        denied = error.errno in (errno.EPERM, errno.EACCES, errno.EADDRINUSE)
        print("refused" if absent or denied else error)
"""
    assert re.findall("refused|allowed", guest.output(code)) == ["refused"] * 2


def test_no_signal_ends_the_guest_and_a_process_may_still_schedule_itself(guest):
    guest.output("for n in {1..64}; do kill -$n 1; done", "bash")
    niceness = guest.output("nice; nice -n 3 ionice -c3 chrt --batch 0 nice", "bash")
    before, after = map(int, niceness.split())
    assert after == min(before + 3, 19)


PLANT = f"""{LIBC}import array, subprocess, time
secret = "last" + "-member"
for root in {WRITABLE}:
    os.chdir(root)
    for name in (secret.encode(), b"-\\n\\xff ", b"...", b"x" * 255):
        open(name, "w").write(secret)
    os.symlink("/usr", "link")
    os.mkfifo("fifo")
    os.makedirs("shut/inner")
    open("shut/inner/file", "w").close()
    os.chmod("shut/inner", 0o500)
    os.chmod("shut", 0)
os.chdir("/tmp")
for _ in range(5000):
    os.mkdir("d")
    os.chdir("d")
os.chdir("/")
open("/dev/termination-log", "w").write(secret)
for path in ("/tmp", "/mnt/one more", "/dev/termination-log"):
    try:
        os.setxattr(path, "user.note", secret.encode())
    except OSError as error:
        assert error.errno == errno.ENOTSUP  # tmpfs before Linux 6.6
os.utime("/mnt/one more", (7, 7))
os.chmod("/mnt/one more", 0)
os.chmod("/home/user", 0)

assert min(libc.shmget(1, 4096, 0o1000), libc.semget(1, 1, 0o1000), libc.msgget(1, 0o1000)) >= 0
assert libc.mq_open(b"/queue", os.O_CREAT, 0, None) >= 0
subprocess.Popen("trap '' TERM; sleep 999 & kill -STOP $$", shell=True, start_new_session=True)

one, other = socket.socketpair()
server = socket.create_server(("127.0.0.1", 8000))
socket.send_fds(one, [b"x"], [one.fileno(), other.fileno(), server.fileno()])
"""

LOOK = f"""{LIBC}import json, sys
print(json.dumps({{
    "files": [(root, os.listdir(root), os.stat(root).st_mode, os.listxattr(root))
              for root in {[*WRITABLE, "/home/user", "/dev/mqueue"]}],
    "backdated": os.stat("/mnt/one more").st_mtime < 100,
    "log": (open("/dev/termination-log").read(), os.listxattr("/dev/termination-log")),
    "ipc": [len(open("/proc/sysvipc/" + kind).readlines()) for kind in ("shm", "sem", "msg")],
    "processes": sum(name.isdigit() for name in os.listdir("/proc")),
    "port": socket.socket().connect_ex(("127.0.0.1", 8000)),
    "variable": "secret" in globals(),
    "warm": "wave" in sys.modules,
}}))
"""


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(text, 16) for text in line.split()[0].split("-"))
            if " rw" in line and end - start <= 16 << 20:
                yield os.pread(memory.fileno(), end - start, start)


def test_the_next_member_finds_nothing_of_the_last(pod):
    with pod.reset() as guest:
        fresh = json.loads(guest.output(LOOK))
        assert (fresh["warm"], fresh["processes"], fresh["ipc"]) == (True, 2, [1, 1, 1])
        guest.call("attach", sandbox="last-member", epoch=9)
        guest.output(PLANT)
        assert any(b"last-member" in part for part in memory_of(pod.pid))

    with pod.reset() as guest:
        steps = guest.call("evidence")["steps"]
        assert (steps["processes"]["removed"], steps["ipc"]["removed"]) == (3, 3)
        assert steps["files"]["removed"] > 5000
        assert not any(b"last-member" in part for part in memory_of(pod.pid))
        used_ms = guest.call("usage")["cpu_ms"]
        assert used_ms <= int(
            guest.output("print(round(sum(__import__('os').times()[:4]) * 1000))")
        )
        assert json.loads(guest.output(LOOK)) == fresh
        guest.call("attach", sandbox="next", epoch=1)


def test_a_snapshot_parks_the_workload_and_outlives_a_reset(pod):
    with pod.reset() as guest:
        guest.call("attach", sandbox="one", epoch=1)
        guest.output("number = 42")
        guest.output(
            "mkdir -p shut/in; echo words >shut/in/file; ln shut/in/file twin; chmod 0 twin\n"
            "touch /var/tmp/kept /tmp/lost; chmod 400 shut/in; chmod 0 shut; sleep 999 &",
            "bash",
        )
        snapshot = guest.snapshot()
        states = [file.read_text().split()[2] for file in pod.path("/proc").glob("[0-9]*/stat")]
        assert states.count("T") == len(states) - 1 == 2
        guest.call("attach", sandbox="one", epoch=1, generation=1, resume=True)
        assert guest.output("stat -c %a shut twin", "bash") == "0\n0\n"

    with pod.reset() as guest:
        guest.restore(snapshot)
        assert guest.notices == []
        guest.call("attach", sandbox="one", epoch=2, generation=1, resume=True)
        assert guest.output("print(number)") == "42\n"
        assert guest.output("ls /tmp; stat -c '%a %h' twin; ls /var/tmp", "bash") == "0 2\nkept\n"
    modes = [pod.path(f"/home/user/{name}").stat().st_mode & 0o777 for name in ("shut", "shut/in")]
    assert modes == [0, 0o400]
    assert pod.path("/home/user/shut/in/file").read_text() == "words\n"


def test_a_sandbox_moves_between_a_jail_and_a_pod(pod):
    environment = "env -u _ -u SHLVL -u OLDPWD | sort"
    with jail() as guest:
        in_jail = guest.output(environment, "bash")
        guest.output("number = 42")
        guest.output("echo jail >note; sudo touch /etc/extra /usr/local/bin/tool", "bash")
        snapshot = guest.snapshot()

    with pod.reset() as guest:
        guest.restore(snapshot)
        assert "/etc/extra could not be restored" in guest.notices[0]
        assert guest.output(environment, "bash") == in_jail
        guest.output("number += 1; open('note', 'a').write('pod\\n')")
        snapshot = guest.snapshot()

    with jail() as guest:
        guest.restore(snapshot)
        assert guest.output("print(number, open('note').read().split())") == "43 ['jail', 'pod']\n"
        assert guest.output("stat -c %a /home /var/tmp; touch new", "bash") == "755\n1777\n"
        assert guest.notices == []


def test_a_wipe_that_cannot_succeed_gives_no_proof_and_the_fence_outlives_a_reset(image):
    with Pod(image, before="umount dev/mqueue") as pod:
        with pod.dial() as guest:
            unlisted = "libc.mq_open(b'/queue', os.O_CREAT, 0, None)"
            assert guest.output(f"{LIBC}print({unlisted})") == "-1\n"
        pod.path("/dev/shm/of-root").touch()
        with pytest.raises(Refused, match=r"damaged: .* clean of files: /dev/shm: remove"):
            pod.reset(fence=5)
        with pytest.raises(Refused, match="has a newer owner"):
            pod.dial(fence=4)
        with pod.dial(fence=5) as guest, pytest.raises(Refused, match="not proved clean"):
            guest.run("true", "bash")


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ("mount -o remount,bind,rw .", "set readOnlyRootFilesystem"),
        ("umount var/tmp", "/var/tmp is not writable"),
        ("touch 'mnt/one more/precious'", "start empty.*/mnt/one more: it is writable"),
        ("mkdir -m 777 dev/open", "/dev: the user may be able to write at open"),
    ],
)
def test_a_pod_that_could_not_be_wiped_safely_does_not_start(image, before, reason):
    with pytest.raises(Refused, match=reason), Pod(image, before=before):
        pass
