"""Real Valkey, PostgreSQL and MinIO servers, and fixtures that share one of each.

A server is running once it is made, on a free port of `host`, and a `with` removes it. After
stop() or kill(), start() brings it back on the same port with what it had stored. fresh() moves
`url` and settings() to a new, empty keyspace, database or bucket.
"""

import hashlib
import hmac
import http.client
import itertools
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import pytest

from harness import PATIENCE, ROOT, require, wait_for

TOOLS = ROOT / "build/tools"
USER = "berth"
PASSWORD = "not-in-any-log"
REMEDY = "run scripts/install-deps.sh test"


def free_port(host="127.0.0.1"):
    """Below Linux's range for outgoing connections, so that none takes it during a restart."""
    for port in random.SystemRandom().sample(range(10000, 32000), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((host, port))
            return port
    raise OSError(f"no free port on {host}")


def find_program(*names):
    path = f"{TOOLS}/bin:{os.environ['PATH']}"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    require(found, f"needs {' or '.join(names)}: {REMEDY}")
    return found


class Server:
    """Start it from a thread that outlives it: the kernel ends it with that thread."""

    STOP, KILL = signal.SIGTERM, signal.SIGKILL

    def __init__(self, host="127.0.0.1", options=()):
        """`options` are added to the server's command."""
        self.host = host
        self.port = free_port(host)
        self.options = list(options)
        self.folder = Path(tempfile.mkdtemp(prefix="berth-test-"))
        self.process = None
        self._numbers = itertools.count(1)
        try:
            self._prepare()
            self.start()
            self.fresh()
        except BaseException:
            self.remove()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def _prepare(self):
        pass

    def _spawn_options(self):
        return {}

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Returns once it answers. One that is running is left alone."""
        if self.running:
            return
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                ["setpriv", f"--pdeathsig={self.KILL.name}", *self._command(), *self.options],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._spawn_options(),
            )

        def answers():
            assert self.running, self.log
            with suppress(OSError, http.client.HTTPException):
                return self._is_ready()

        wait_for(answers, type(self).__name__)

    def _end(self, number):
        if self.running:
            self.process.send_signal(number)
            self.process.send_signal(signal.SIGCONT)
            self.process.wait(PATIENCE)

    def stop(self):
        self._end(self.STOP)

    def kill(self):
        self._end(self.KILL)

    def restart(self):
        self.stop()
        self.start()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder)


class ValkeyError(OSError):
    pass


def _read_reply(stream):
    line = stream.readline()
    kind, text = line[:1], line[1:-2]
    if kind == b"+":
        return text.decode()
    if kind == b":":
        return int(text)
    if text == b"-1":
        return None
    if kind == b"$":
        return stream.read(int(text) + 2)[:-2]
    if kind == b"*":
        return [_read_reply(stream) for _ in range(int(text))]
    raise ValkeyError(text.decode() or "the connection was closed")


class Valkey(Server):
    """Valkey, or else Redis, with a password. Unless `durable`, it comes back empty."""

    def __init__(self, host="127.0.0.1", options=(), durable=False):
        self.program = find_program("valkey-server", "redis-server")
        self.database = 0
        self.durable = durable
        super().__init__(host, options)

    def _command(self):
        return [
            *(self.program, "--bind", self.host, "--port", str(self.port), "--save", ""),
            *("--requirepass", PASSWORD, "--appendonly", "yes" if self.durable else "no"),
        ]

    def _is_ready(self):
        return self.call("PING") == "PONG"

    @property
    def url(self):
        return f"redis://:{PASSWORD}@{self.host}:{self.port}/{self.database}"

    def settings(self):
        return {"SANDBOX_LEASE_BACKEND": "redis", "SANDBOX_REDIS_URL": self.url}

    def fresh(self):
        self.database = next(self._numbers) % 16
        self.call("FLUSHDB")
        return self

    def call(self, *command):
        """The reply to one command: bytes, a status as str, an int, None or a list."""
        with (
            socket.create_connection((self.host, self.port), PATIENCE) as connection,
            connection.makefile("rb") as stream,
        ):
            for words in (("AUTH", PASSWORD), ("SELECT", self.database), command):
                parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
                body = b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
                connection.sendall(b"*%d\r\n%s" % (len(parts), body))
                reply = _read_reply(stream)
        return reply

    def keys(self):
        return sorted(key.decode() for key in self.call("KEYS", "*"))


class Postgres(Server):
    """PostgreSQL with a password. stop() is its fast shutdown, and kill() its immediate one."""

    STOP, KILL = signal.SIGINT, signal.SIGQUIT

    def __init__(self, host="127.0.0.1", options=()):
        pattern = "usr/lib/postgresql/*/bin/initdb"
        found = [*Path("/").glob(pattern), *(TOOLS / "postgresql").glob(pattern)]
        require(found, f"needs PostgreSQL: {REMEDY}")
        self.programs = found[0].parent
        self.database = "postgres"
        super().__init__(host, options)

    def _spawn_options(self):
        """It refuses to run as root."""
        if os.geteuid() != 0:
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def _prepare(self):
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            if self.programs.is_relative_to(TOOLS):  # which may be closed to other users
                shutil.copytree(TOOLS / "postgresql", self.folder / "postgresql", symlinks=True)
                self.programs = self.folder / self.programs.relative_to(TOOLS)
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        self._run(
            *("initdb", "--pgdata=data", f"--username={USER}", "--pwfile=password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"),
        )
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all all all scram-sha-256\n")

    def _run(self, program, *args, check=True):
        done = subprocess.run(
            [self.programs / program, *args],
            cwd=self.folder,
            env={"PGPASSWORD": PASSWORD, "PGHOST": self.host, "PGPORT": str(self.port)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            **self._spawn_options(),
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def _command(self):
        return [
            *(self.programs / "postgres", "-D", "data", "-h", self.host, "-p", str(self.port)),
            *("--unix_socket_directories=", "--fsync=off", "--jit=off", "--shared_buffers=16MB"),
            "--dynamic_shared_memory_type=mmap",
        ]

    def _is_ready(self):
        socket.create_connection((self.host, self.port), PATIENCE).close()
        return self._run("pg_isready", "-U", USER, "-d", "postgres", check=False).returncode == 0

    @property
    def url(self):
        return f"postgresql://{USER}:{PASSWORD}@{self.host}:{self.port}/{self.database}"

    def settings(self):
        return {"SANDBOX_DATABASE_URL": self.url}

    def fresh(self):
        name = f"test{next(self._numbers)}"
        self.query(f"CREATE DATABASE {name}")
        self.database = name
        return self

    def query(self, sql):
        """The rows, as tuples of text."""
        rows = self._run("psql", "-XqAt", "-F\x1f", "-0", "-U", USER, self.database, "-c", sql)
        return [tuple(row.split("\x1f")) for row in rows.stdout.split("\0")[:-1]]


class ObjectStore(Server):
    """MinIO. `url` names a bucket."""

    REGION = "us-east-1"

    def __init__(self, host="127.0.0.1", options=()):
        self.program = find_program("minio")
        super().__init__(host, options)

    def _spawn_options(self):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # or it sets gigabytes of memory aside
        }
        return {"env": environment}

    def _command(self):
        return [self.program, "server", "data", "--quiet", "--address", f"{self.host}:{self.port}"]

    def _is_ready(self):
        return self.request("GET", "/")[0] == 200

    @property
    def url(self):
        return f"http://{self.host}:{self.port}/{self.bucket}"

    def settings(self):
        return {
            "SANDBOX_WORKSPACE_BACKEND": "object_store",
            "SANDBOX_OBJECT_STORE_URL": self.url,
            "SANDBOX_OBJECT_STORE_ACCESS_KEY_ID": USER,
            "SANDBOX_OBJECT_STORE_SECRET_ACCESS_KEY": PASSWORD,
        }

    def fresh(self):
        self.bucket = f"test{next(self._numbers)}"
        status, body = self.request("PUT", f"/{self.bucket}")
        assert status == 200, body
        return self

    def request(self, method, path, query=None, body=b"", headers=None, service="s3"):
        """The status and the body of the answer to a signed request."""
        path = quote(path)
        query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted((query or {}).items()))
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        host = f"{self.host}:{self.port}"
        signed = {"host": host, "x-amz-content-sha256": digest, "x-amz-date": now}
        lines = "".join(f"{name}:{value}\n" for name, value in signed.items())
        canonical = "\n".join((method, path, query, lines, ";".join(signed), digest))
        scope = f"{now[:8]}/{self.REGION}/{service}/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        key = f"AWS4{PASSWORD}".encode()
        for part in (*scope.split("/"), text):
            key = hmac.digest(key, part.encode(), "sha256")
        authorization = (
            f"AWS4-HMAC-SHA256 Credential={USER}/{scope}, "
            f"SignedHeaders={';'.join(signed)}, Signature={key.hex()}"
        )
        headers = {**signed, "authorization": authorization, **(headers or {})}
        with closing(http.client.HTTPConnection(host, timeout=PATIENCE)) as connection:
            connection.request(method, f"{path}?{query}", body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def keys(self):
        keys, query = [], {"list-type": "2"}
        while True:
            status, body = self.request("GET", f"/{self.bucket}", query)
            assert status == 200, body
            page = ElementTree.fromstring(body)
            keys += [key.text for key in page.findall("{*}Contents/{*}Key")]
            if not (token := page.findtext("{*}NextContinuationToken")):
                return keys
            query["continuation-token"] = token


@pytest.fixture(scope="session")
def shared_server():
    """Gives the one server of a kind, running and fresh, whatever the last test did to it."""
    servers = {}

    def get(kind):
        if kind not in servers:
            servers[kind] = kind()
            return servers[kind]
        servers[kind].start()
        return servers[kind].fresh()

    yield get
    for server in servers.values():
        server.remove()


@pytest.fixture
def valkey(shared_server):
    return shared_server(Valkey)


@pytest.fixture
def postgres(shared_server):
    return shared_server(Postgres)


@pytest.fixture
def object_store(shared_server):
    return shared_server(ObjectStore)
