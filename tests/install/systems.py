"""Bare Debian systems in folders, and running commands in them."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, ROOT, require, wait_for

ENTER = Path(__file__).with_name("enter.sh")
PANDAS = "import pandas; print(pandas.Series([1, 2, 3]).sum())"


def output_of(command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


class System:
    """Kept in the build folder, so that a second run downloads nothing. `admin` has sudo."""

    def __init__(self, name, release):
        require(os.geteuid() == 0 and shutil.which("mmdebstrap"), "needs root and mmdebstrap")
        self.root = BUILD / "install" / name
        if not self.root.exists():
            self.root.parent.mkdir(exist_ok=True)
            options = ["--variant=apt", "--dpkgopt=force-unsafe-io"]
            options += ["--include=systemd,dbus,sudo,make,mount,passwd"]
            draft = self.root.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            output_of(["unshare", "--mount", "mmdebstrap", *options, release, draft])
            draft.rename(self.root)
        self.prefix = [ENTER, self.root]
        self.run("id admin || useradd -m admin")
        (self.root / "etc/sudoers.d/admin").write_text("admin ALL=(ALL) NOPASSWD: ALL\n")

    def run(self, script, user="root"):
        """What a script that must succeed prints."""
        switch = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]
        return output_of([*self.prefix, *switch, "bash", "-ec", f"cd; {script}"])

    def clone(self):
        """Gives admin the sources, in ~/berth."""
        files = output_of(["git", "-C", ROOT, "ls-files", "-co", "--exclude-standard"])
        self.run("rm -rf berth", "admin")
        for name in files.splitlines():
            copy = self.root / "home/admin/berth" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy, follow_symlinks=False)
        self.run("chown -R admin: ~admin/berth")

    @contextmanager
    def booted(self):
        """Under its own systemd, with no network."""
        command = ["unshare", "--net", *self.prefix, "/lib/systemd/systemd"]
        outside = self.prefix
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as boot:
            init = wait_for(lambda: find_descendant(boot.pid, "systemd"), "systemd")
            try:
                self.prefix = ["nsenter", f"--target={init}", "--all", "--root", "--wd"]
                wait_for(Path(f"/proc/{init}/root/run/systemd/private").exists, "its socket")
                self.run("systemctl is-system-running --wait || true")
                yield
            finally:
                self.prefix = outside
                os.kill(init, signal.SIGKILL)


def find_descendant(pid, name):
    try:
        if Path(f"/proc/{pid}/comm").read_text().strip() == name:
            return pid
        children = output_of(["sh", "-c", f"pgrep -P {pid} || true"]).split()
    except OSError:
        return None
    return next(filter(None, (find_descendant(int(child), name) for child in children)), None)
