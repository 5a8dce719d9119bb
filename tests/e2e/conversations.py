"""What the tests of sessions share: a session as its user sees it, and as the records do."""

import json
import socket
import sqlite3
import uuid
from contextlib import closing, contextmanager
from urllib.parse import quote

from harness import KEY, PATIENCE, wait_for
from jails import Family, Process
from running import next_of, value_of

ONE_WORKER = {"SANDBOX_POOL_MAX_ALLOCATED": 1, "SANDBOX_POOL_TARGET_IDLE": 0}


def sql(service, statement, *values):
    """Rows as dicts. The records are opened by whoever runs the tests, who may be root, so a
    stopped service's are left with no journal that it could not open."""
    with closing(sqlite3.connect(service.state / "data/records.db", timeout=PATIENCE)) as records:
        records.row_factory = sqlite3.Row
        with records:
            return [dict(row) for row in records.execute(statement, values)]


def sandbox_ids(service):
    return {row["id"] for row in sql(service, "SELECT id FROM sandboxes")}


def told(reply, words):
    return any(words in notice for notice in reply["notices"])


def await_no_leases(service):
    wait_for(lambda: service.pool()["leased"] == 0, "every lease to end")


def answer(connection):
    """The status and body of a request that `send` began."""
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.loads(response.read())


class Session:
    def __init__(self, service, name=None, key=KEY, member=None):
        self.service = service
        self.name = name or uuid.uuid4().hex
        self.path = f"/v1/sessions/{quote(self.name, safe='')}"
        self.key = key
        self.headers = {"Berth-Member": member} if member else {}

    def send(self, method, path="", body=None):
        return self.service.send(method, self.path + path, body, self.headers, self.key)

    def request(self, method, path="", body=None):
        return self.service.request(method, self.path + path, body, self.headers, self.key)

    def ok(self, method, path="", body=None):
        response = self.request(method, path, body)
        assert response.status in (200, 201), response.body
        return response.json

    def _run(self, how, code, language, fields):
        body = {"language": language, "code": code, "session": self.name, **fields}
        return how("POST", "/v1/run", body, self.headers, self.key)

    def start(self, code, language="bash", **fields):
        return self._run(self.service.send, code, language, fields)

    def attempt(self, code, language="bash", **fields):
        return self._run(self.service.request, code, language, fields)

    def run(self, code, language="bash", **fields):
        response = self.attempt(code, language, **fields)
        assert response.status == 200, response.body
        return response.json

    def output(self, code, language="bash", **fields):
        reply = self.run(code, language, **fields)
        assert reply["status"] == "ok", reply
        return reply["stdout"]

    def value(self, code, language="python", **fields):
        return value_of(self.run(code, language, **fields))

    @contextmanager
    def busy(self, first="true", **fields):
        """The events of a cell that has run `first` and now waits to be interrupted."""
        # From inside the command, which would miss a signal while bash is starting it.
        code = f"{first}; sh -c 'echo ready; exec sleep 600'"
        with self.service.events(code, "bash", self.headers, session=self.name, **fields) as events:
            next_of(events, "stdout")
            yield events

    def begin(self, **fields):
        return self.ok("POST", "/turns", fields)

    def end(self, turn, outcome="ok"):
        return self.ok("POST", f"/turns/{turn}/end", {"outcome": outcome})

    def store(self):
        assert self.ok("POST", "/suspend", {"keep_memory": False})["state"] == "stored"

    def file(self, method, path, body=None, **query):
        arguments = "&".join(f"{name}={value}" for name, value in query.items())
        return self.request(method, f"/files/{quote(path)}?{arguments}", body)

    def read(self, path, **query):
        response = self.file("GET", path, **query)
        assert response.status == 200, response.body
        return response.body

    def raw(self, method, path, *headers):
        """A socket on which the head of a request has been sent."""
        client = socket.create_connection(("127.0.0.1", self.service.port), PATIENCE)
        lines = [f"{method} {self.path}{path} HTTP/1.1", "Host: berth"]
        lines += [f"Authorization: Bearer {self.key}", *headers, "", ""]
        client.sendall("\r\n".join(lines).encode())
        return client

    @property
    def state(self):
        return self.ok("GET")["state"]

    @property
    def record(self):
        rows = sql(self.service, "SELECT * FROM sessions WHERE name = ?", self.name)
        return rows[0] if rows else None

    @property
    def sandbox(self):
        (row,) = sql(
            self.service, "SELECT * FROM sandboxes WHERE id = ?", self.record["sandbox_id"]
        )
        return row


def process_named(service, name):
    def find():
        family = Process.of(service.process.pid).descendants()
        return next((one for one in family if one.read("cmdline").startswith(name + "\0")), None)

    return wait_for(find, f"the process {name}")


def background(name):
    """Shell code that leaves a process which `process_named` finds."""
    return (
        f"(exec -a {name} sleep 600) >/dev/null 2>&1 & "
        f"until grep -qa ^{name} /proc/$!/cmdline; do sleep 0.01; done"
    )


def kill_worker(session, **fields):
    """Kills the guest of the session's sandbox, as a failing machine would."""
    name = uuid.uuid4().hex
    session.output(background(name), **fields)
    kill_worker_of(process_named(session.service, name), session.service)


def kill_worker_of(process, service):
    guests = Family(service).controller.children()
    (guest,) = (guest for guest in guests if process in guest.descendants())
    guest.kill()
    wait_for(lambda: not guest.alive and not process.alive, "the worker to end")
