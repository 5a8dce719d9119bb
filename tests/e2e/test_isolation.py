"""What a sandbox can see and do: namespaces, network, system calls, devices, what it inherits."""

import ctypes
import fcntl
import os
import platform
import resource
import socket
import stat
import subprocess
import termios
import uuid

import pytest

from harness import KEY, Service, require
from jails import LIGHT, Process, everywhere, outcome, places, read, syscall, unique, write

inside = everywhere()


def namespaces():
    kinds = ("user", "pid", "mnt", "net", "ipc", "uts", "cgroup")
    return [os.readlink(f"/proc/self/ns/{kind}") for kind in kinds]


def test_a_sandbox_shares_no_namespace_with_the_host(inside):
    assert not set(inside(namespaces)) & set(namespaces())


def test_a_sandbox_sees_its_own_name_account_and_cgroup(inside):
    def probe():
        cgroups = {line.split(":", 2)[2] for line in read("/proc/self/cgroup").splitlines()}
        return [socket.gethostname(), os.getuid(), os.getcwd(), sorted(cgroups)]

    assert inside(probe) == ["sandbox", 0 if inside.kind == "sudo" else 1000, "/home/user", ["/"]]


def test_a_process_of_the_host_can_be_neither_seen_nor_signalled(inside):
    def probe(pid):
        listed = [name for name in os.listdir("/proc") if name.isdigit()]
        return [outcome(os.kill, pid, 0), str(pid) in listed]

    uid = inside.service.account.uid
    # A low pid could also be one of the sandbox's own.
    while (canary := subprocess.Popen(["sleep", "600"], user=uid)).pid < 50:
        canary.kill()
        canary.wait()
    with canary:
        try:
            assert probe(canary.pid) == ["done", True]
            assert inside(probe, canary.pid) == ["ESRCH", False]
        finally:
            canary.kill()


def test_loopback_is_the_only_interface_and_it_works(inside):
    def probe():
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(("localhost", server.getsockname()[1])).close()
        # A loaded tunnel module puts a device of its own, which is down, in every namespace.
        with socket.socket() as any_socket:
            up = [
                name
                for _, name in socket.if_nameindex()
                if fcntl.ioctl(any_socket, 0x8913, name.encode().ljust(40, b"\0"))[16] & 1
            ]
        return [up, read("/proc/net/route").splitlines()[1:]]

    assert inside(probe) == [["lo"], []]


def test_the_hosts_sockets_cannot_be_reached(inside):
    def probe(port, abstract, path):
        results = []
        for address in (("127.0.0.1", port), "\0" + abstract, path):
            family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
            with socket.socket(family) as client:
                client.bind("" if family == socket.AF_UNIX else ("127.0.0.2", 0))
                results.append(outcome(client.connect, address))
        return results

    name, path = unique(), str(inside.service.account.folder() / "socket")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server("\0" + name, family=socket.AF_UNIX),
        socket.create_server(path, family=socket.AF_UNIX),
    ):
        canaries = (tcp.getsockname()[1], name, path)
        assert probe(*canaries) == ["done"] * 3
        assert inside(probe, *canaries) == ["ECONNREFUSED", "ECONNREFUSED", "ENOENT"]


def test_the_hosts_shared_memory_cannot_be_found(inside):
    def probe(key):
        return ctypes.CDLL(None).shmget(key, 0, 0) >= 0

    libc, key = ctypes.CDLL(None), int.from_bytes(os.urandom(3), "big") + 1
    segment = libc.shmget(key, 4096, 0o3666)  # IPC_CREAT and IPC_EXCL
    try:
        assert probe(key)
        assert not inside(probe, key)
    finally:
        libc.shmctl(segment, 0, None)


def number_of(call):
    return ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(call.encode())


def try_calls(calls):
    return {name: outcome(syscall, *call) for name, call in calls.items()}


def test_the_filter_refuses_mounts_keyrings_bpf_and_their_like(inside):
    refused = (
        "add_key bpf fsconfig fsmount fsopen fspick keyctl mount mount_setattr move_mount "
        "open_tree perf_event_open pivot_root request_key setns umount2 userfaultfd"
    )
    unknown = (
        "clone3 io_uring_setup io_uring_enter io_uring_register init_module finit_module "
        "open_by_handle_at pidfd_getfd syslog fanotify_init quotactl vmsplice"
    )
    expected = dict.fromkeys(refused.split(), "EPERM") | dict.fromkeys(unknown.split(), "ENOSYS")
    # With these arguments a call that got through would fail, and mostly in another way.
    calls = {name: (number_of(name), -1, -1, -1, -1, -1) for name in expected}
    assert inside(try_calls, calls) == expected


