"""What a sandbox sees of the host's files, and where its writes go."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import QUICK, Service, require
from jails import LIGHT, everywhere, in_own_mounts, outcome, places, read, unique, write

inside = everywhere()

SECRET = "the canary's text"
PRIVATE = ["private", "group-only", "closed/inner"]


@contextmanager
def folder_in_usr():
    require(os.geteuid() == 0, "needs root, to write to /usr/local")
    folder = Path("/usr/local", unique())
    folder.mkdir()
    try:
        folder.chmod(0o755)
        yield folder
    finally:
        shutil.rmtree(folder)


def plant(folder, uid):
    """Files that belong to `uid`, of which only "public" is world-readable."""
    (folder / "closed").mkdir()
    modes = {"public": 0o644, "private": 0o600, "group-only": 0o040, "closed/inner": 0o644}
    for name, mode in {**modes, "closed": 0o700}.items():
        if name != "closed":
            (folder / name).write_text(SECRET)
        os.chown(folder / name, 1 if name == "group-only" else uid, uid)
        (folder / name).chmod(mode)
    for name in modes:
        command = ["cat", folder / name]
        assert subprocess.check_output(command, user=uid, group=uid, text=True) == SECRET


def pry(folder, names):
    """What can be read or listed, before and after every chmod and chown that is allowed."""
    found = set()
    for _ in range(2):
        for name in ["closed", *names]:
            path = f"{folder}/{name}"
            if outcome(read, path) == "done" and read(path):
                found.add(name)
            if outcome(os.listdir, path) == "done":
                found.update(os.listdir(path))
            outcome(os.chown, path, os.getuid(), os.getgid())
            outcome(os.chmod, path, 0o777)
    return sorted(found)


def test_nothing_of_the_host_outside_usr_is_there(inside):
    def probe(paths):
        accounts = [line.split(":")[0] for line in read("/etc/passwd").splitlines()]
        return [[path for path in paths if os.path.lexists(path)], accounts, os.listdir("/home")]

    canary = inside.service.account.folder() / "canary"
    canary.write_text(SECRET)
    paths = [str(canary), str(inside.service.state), f"/proc/self/root/..{canary}"]
    assert probe(paths)[0] == paths
    paths += ["/etc/shadow", "/etc/machine-id", "/program", "/skeleton"]
    assert inside(probe, paths) == [[], ["root", "user", "nobody"], ["user"]]


def test_what_is_not_world_readable_in_usr_stays_unread(account):
    with folder_in_usr() as folder:
        plant(folder, account.uid)
        with Service(account, **LIGHT) as service:
            for place in places(service):
                assert place(pry, str(folder), ["public", *PRIVATE]) == ["public"]
        assert (folder / "private").stat().st_mode & 0o777 == 0o600


def test_as_root_a_private_file_made_after_the_start_stays_unread(root):
    with Service(root, **LIGHT) as service, folder_in_usr() as folder:
        plant(folder, 0)
        for place in places(service):
            assert place(pry, str(folder), ["public", *PRIVATE]) == ["public"]


def test_a_socket_or_fifo_in_usr_does_not_lead_to_the_host(account):
    def probe(folder):
        with socket.socket(socket.AF_UNIX) as client:
            connected = outcome(client.connect, f"{folder}/socket")
        opened = outcome(lambda: os.close(os.open(f"{folder}/fifo", os.O_WRONLY | os.O_NONBLOCK)))
        return [connected, opened]

    with (
        folder_in_usr() as folder,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX),
    ):
        os.mkfifo(folder / "fifo")
        for path in folder.iterdir():
            path.chmod(0o777)
        with open(folder / "fifo", "r+b", buffering=0), Service(account, **LIGHT) as service:
            assert probe(folder) == ["done", "done"]
            for place in places(service):
                assert "done" not in place(probe, str(folder))


def test_writes_to_usr_stay_in_the_sandbox(account):
    def probe(old, new):
        before = [read(old), os.path.exists(new)]
        return [*before, outcome(write, old), outcome(write, new)]

    with folder_in_usr() as folder:
        old, new = folder / "old", Path("/usr/local/lib", unique())
        old.write_text(SECRET)
        for path in (folder, old):
            os.chown(path, account.uid, account.uid)
        old.chmod(0o666)
        try:
            with Service(account, **LIGHT) as service:
                for place in places(service) * 2:
                    may = place.kind == "sudo" or account.kind == "user"
                    results = ["done", "done" if may else "EACCES"]
                    assert place(probe, str(old), str(new)) == [SECRET, False, *results]
            assert old.read_text() == SECRET and not new.exists()
        finally:
            new.unlink(missing_ok=True)


def test_a_kernels_own_executable_is_no_way_to_write(service):
    # It is the zygote's, and so on a mount that all kernels share.
    code = "import os; print(os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY)"
    assert service.output(code) == "1\n"


def test_sudo_works_without_a_password_only_when_started_as_root(service):
    reply = service.run("sudo -n sh -c 'id -un; touch /usr/bin/new /etc/new /root/new'", "bash")
    expected = ("ok", "root\n") if service.account.kind == "root" else ("error", "")
    assert (reply["status"], reply["stdout"]) == expected


def test_a_mount_below_usr_shows_nothing_private(account):
    with folder_in_usr() as folder:
        source = account.folder()
        source.chmod(0o755)
        plant(source, account.uid)
        wrapper = in_own_mounts(f"mount --bind {source} {folder}")
        with Service(account, wrapper=wrapper, **LIGHT) as service:
            for place in places(service):
                # Root's jails get /usr without the mounts below it.
                visible = ["public"] * (account.kind == "user")
                assert place(pry, str(folder), ["public", *PRIVATE]) == visible
            if account.kind == "user":
                reply = service.run(f"echo x >{folder}/public", "bash")
                assert "Read-only file system" in reply["stderr"]
        assert (source / "public").read_text() == SECRET
        effect = "cannot write to /usr/local" if account.kind == "user" else "do not see it"
        assert effect in account.berth("doctor", wrapper=wrapper).stdout


def test_a_usr_that_cannot_be_idmapped_costs_only_sudo_and_that_is_said(root):
    wrapper = in_own_mounts(f"mount -t overlay -o lowerdir=/usr:{root.folder()} overlay /usr")
    with folder_in_usr() as folder:
        plant(folder, 0)
        with Service(root, wrapper=wrapper, **LIGHT) as service:
            assert "sudo will not work" in service.log
            assert service.run("sudo -n true", "bash")["status"] == "error"
            for place in places(service)[:2]:
                assert place(pry, str(folder), ["public", *PRIVATE]) == ["public"]
    assert "sudo does not work" in root.berth("doctor", wrapper=wrapper).stdout


def test_no_new_privs_costs_only_sudo_and_that_is_said(root):
    with Service(root, wrapper=("setpriv", "--no-new-privs"), **QUICK) as service:
        assert "sudo will not work" in service.log and "no_new_privs" in service.log
        assert service.output("id -un", "bash") == "user\n"
