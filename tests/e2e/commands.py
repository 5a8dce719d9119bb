"""What the tests of the session commands share."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import uuid
from contextlib import contextmanager

from harness import PATIENCE, assert_no_sanitizer_report

# The tests may themselves be a background job, which ignores SIGINT.
DEFAULT_SIGNALS = ["env", "--default-signal"]
# A script that says when it is up, and when it has been interrupted.
TIDY = "trap 'echo tidied; exit' INT; echo up; while :; do sleep 0.05; done"


class Desk:
    """Somebody with a working folder, a state folder, and the name of a new session."""

    def __init__(self, account, state=None, **env):
        self.account = account
        self.folder = account.folder()
        self.state = state or account.folder() / "state"
        self.env = {"SANDBOX_STATE_DIR": self.state, **env}
        self.session = uuid.uuid4().hex[:12]

    def at(self, path=""):
        return f"{self.session}:{path}"

    def write(self, name, data=b"", mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(mode)
        for part in (path, *path.parents):
            if part.is_relative_to(self.folder):
                os.chown(part, self.account.uid, -1)
        return path

    def berth(self, *args, env=None, **options):
        env = {**self.env, **(env or {})}
        return self.account.berth(*args, env=env, cwd=self.folder, **options)

    def ok(self, *args, **options):
        result = self.berth(*args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def bash(self, code):
        return self.ok("run", "-s", self.session, "-l", "bash", "-c", code)

    @contextmanager
    def start(self, *args, wrapper=DEFAULT_SIGNALS, **options):
        options = {**dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE), **options}
        with self.account.spawn(
            *args, env=self.env, cwd=self.folder, wrapper=wrapper, **options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def on_terminal(self, *args):
        master, slave = os.openpty()
        try:
            screen = Screen(master, slave)
            wrapper = ["setsid", "--ctty", *DEFAULT_SIGNALS]
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
            with self.start(*args, wrapper=wrapper, **streams) as screen.process:
                yield screen
        finally:
            os.close(master)
            os.close(slave)


class Screen:
    """A pseudo-terminal with a command on it."""

    def __init__(self, master, slave):
        self.master, self.slave = master, slave
        self.process = None
        self.unread = b""
        self.resize(30, 100)
        self.first_modes = termios.tcgetattr(slave)

    @property
    def is_as_it_was(self):
        return termios.tcgetattr(self.slave) == self.first_modes

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], PATIENCE)[0], self.unread
            self.unread += os.read(self.master, 65536)
        assert_no_sanitizer_report(self.unread.decode(errors="replace"))
        self.unread = self.unread.partition(text.encode())[2]


def finish(process, stdin=None):
    out, err = process.communicate(stdin, timeout=PATIENCE)
    assert_no_sanitizer_report(err.decode())
    return process.returncode, out.decode(), err.decode()