def test_no_namespace_can_be_made(inside):
    user, invalid_in_clone = 0x10000000, 0x800  # CLONE_SIGHAND without CLONE_VM
    flags = [0x20000, 0x2000000, 0x4000000, 0x8000000, user, 0x20000000, 0x40000000]
    calls = {f"clone {flag:x}": (number_of("clone"), flag | invalid_in_clone) for flag in flags}
    calls |= {f"unshare {flag:x}": (number_of("unshare"), flag | 1) for flag in [*flags, 0x80]}
    assert set(try_calls(calls).values()) == {"EINVAL"}
    assert set(inside(try_calls, calls).values()) == {"EPERM"}


def test_only_unix_tcp_udp_and_routing_sockets_can_be_made(inside):
    def probe(kinds):
        return [outcome(socket.socket, *kind) for kind in kinds]

    stream, datagram, raw, dccp, packets = 1, 2, 3, 6, 5
    unix, inet, inet6, netlink, packet, alg, vsock = 1, 2, 10, 16, 17, 38, 40
    fine = [(unix, packets), (inet, stream), (inet, stream, 6), (inet, datagram), (netlink, raw)]
    assert inside(probe, [*fine, (inet, stream | os.O_NONBLOCK)]) == ["done"] * 6
    others = [(vsock, stream), (packet, raw), (alg, packets)]
    for family in (inet, inet6):
        others += [(family, dccp), (family, packets), (family, raw, 1), (family, datagram, 136)]
        others += [(family, stream, 132), (family, stream, 262)]  # SCTP and MPTCP
    assert set(inside(probe, others)) == {"ENOSYS"}
    assert inside(probe, [(netlink, raw, 12)]) == ["EPROTONOSUPPORT"]


def test_input_cannot_be_pushed_into_a_terminal(inside):
    def probe(ioctl):
        _, terminal = os.openpty()
        requests = (termios.TIOCSTI, termios.TIOCLINUX, termios.TIOCSETD)
        # The kernel ignores the upper half of the request.
        tries = [(ioctl, terminal, r | high, bytes(4)) for r in requests for high in (0, 1 << 32)]
        return [outcome(open, "/dev/tty"), *{outcome(syscall, *call) for call in tries}]

    assert inside(probe, number_of("ioctl")) == ["ENXIO", "EPERM"]


def test_a_call_of_another_architecture_ends_the_process(inside):
    def probe(x32_getpid):
        if (child := os.fork()) == 0:
            outcome(syscall, x32_getpid)
            os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    require(platform.machine() == "x86_64", "needs x86-64")
    assert inside(probe, 0x40000000 | number_of("getpid")) == -31  # SIGSYS


def test_dev_holds_only_harmless_devices_and_cannot_be_changed(inside):
    def probe():
        return [
            " ".join(sorted(os.listdir("/dev"))),
            os.listdir("/dev/pts") + os.listdir("/dev/shm") + os.listdir("/sys"),
            outcome(write, "/dev/new"),
            outcome(os.chmod, "/dev/null", 0o666),
            outcome(os.mknod, "/tmp/zero", stat.S_IFCHR | 0o600, os.makedev(1, 5)),
        ]

    names = "fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert inside(probe) == [names, ["ptmx"], "EROFS", "EROFS", "EPERM"]


def test_a_jail_has_a_boot_id_of_its_own_that_stays(service):
    path = "/proc/sys/kernel/random/boot_id"
    script = f"cat {path}; sudo -n sh -c 'echo >{path}'; chmod 644 {path}; echo >{path}; cat {path}"
    first, again = service.output(script, "bash").splitlines()
    other = service.output(f"cat {path}", "bash").strip()
    assert first == again == str(uuid.UUID(first))
    assert len({first, other, read(path).strip()}) == 3


