"""Members' calls, which note in the history all that they are told."""

import base64
import hashlib
import http.client
import io
import os
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import KEY
from history import Read, Refusal, Use, Write, now
from rentals import Rental, frame, read_frames

CELL = Path(__file__).with_name("cell.sh").read_text()
SMALL, BLOB = 100, 40_000  # the records keep chunks of up to 32 KiB themselves


def unique():
    return uuid.uuid4().hex[:12]


class Failed(Exception):
    """A call was refused, or with the status None, got no whole answer."""

    def __init__(self, status, text):
        super().__init__(status, text)
        self.status = status


@contextmanager
def tolerating(*statuses):
    try:
        yield
    except Failed as failure:
        if failure.status not in statuses:
            raise


@dataclass
class Cell:
    """With `size` it writes a new file. `mark` names the process that waits for `seconds`."""

    size: int = 0
    seconds: float = 0
    mark: str = "sleep"

    def __post_init__(self):
        self.name = unique() if self.size else ""
        self.file = f"{self.name}.kept"

    @property
    def code(self):
        return f"name={self.name} bytes={self.size} mark={self.mark} seconds={self.seconds}\n{CELL}"


@dataclass
class Outcome:
    jail: str
    digests: dict
    committed: bool = False


class Member:
    """Each request goes to the replica that `pick` returns."""

    def __init__(self, history, name, pick):
        self.history, self.name, self.pick = history, name, pick

    def at(self, replica):
        return Member(self.history, self.name, lambda: replica)

    def request(self, method, path, body=None, headers=None):
        headers = {"Berth-Member": self.name, "X-API-Key": KEY, **(headers or {})}
        try:
            response = self.pick().request(method, path, body, headers)
        except (OSError, http.client.HTTPException) as error:
            raise Failed(None, f"{method} {path}: {error!r}") from None
        if response.status >= 400:
            what, text = f"{method} {path}", response.body.decode(errors="replace")
            wait = response.headers["Retry-After"]
            self.history.refusals.append(Refusal(what, response.status, wait, text, now()))
            raise Failed(response.status, f"{what}: {text}")
        return response

    def witness(self, stdout, subject, sandbox, hold, asked):
        *sums, last = stdout.splitlines()
        jail, began, ended = last.split()
        digests = {name: digest for digest, name in map(str.split, sums)}
        self.history.uses.append(Use(self.name, sandbox, hold, jail, float(began), float(ended)))
        self.history.reads.append(Read(subject, asked, digests))
        return Outcome(jail, digests)

    def run(self, cell, **fields):
        asked = now()
        body = {"language": "bash", "code": cell.code, **fields}
        reply = self.request("POST", "/v1/run", body).json
        if reply["status"] != "ok":
            raise Failed(200, str(reply))
        sandbox = fields.get("session") or unique()
        outcome = self.witness(
            reply["stdout"], sandbox, sandbox, fields.get("turn", unique()), asked
        )
        outcome.committed = reply["committed"]
        return outcome

    def acknowledge(self, subject, digests):
        self.history.writes.extend([Write(subject, *file, now()) for file in digests.items()])


class Session:
    """Its name is no other member's."""

    def __init__(self, member, name=None):
        self.member = member
        self.name = name or f"{member.name}-{unique()}"
        self.path = f"/v1/sessions/{self.name}"

    def at(self, replica):
        return Session(self.member.at(replica), self.name)

    def run(self, cell):
        outcome = self.member.run(cell, session=self.name)
        if outcome.committed and cell.size:
            self.member.acknowledge(self.name, {cell.file: outcome.digests[cell.file]})
        return outcome

    def write(self, size=SMALL, seconds=0):
        outcome = self.run(Cell(size, seconds))
        if not outcome.committed:
            raise Failed(200, f"{self.name} was not committed")
        return outcome

    def upload(self, size):
        name, data = f"{unique()}.kept", os.urandom(size)
        if not self.member.request("PUT", f"{self.path}/files/{name}", data).json["committed"]:
            raise Failed(200, f"{self.name} was not committed")
        self.member.acknowledge(self.name, {name: hashlib.sha256(data).hexdigest()})

    def store(self, force=False):
        """Gives up the worker, so that only the snapshot is left. `force` ends an open turn."""
        body = {"keep_memory": False, "force": force}
        reply = self.member.request("POST", f"{self.path}/suspend", body).json
        if not reply["committed"]:
            raise Failed(200, str(reply))


class Turn:
    def __init__(self, session):
        self.session = session
        self.id = session.member.request("POST", f"{session.path}/turns", {}).json["turn"]
        self.provisional = {}

    def _member(self, replica):
        return self.session.member.at(replica) if replica else self.session.member

    def run(self, cell, replica=None):
        outcome = self._member(replica).run(cell, session=self.session.name, turn=self.id)
        if cell.size:
            self.provisional[cell.file] = outcome.digests[cell.file]
        return outcome

    def end(self, replica=None):
        path = f"{self.session.path}/turns/{self.id}/end"
        reply = self._member(replica).request("POST", path, {"outcome": "ok"}).json
        if not reply["committed"]:
            raise Failed(200, str(reply))
        self.session.member.acknowledge(self.session.name, self.provisional)


class Sandbox:
    """One of E2B's. What it writes is provisional until a pause."""

    def __init__(self, member):
        self.member = member
        access = member.request("POST", "/v2/sandboxes", {"timeout": 600}).json
        self.id = access["sandboxID"]
        self.headers = Rental(None, access).headers() | {"Content-Type": "application/connect+json"}
        self.hold, self.provisional = unique(), {}

    def run(self, cell):
        asked = now()
        start = frame({"process": {"cmd": "/bin/bash", "args": ["-c", cell.code]}, "stdin": False})
        response = self.member.request("POST", "/process.Process/Start", start, self.headers)
        events = [one.get("event", one) for one in read_frames(io.BytesIO(response.body))]
        if events[-1:] != [{"end": {}}] or events[-2]["end"].get("exitCode"):
            raise Failed(200, str(events))
        pieces = [event["data"].get("stdout", "") for event in events if "data" in event]
        stdout = b"".join(map(base64.b64decode, pieces)).decode()
        outcome = self.member.witness(stdout, self.id, self.id, self.hold, asked)
        if cell.size:
            self.provisional[cell.file] = outcome.digests[cell.file]
        return outcome

    def pause(self, keep_memory=True):
        self.member.request("POST", f"/sandboxes/{self.id}/pause", {"memory": keep_memory})
        self.member.acknowledge(self.id, self.provisional)

    def connect(self):
        self.hold, self.provisional = unique(), {}
        self.member.request("POST", f"/sandboxes/{self.id}/connect", {"timeout": 600})

    def kill(self):
        self.member.request("DELETE", f"/sandboxes/{self.id}")
