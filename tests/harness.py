"""Starting the real binary and talking to it."""

import http.client
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BERTH_BUILD", ROOT / "build"))
PATIENCE = float(os.environ.get("BERTH_PATIENCE", 60))
# Whether a service that has no wrapper gets a scope from systemd, as `berth doctor` advises.
SCOPES = bool(os.environ.get("BERTH_SCOPES"))
ORDINARY_ID = 54321  # no account needs to have it
KEY = "e2b_" + "7e57" * 10
# Settings that start at once, for tests that need no preloaded Python.
QUICK = {"SANDBOX_ZYGOTE": "false", "SANDBOX_PYTHON_PRELOAD": "", "SANDBOX_WARM_POOL_MIN": 1}


def require(condition, reason):
    """Skips with the reason. In CI nothing may be missing, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def has_address_sanitizer():
    return b"__asan_init" in (BUILD / "berth").read_bytes()


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def assert_succeeds(*command, env=None):
    """Runs a program that is a test itself, and returns what it printed."""
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, errors="replace", timeout=10 * PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Account:
    """Somebody who runs berth: "root" or "user". It has a home folder with a copy of the binary."""

    homes: ClassVar = []  # of all so far

    def __init__(self, kind):
        require(kind == "user" or os.geteuid() == 0, "needs root")
        self.kind = kind
        self.uid = ORDINARY_ID if kind == "user" and os.geteuid() == 0 else os.geteuid()
        self.home = Path(tempfile.mkdtemp(prefix="berth-test-"))
        self.binary = Path(shutil.copy(BUILD / "berth", self.home))
        self.homes.append(self.home)
        self.home.chmod(0o755)
        os.chown(self.home, self.uid, -1)

    def remove(self):
        shutil.rmtree(self.home)

    def folder(self):
        path = Path(tempfile.mkdtemp(dir=self.home))
        os.chown(path, self.uid, -1)
        return path

    def in_scope(self, *options):
        """A launcher that has the account's systemd make a scope."""
        user = ["env", f"XDG_RUNTIME_DIR=/run/user/{self.uid}", "systemd-run", "--user"]
        return [*(user if self.uid else ["systemd-run"]), "--quiet", "--scope", *options]

    def spawn(self, *args, env=None, wrapper=(), launcher=(), **options):
        """`wrapper` is a command that runs first, still as whoever runs the tests. `launcher` is
        one that runs next, as the account."""
        switch = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        environment = {
            "PATH": "/usr/sbin:/usr/bin",
            "HOME": str(self.home),
            "SANDBOX_STATE_DIR": str(self.home / "no-service"),
            **{name: str(value) for name, value in (env or {}).items()},
        }
        switch = switch if self.uid != os.geteuid() else ()
        command = [*wrapper, *switch, *launcher, self.binary, *args]
        return subprocess.Popen(command, env=environment, **{"cwd": self.home, **options})

    def berth(self, *args, stdin=b"", **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.spawn(*args, **pipes, **options) as process:
            try:
                out, err = process.communicate(stdin, timeout=PATIENCE)
            finally:
                process.kill()
        assert_no_sanitizer_report(err.decode(errors="replace"))
        return subprocess.CompletedProcess(args, process.returncode, out.decode(), err.decode())


def assert_no_sanitizer_report(text):
    assert "Sanitizer" not in text and "runtime error:" not in text, text


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Daemon:
    """A command that keeps running. A `with` stops it, and checks how it ended."""

    def __init__(self, account):
        self.account = account
        self._log = account.folder() / "log"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            assert self.stop() == 0, self.log
        assert_no_sanitizer_report(self.log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def _launch(self, *args, ready, **options):
        """Returns once `ready()` is true. The log goes on from that of an earlier launch."""
        with self._log.open("ab") as log:
            self.process = self.account.spawn(
                *args, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )
        try:
            wait_for(lambda: self.process.poll() is not None or ready(), f"berth {args[0]}")
            assert self.process.poll() is None, self.log
        except BaseException:
            self.kill()
            raise


class Service(Daemon):
    """`berth serve`, ready to answer."""

    def __init__(self, account, *, state=None, wrapper=(), launcher=(), **settings):
        if SCOPES and not wrapper and not launcher:
            launcher = account.in_scope("-p", "Delegate=yes")
        super().__init__(account)
        self.state = state or account.folder()
        self._launch(
            "serve",
            "--listen=127.0.0.1:0",
            ready=lambda: "listening on" in self.log,
            env={"SANDBOX_API_KEY": KEY, "SANDBOX_STATE_DIR": self.state, **settings},
            wrapper=wrapper,
            launcher=launcher,
        )
        self.url = json.loads((self.state / "service.json").read_text())["url"]
        self.port = int(self.url.rpartition(":")[2])

    def send(self, method, path, body=None, headers=None, key=KEY):
        """Sends a request and returns its connection, with the response still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        authorization = {"Authorization": f"Bearer {key}"} if key else {}
        connection.request(method, path, data, {**authorization, **(headers or {})})
        return connection

    def request(self, *args, **options):
        with closing(self.send(*args, **options)) as connection:
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def run(self, code, language="python", **fields):
        response = self.request("POST", "/v1/run", {"language": language, "code": code, **fields})
        assert response.status == 200, response.body
        return response.json

    def output(self, code, language="python", **fields):
        """What code that must succeed prints."""
        reply = self.run(code, language, **fields)
        assert reply["status"] == "ok", reply
        return reply["stdout"]

    @contextmanager
    def events(self, code, language="python", headers=None, **fields):
        """An iterator of events. Leaving the `with` disconnects."""
        body = {"language": language, "code": code, **fields}
        headers = {"Accept": "application/x-ndjson", **(headers or {})}
        with (
            closing(self.send("POST", "/v1/run", body, headers)) as connection,
            connection.getresponse() as response,
        ):
            assert response.status == 200, response.read()
            yield map(json.loads, response)

    def pool(self):
        return self.request("GET", "/v1/pool").json

    def berth(self, *args, env=None, **options):
        """A command that finds this service by its state folder."""
        env = {"SANDBOX_STATE_DIR": self.state, **(env or {})}
        return self.account.berth(*args, env=env, **options)