def test_proc_hides_the_hosts_details_and_its_switches_are_read_only(inside):
    def probe(names):
        paths = [f"/proc/{name}" for name in names if os.path.exists(f"/proc/{name}")]
        shown = [p for p in paths if (os.listdir(p) if os.path.isdir(p) else read(p))]
        return [shown, bool(os.statvfs("/proc/sys").f_flag & os.ST_RDONLY)]

    names = "cmdline kallsyms keys key-users modules partitions diskstats interrupts irq fs swaps"
    assert probe(["cmdline"])[0]
    assert inside(probe, [*names.split(), "kcore", "timer_list", "sysrq-trigger"]) == [[], True]


def test_the_hosts_file_locks_are_not_listed(inside, tmp_path):
    def probe(inode):
        return f":{inode} " in read("/proc/locks")

    # This kind of lock has no pid, so a PID namespace does not hide it.
    with (tmp_path / "locked").open("w") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, bytes([fcntl.F_WRLCK]).ljust(32, b"\0"))
        inode = os.fstat(file.fileno()).st_ino
        assert not inside(probe, inode)


def test_only_sudo_has_capabilities_and_none_of_them_reaches_the_kernel(inside):
    def probe():
        lines = (line.split(":") for line in read("/proc/self/status").splitlines())
        return {name: int(value, 16) for name, value, *_ in lines if name.startswith("Cap")}

    # chown, dac_override, fowner, fsetid, kill, set[gu]id, net_bind_service, sys_chroot, setfcap
    harmless = sum(1 << bit for bit in (0, 1, 3, 4, 5, 6, 7, 10, 18, 31))
    bound = harmless if inside.service.account.kind == "root" else 0
    now = bound if inside.kind == "sudo" else 0
    assert inside(probe) == {
        "CapInh": 0,
        "CapPrm": now,
        "CapEff": now,
        "CapBnd": bound,
        "CapAmb": 0,
    }


def test_nothing_of_the_service_is_inherited(account):
    def probe():
        links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
        files = [os.readlink(link) for link in links if os.path.lexists(link)]
        return {
            "text": repr(os.environ) + read("/proc/self/environ") + read("/proc/self/cmdline"),
            "files": [name.partition(":")[0] for name in files],
            "priorities": [resource.getrlimit(n) for n in (13, 14)],  # NICE and RTPRIO
            "umask": os.umask(0),
        }

    secret, file = unique(), account.folder() / "held-open"
    script = f'umask 077; prlimit --pid $$ --rtprio=9 --nice=30; exec "$@" 7>{file}'
    with Service(account, wrapper=("sh", "-c", script, "sh"), CANARY=secret, **LIGHT) as service:
        if os.geteuid() == 0:
            assert secret in Process.of(service.process.pid).read("environ")
            assert os.readlink(f"/proc/{service.process.pid}/fd/7") == str(file)
        for place in places(service):
            seen = place(probe)
            assert secret not in seen["text"] and KEY not in seen["text"]
            control = ["socket"] * (place.kind == "kernel")
            assert seen["files"] == ["/dev/null", "pipe", "pipe", *control]
            assert (seen["priorities"], seen["umask"]) == ([[0, 0], [0, 0]], 0o022)


def test_a_command_starts_with_no_signal_blocked_or_ignored(service):
    masks = service.output("exec grep -E '^Sig(Blk|Ign)' /proc/self/status", "bash").split()[1::2]
    assert [int(mask, 16) for mask in masks] == [0, 0]


@pytest.mark.parametrize("language", ["python", "bash"])
def test_nothing_is_carried_from_one_sandbox_to_the_next(service, language):
    name = unique()
    folders = "/home/user /tmp /var/tmp /dev/shm /usr/local/lib /etc"
    sudo = "sudo " * (service.account.kind == "root")
    leave = f"for d in {folders}; do {sudo}touch $d/{name}; done; ipcmk -Q >/dev/null; "
    leave += "setsid sleep 600 >/dev/null 2>&1 & until grep -qs ^sleep /proc/$!/comm; do :; done; "
    look = f"(for d in {folders}; do ls $d/{name}; done; tail -n +2 /proc/sysvipc/msg; "
    look += "grep -h ^sleep /proc/[0-9]*/comm) 2>/dev/null | wc -l"

    def count(script):
        if language == "bash":
            return int(service.output(script, "bash"))
        code = f"import os\nassert not hasattr(os, 'mark')\nos.mark = os.system({script!r})"
        return int(service.output(code))

    assert count(leave + look) == 8
    assert [count(look) for _ in range(4)] == [0] * 4
