"""Speaking to a shared controller and its guests as a replica does."""

import hashlib
import hmac
import json
import socket
import struct

from harness import PATIENCE, QUICK
from replicas import TOKEN, Controller

ADMITTED, WRONG_SECRET, OTHER_REVISION, STALE_FENCE = range(4)
HELLO, OPEN = 1, 2
RUN, ATTACH, SNAPSHOT, PROCESS = 16, 19, 21, 27
DONE, FAILED, STDOUT, SUMMARY, EVENT = 64, 65, 67, 77, 82


def secret_of(name, token=TOKEN):
    return hmac.digest(token.encode(), f"default\0{name}".encode(), hashlib.sha256)


def derive(secret, nonce, purpose):
    return hashlib.sha256(hashlib.sha256(secret).hexdigest().encode() + nonce + purpose).digest()


def knock_with(secret, revision, fence, nonce=b"n" * 16):
    seal = bytes(a ^ b for a, b in zip(secret, derive(secret, nonce, b"K"), strict=True))
    return struct.pack("<8s16s16s32sQ", b"BERTHKNK", revision.encode(), nonce, seal, fence)


def read_exactly(connection, length):
    data = b""
    while len(data) < length:
        piece = connection.recv(length - len(data))
        if not piece:
            raise ConnectionResetError
        data += piece
    return data


def is_closed(connection):
    """Waits for that, dropping whatever comes first."""
    try:
        while connection.recv(65536):
            pass
    except ConnectionResetError:
        pass
    return True


class Shared(Controller):
    def __init__(self, account, **settings):
        super().__init__(account, **QUICK | settings)

    def ask(self, method, name=None, stamp="", body=None):
        path = f"/v1/workers{f'/{name}' if name else ''}?deployment=default&stamp={stamp}"
        return self.request(method, path, body)

    def survey(self):
        return self.ask("GET").json

    def create(self, name):
        response = self.ask("PUT", name, self.survey()["stamp"])
        assert response.status == 200, response.body
        return response.json

    def delete(self, name):
        response = self.ask("DELETE", name, self.survey()["stamp"])
        assert response.status == 200, response.body

    def visit(self, name):
        """A connection to the worker's door, on which nothing has been said."""
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(
            f"GET /v1/workers/{name}/door?deployment=default HTTP/1.1\r\nHost: x\r\n"
            f"Authorization: Bearer {TOKEN}\r\n"
            "Connection: Upgrade\r\nUpgrade: berth-door\r\n\r\n".encode()
        )
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += read_exactly(connection, 1)
        assert head.startswith(b"HTTP/1.1 101"), head
        return connection

    def knock_of(self, name, fence, secret=None, revision=None):
        revision = revision or self.survey()["revision"]
        return knock_with(secret or secret_of(name), revision, fence)

    def refusal(self, name, *arguments, **options):
        """The verdict and the guest's revision, for a knock after which it hangs up."""
        with self.visit(name) as connection:
            connection.sendall(self.knock_of(name, *arguments, **options))
            answer = read_answer(connection)
            assert is_closed(connection)
            return answer

    def channel(self, name, fence):
        connection = self.visit(name)
        connection.sendall(self.knock_of(name, fence))
        return Channel(connection)


def read_answer(connection):
    magic, revision, verdict = struct.unpack("<8s16sQ32x", read_exactly(connection, 64))
    assert magic == b"BERTHANS"
    return verdict, revision.rstrip(b"\0").decode()


class Channel:
    """After a knock. It gives no credit, so a stream may carry only a little."""

    def __init__(self, connection):
        self.connection = connection
        self.streams = 0
        assert read_answer(connection)[0] == ADMITTED
        assert self._frame()[1] == HELLO

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def _frame(self):
        length, stream, kind = struct.unpack("<IIBxxx", read_exactly(self.connection, 12))
        return stream, kind, read_exactly(self.connection, length)

    def start(self, kind, **request):
        self.streams += 1
        data = json.dumps(request).encode()
        opening = struct.pack("<IIBxxx", 0, self.streams, OPEN)
        self.connection.sendall(
            opening + struct.pack("<IIBxxx", len(data), self.streams, kind) + data
        )

    def until(self, wanted):
        """The next such message of the newest stream. What was printed before is in `printed`."""
        self.printed = ""
        while True:
            stream, kind, data = self._frame()
            if stream != self.streams:
                continue
            assert kind != FAILED or wanted == FAILED, data
            self.printed += data.decode() if kind == STDOUT else ""
            if kind == wanted:
                return data

    def begin(self, code, language="bash"):
        limits = {"timeout_ms": 600_000, "output_bytes": 1 << 20, "result_bytes": 1 << 20}
        self.start(RUN, language=language, code=code, **limits)

    def output(self, code, language="bash"):
        self.begin(code, language)
        done = json.loads(self.until(DONE))
        assert done["status"] == "ok", done
        return self.printed

    def attach(self, **fields):
        self.start(ATTACH, sandbox="box", generation=0, **fields)
        self.until(DONE)
