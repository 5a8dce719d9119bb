"""Bulk: a fork beside `cp -a`, and large transfers beside `cat` through a pipe."""

import base64
import http.client
import io
import json
import mmap
import os
import shutil
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

from measure import Service, latency, latency_row, milliseconds, row, run_checked, service
from processes import figure, guests

MB = 1_000_000
FILE_BYTES = 100_000
SMALL, LARGE = 50 * MB, 500 * MB
ROUNDS = 5
SETTINGS = {
    "SANDBOX_CELL_OUTPUT_BYTES": "1G",
    "SANDBOX_WORKSPACE_MAX_BYTES": "2G",
}

Headers = dict[str, str]


def fork(berth: Service, scratch: Path, files: int, rounds: int) -> None:
    client, name = berth.connect(), f"files{files}"
    make = (
        f"import os\nfor i in range({files}): open(f'f{{i}}', 'wb').write(os.urandom({FILE_BYTES}))"
    )
    client.run("python", make, session=name)
    folder, copy = scratch / name, scratch / "copy"
    folder.mkdir()
    subprocess.run(["/usr/bin/python3", "-c", make], cwd=folder, check=True)

    ours, theirs = [], []
    for number in range(rounds):
        body = {"name": f"{name}-{number}"}
        os.sync()  # Or the fork's own sync would write out what cp has left to the kernel.
        ours.append(milliseconds(partial(client.call, "POST", f"/v1/sessions/{name}/fork", body)))
        theirs.append(milliseconds(partial(run_checked, ["cp", "-a", str(folder), str(copy)])))
        shutil.rmtree(copy)
    shutil.rmtree(folder)

    client.call("DELETE", f"/v1/sessions/{name}")
    size = files * FILE_BYTES
    client.run("bash", 'echo "<$(cat f* | wc -c)>"', f"<{size}>", session=body["name"])
    latency_row(
        f"Fork of a session with {files:,} files ({size // MB:,} MB)", ours, "cp -a", theirs
    )


