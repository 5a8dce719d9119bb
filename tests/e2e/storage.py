"""What the tests of snapshots share: a session's calls, the stored state, and injected faults."""

import json
import os
import shlex
import sqlite3
import struct
from contextlib import closing
from urllib.parse import quote

from harness import BUILD, PATIENCE, wait_for
from jails import program, unique

TABLES = ("sessions", "sandboxes", "holdings", "chunks", "chunk_data", "loose", "trash")


class Session:
    def __init__(self, service, name=None, member="someone"):
        self.service, self.name, self.member = service, name or unique(), member

    def request(self, method, path="", body=None):
        path = f"/v1/sessions/{self.name}{path}"
        return self.service.request(method, path, body, {"Berth-Member": self.member})

    def call(self, code, language="bash"):
        body = {"language": language, "code": code, "session": self.name}
        return self.service.request("POST", "/v1/run", body, {"Berth-Member": self.member})

    def run(self, code, language="bash"):
        response = self.call(code, language)
        assert response.status == 200 and response.json["status"] == "ok", response.body
        return response.json

    def output(self, code, language="bash"):
        """What code prints that must succeed and be committed."""
        reply = self.run(code, language)
        assert reply["committed"], reply
        return reply["stdout"]

    def probe(self, function, *args):
        """Calls a function of the tests in the sandbox, with sudo where there is one."""
        sudo = "sudo " * (self.service.account.kind == "root")
        code = shlex.quote(program(function, *args))
        return json.loads(self.output(f"exec {sudo}/usr/bin/python3 -IS -c {code}"))

    def store(self):
        """Gives up its worker, so that the next call has only the snapshot."""
        assert self.request("POST", "/suspend", {"keep_memory": False}).json["state"] == "stored"

    def put(self, path, data):
        assert self.request("PUT", f"/files/{quote(path)}", data).json["committed"]

    def get(self, path):
        response = self.request("GET", f"/files/{quote(path)}")
        assert response.status == 200, response.body
        return response.body

    def fork(self):
        copy = Session(self.service, member=self.member)
        assert self.request("POST", "/fork", {"name": copy.name}).status == 201
        return copy

    def delete(self):
        assert self.request("DELETE").status == 200

    @property
    def view(self):
        return self.request("GET").json


class Store:
    """A state folder, from outside."""

    def __init__(self, state):
        self.data = state / "data"

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.data / "records.db", timeout=PATIENCE)) as db, db:
            return db.execute(statement, values).fetchall()

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def blobs(self):
        """Every file among the blobs, drafts included, by name."""
        return {path.name: path for path in (self.data / "blobs").glob("*/*")}

    def chunks(self):
        """Sizes by digest."""
        return dict(self.sql("SELECT digest, size FROM chunks"))

    def await_collection(self):
        """Waits for collection, and checks that exactly what the snapshots hold is stored."""
        wait_for(lambda: not self.count("loose") and not self.count("trash"), "collection")
        assert self.sql("PRAGMA integrity_check") == [("ok",)]
        held = self.sql("SELECT DISTINCT chunk FROM holdings ORDER BY 1")
        assert self.sql("SELECT id FROM chunks ORDER BY 1") == held
        assert self.sql("SELECT id FROM chunks WHERE NOT ready") == []
        rows = self.sql("SELECT id FROM chunks WHERE blob_key = '' ORDER BY 1")
        assert self.sql("SELECT chunk FROM chunk_data ORDER BY 1") == rows
        keys = {key for (key,) in self.sql("SELECT blob_key FROM chunks WHERE blob_key <> ''")}
        assert set(self.blobs()) == keys

    def await_empty(self):
        self.await_collection()
        assert {table: self.count(table) for table in TABLES} == dict.fromkeys(TABLES, 0)
        assert not self.count("borrowers")


class Faults:
    """The other end of faults.c. `settings` go to the service."""

    def __init__(self, account):
        self._path = account.folder() / "plan"
        self._path.write_bytes(bytes(32))
        self.settings = {
            "LD_PRELOAD": BUILD / "tests/e2e/libfaults.so",
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "FAULTS_FILE": self._path,
        }

    def _write(self, offset, *numbers):
        with self._path.open("r+b") as file:
            os.pwrite(file.fileno(), struct.pack(f"{len(numbers)}q", *numbers), offset)

    def arm(self, target, errnum=0, with_sends=False):
        self._write(0, 0, errnum, with_sends)
        self._write(24, target)

    def disarm(self):
        """Returns whether the fault has struck."""
        (target,) = struct.unpack_from("q", self._path.read_bytes(), 24)
        self._write(24, 0)
        return struct.unpack_from("q", self._path.read_bytes())[0] >= target
