"""Plays the guest's part for a session: cells, checkpoints, and restores into new kernels."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[2] / "kernels"
PATIENCE_SECONDS = 60


def python_command(preload=""):
    return ["/usr/bin/python3", "-I", "-u", KERNELS / "python/main.py", "kernel", preload]


def node_command():
    return ["node", KERNELS / "node/main.js"]


class Kernel:
    def __init__(self, command, home, folder):
        self.folder = folder
        self.channel, theirs = socket.socketpair()
        self.channel.settimeout(PATIENCE_SECONDS)
        self.lines = self.channel.makefile("rb")
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        with theirs:
            # Popen cannot renumber a descriptor, so the socket goes in as stdin and sh moves it.
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *command],
                stdin=theirs,
                stdout=self.log,
                stderr=self.log,
                cwd=home,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(home),
                    "MPLBACKEND": "agg",
                    "OLD": "1",
                },
                start_new_session=True,
            )

    def close(self):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        for each in (self.lines, self.channel, self.log):
            each.close()

    @property
    def output(self):
        self.log.seek(0)
        return self.log.read()

    def ask(self, **request):
        """The body of `done`, or None if the kernel ended instead."""
        self.channel.sendall(json.dumps(request).encode() + b"\n")
        self.results = []
        for line in self.lines:
            kind, text = line.split(b" ", 1)
            if kind == b"done":
                return json.loads(text)
            if kind == b"result":
                self.results.append(json.loads(text))
        return None

    def fail(self, code, **fields):
        return self.ask(code=code, last=False, **fields)["error"]

    def run(self, code, **fields):
        """The text of the last expression of a cell that must succeed."""
        done = self.ask(code=code, last=False, **fields)
        assert done == {}, (code, done, self.output)
        return self.results[-1]["text"] if self.results else None

    def checkpoint(self, seconds=30):
        return self.ask(op="checkpoint", dir=str(self.folder), seconds=seconds)

    def restore(self, seconds=30):
        return self.ask(op="restore", dir=str(self.folder), seconds=seconds)


class Session:
    """One home and one state folder, for a series of kernels."""

    def __init__(self, root, command):
        self.command = command
        self.home = root / "home"
        self.folder = root / "state"
        self.home.mkdir()
        self.folder.mkdir()
        self.kernels = []

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        for kernel in self.kernels:
            kernel.close()

    def start(self):
        self.kernels.append(Kernel(self.command, self.home, self.folder))
        return self.kernels[-1]

    def save(self, *cells):
        kernel = self.start()
        for cell in cells:
            kernel.run(cell)
        assert kernel.checkpoint() == {}
        return kernel

    def resume(self, seconds=30):
        """A new kernel, with the restore's answer as its `lost` and `notices`."""
        kernel = self.start()
        done = kernel.restore(seconds)
        assert done and set(done) == {"lost", "notices"}, (done, kernel.output)
        kernel.lost, kernel.notices = done["lost"], done["notices"]
        return kernel

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def stamps(self):
        """What the guest looks at to tell whether a file has changed."""
        stats = {path.name: path.stat() for path in self.folder.iterdir()}
        return {
            n: (s.st_ino, s.st_atime_ns, s.st_mtime_ns, s.st_ctime_ns) for n, s in stats.items()
        }