class Wire:
    """A client that only moves bytes while it is timed. It reads the reply afterwards."""

    def __init__(self, berth: Service) -> None:
        host, port = berth.url.removeprefix("http://").split(":")
        self._address = (host, int(port))
        self._headers = {
            "Host": host,
            "Authorization": f"Bearer {berth.key}",
            "Connection": "close",
        }
        flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
        self._room = memoryview(mmap.mmap(-1, LARGE * 3 // 2, flags))
        self._length = 0

    def exchange(self, request: str, headers: Headers, body: bytes | Path = b"") -> float:
        """Returns the milliseconds from connecting to the reply's last byte."""
        size = body.stat().st_size if isinstance(body, Path) else len(body)
        fields = self._headers | headers | {"Content-Length": str(size)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        start = time.perf_counter()
        with socket.create_connection(self._address) as connection:
            connection.sendall(f"{request} HTTP/1.1\r\n{head}\r\n".encode())
            if isinstance(body, Path):
                with body.open("rb") as file:
                    connection.sendfile(file)
            else:
                connection.sendall(body)
            self._length = 0
            while got := connection.recv_into(self._room[self._length :]):
                self._length += got
        return (time.perf_counter() - start) * 1000

    def reply(self) -> http.client.HTTPResponse:
        response = http.client.HTTPResponse(cast(socket.socket, Replay(self._room[: self._length])))
        response.begin()
        if response.status >= 300:
            raise RuntimeError(response.read())
        return response


class Replay(io.RawIOBase):
    """Received bytes, as the socket that http.client wants."""

    def __init__(self, data: memoryview) -> None:
        self._data = data

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, MB)

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        piece, self._data = self._data[: len(room)], self._data[len(room) :]
        room[: len(piece)] = piece
        return len(piece)


def lines_output(response: http.client.HTTPResponse) -> Iterator[bytes]:
    for line in io.BufferedReader(cast(io.RawIOBase, response), MB):
        event = json.loads(line)
        if event["type"] == "stdout":
            yield event["text"].encode()
    if event["type"] != "done" or event["status"] != "ok":
        raise RuntimeError(event)


def frames_output(response: http.client.HTTPResponse) -> Iterator[bytes]:
    while head := response.read(5):
        event = json.loads(response.read(struct.unpack(">BI", head)[1])).get("event", {})
        if "data" in event:
            yield base64.b64decode(event["data"]["stdout"])


class Transfers:
    """Each way of moving one file. A method returns its time, once it has checked every byte."""

    def __init__(self, berth: Service, wire: Wire, file: Path) -> None:
        self._berth, self._client, self._wire, self._file = berth, berth.connect(), wire, file
        self._checksum = subprocess.check_output(["cksum", file.name], cwd=file.parent, text=True)
        self._session = f"/v1/sessions/{file.name}"
        self._turn = self._client.call("POST", f"{self._session}/turns")["turn"]
        self._in_turn = {"session": file.name, "turn": self._turn}
        self._live_file = f"{self._session}/files/{file.name}?turn={self._turn}"
        self._uploads = 0

        wire.exchange("POST /v2/sandboxes", {"X-API-Key": berth.key}, b"{}")
        access = json.load(wire.reply())
        self._rental = {
            "E2b-Sandbox-Id": access["sandboxID"],
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": access["envdAccessToken"],
        }
        raw = {"Content-Type": "application/octet-stream"}
        wire.exchange(f"POST /files?path={file.name}", self._rental | raw, file)
        wire.reply()

    def _check(self, pieces: Iterable[bytes]) -> None:
        with self._file.open("rb") as file:
            if any(piece != file.read(len(piece)) for piece in pieces) or file.read(1):
                raise RuntimeError(f"other bytes came than those of {self._file}")

    def upload(self) -> float:
        self._client.run("bash", f"rm -f {self._file.name}", **self._in_turn)
        taken = self._wire.exchange(f"PUT {self._live_file}", {}, self._file)
        self._wire.reply()
        self._client.run("bash", f"cksum {self._file.name}", self._checksum, **self._in_turn)
        return taken

    def download(self) -> float:
        taken = self._wire.exchange(f"GET {self._live_file}", {})
        self._check(iter(partial(self._wire.reply().read, MB), b""))
        return taken

    def output_as_lines(self) -> float:
        body = json.dumps({"language": "bash", "code": f"cat {self._file.name}", **self._in_turn})
        accept = {"Accept": "application/x-ndjson"}
        taken = self._wire.exchange("POST /v1/run", accept, body.encode())
        self._check(lines_output(self._wire.reply()))
        return taken

    def output_as_frames(self) -> float:
        body = json.dumps({"process": {"cmd": "cat", "args": [self._file.name]}}).encode()
        headers = self._rental | {"Content-Type": "application/connect+json"}
        frame = struct.pack(">BI", 0, len(body)) + body
        taken = self._wire.exchange("POST /process.Process/Start", headers, frame)
        self._check(frames_output(self._wire.reply()))
        return taken

    def durable_upload(self) -> float:
        """As a new member each time, who has none of the chunks."""
        self._uploads += 1
        member = {"Berth-Member": f"{self._file.name}-{self._uploads}"}
        stored = "/v1/sessions/durable/files/file"
        taken = self._wire.exchange(f"PUT {stored}", member, self._file)
        if not json.load(self._wire.reply())["committed"]:
            raise RuntimeError("the upload was not committed")
        self._wire.exchange(f"GET {stored}", member)
        self._check(iter(partial(self._wire.reply().read, MB), b""))
        return taken


def beside(title: str, work: Callable[[], float], peer: str, script: str, rounds: int) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(work())
        theirs.append(milliseconds(partial(run_checked, ["sh", "-c", script])))
    fast, slow = statistics.median(theirs), statistics.median(ours)
    row(title, latency(ours), peer, latency(theirs), f"{slow / fast:.1f} of it")


def transfer(berth: Service, wire: Wire, scratch: Path, size: int) -> tuple[int, int]:
    """Returns the peak memory of the service and of its largest guest, in KiB."""
    file = scratch / f"text{size // MB}"
    run_checked(["sh", "-c", f"base64 /dev/urandom | head -c {size} > {file}; sync {file}"])
    ways = Transfers(berth, wire, file)
    amount, pipe = f"{size // MB} MB", f"cat {file} | cat >/dev/null"
    for title, work in [
        (f"{amount} into a sandbox, in a turn", ways.upload),
        (f"{amount} out of it", ways.download),
        (f"{amount} of a command's output, as NDJSON", ways.output_as_lines),
        (f"{amount} of a command's output, in E2B's frames", ways.output_as_frames),
    ]:
        beside(title, work, "cat through a pipe", pipe, ROUNDS)
    own, *others = (figure(pid, "status", "VmHWM") for pid in [berth.pid, *guests(berth.pid)])
    synced = f"cat {file} | cat > {file}.$$; sync {file}.$$"
    beside(f"{amount} in, with its commit", ways.durable_upload, "the pipe, synced", synced, 2)
    return own, max(others)


def main(build: Path) -> None:
    with tempfile.TemporaryDirectory(dir=build) as folder:
        scratch = Path(folder)
        with service(build, **SETTINGS) as berth:
            fork(berth, scratch, 1000, 20)
            fork(berth, scratch, 10_000, 3)
        peaks = []
        for size in SMALL, LARGE:
            with service(build, **SETTINGS) as berth:
                peaks.append(transfer(berth, Wire(berth), scratch, size))
    for who, small, large in zip(["The service's", "A guest's"], *peaks, strict=True):
        row(
            f"{who} peak memory in the transfers of {LARGE // MB} MB",
            f"{large / 1024:.1f} MiB",
            f"the same at {SMALL // MB} MB",
            f"{small / 1024:.1f} MiB",
            f"{large / small:.2f} of it",
        )
