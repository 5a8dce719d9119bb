"""What the tests of false guests share: pieces of scripts, and a call for each operation."""

import hashlib
import mmap
import shutil
import struct

import liars as wire
from conversations import Session
from harness import BUILD
from liars import CHUNKS, MANIFEST
from rentals import INTERPRETER
from running import upload


def says(*messages):
    def script(stream):
        for message in messages:
            stream.send(*message)

    return script


def repeats(*message, first=()):
    def script(stream):
        says(*first)(stream)
        while True:
            stream.send(*message)

    return script


def ref(data):
    return hashlib.sha256(data).digest() + struct.pack("<I", len(data))


def string(text):
    return struct.pack("<I", len(text) + 1) + text + b"\0"


def entry(path):
    return string(path) + struct.pack("<B31x", 1) + string(b"") + bytes(8)


def offer(page, chunks=None, summary=b"{}"):
    root = b"BSNP\1\0\0\0" + ref(page) + string(b"home")
    return (MANIFEST, root), (CHUNKS, chunks or ref(page)), (wire.SUMMARY, summary)


def read_in_a_turn(session):
    turn = session.begin()["turn"]
    session.output("true", turn=turn)
    try:
        return session.file("GET", "kept", turn=turn)
    finally:
        session.request("POST", f"/turns/{turn}/end", {"outcome": "ok"})


SESSION_CALLS = {
    "run": lambda session: session.attempt("true"),
    "put": lambda session: session.attempt("true", put=[upload("new", b"1")]),
    "get": lambda session: session.attempt("true", get=["kept"]),
    "attach": lambda session: session.attempt("true"),
    "restore": lambda session: session.attempt("true"),
    "snapshot": lambda session: session.attempt("echo changed >kept"),
    "write": lambda session: session.file("PUT", "kept", b"changed"),
    "read": read_in_a_turn,
    "remove": lambda session: session.file("DELETE", "kept"),
    "apply": lambda session: session.request(
        "POST", "/tools/edit_workspace", {"path": "kept", "old": "whole", "new": "changed"}
    ),
}
RENTAL_CALLS = {
    "process": lambda rental: rental.call("process.Process/List", {}),
    "filesystem": lambda rental: rental.call("filesystem.Filesystem/ListDir", {"path": "/"}),
    "context": lambda rental: rental.request("GET", "/contexts", port=INTERPRETER),
    "dial": lambda rental: rental.request("GET", "/", port=8000),
}


def holding(service, path, data, **options):
    session = Session(service, **options)
    session.ok("PUT", f"/files/{path}", data)
    return session


class Haste:
    """The other end of haste.c. `settings` go to the service."""

    def __init__(self, account):
        path = account.folder() / "haste"
        path.write_bytes(bytes(16))
        path.chmod(0o666)
        with path.open("r+b") as file:
            self._plan = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        self.settings = {
            "LD_PRELOAD": shutil.copy(BUILD / "tests/e2e/libhaste.so", path.parent),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "HASTE_FILE": path,
        }

    def arm(self, operation):
        self._plan[1] = 0
        self._plan[0] = operation

    @property
    def seconds(self):
        return self._plan[1]

    def let_pass(self, seconds):
        self._plan[1] += seconds
