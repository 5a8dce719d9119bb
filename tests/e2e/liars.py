"""Stands between a service and its controller, and can answer one operation in a guest's place."""

import json
import queue
import socket
import socketserver
import struct
import threading
from contextlib import suppress

from doors import OPEN, read_exactly
from harness import PATIENCE

HELLO, CLOSE, CREDIT = 1, 3, 4
(RUN, PUT, GET, ATTACH, RESTORE, SNAPSHOT, WRITE, READ, REMOVE, TERMINAL) = range(16, 26)
(USAGE, PROCESS, FILESYSTEM, CONTEXT, DIAL, APPLY, EGRESS) = range(26, 33)
(DONE, FAILED, INTERRUPT, STDOUT, STDERR, CUT, RESULT, NOTICE, FILE, DATA) = range(64, 74)
(END, MANIFEST, CHUNKS, SUMMARY, WANT, PATH, LISTING, RESIZE, EVENT) = range(74, 83)
FRAME_MAX, WINDOW, FRAME_COST = 64 << 10, 512 << 10, 64
HEADER = struct.Struct("<IIBBxx")


def read_frame(connection):
    head = read_exactly(connection, HEADER.size)
    length, stream, kind, _ = HEADER.unpack(head)
    return stream, kind, head, read_exactly(connection, length)


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += read_exactly(connection, 1)
    return head


class Stream:
    """The guest's end. Once the service has let go of it, each method raises ConnectionError."""

    def __init__(self, door, number):
        self.door, self.number = door, number
        self.room = WINDOW
        self.owed = 0  # the credit that it could give
        self.last = None  # the type of what it received last
        self.inbox = queue.Queue()

    def raw(self, data):
        with self.door.writing:
            self.door.request.sendall(data)

    def frame(self, kind, data=b"", more=False):
        """With no regard for the window."""
        self.raw(HEADER.pack(len(data), self.number, kind, more) + data)

    def next(self):
        kind, data = self.inbox.get(timeout=PATIENCE)
        if kind == CLOSE:
            raise ConnectionResetError
        self.room += int.from_bytes(data, "little") if kind == CREDIT else 0
        self.last = kind
        self.owed += len(data) + FRAME_COST if kind >= RUN else 0
        return kind, data

    def until(self, wanted):
        return next(data for kind, data in iter(self.next, None) if kind == wanted)

    def send(self, kind, data=b"", more=False):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        for at in range(0, len(data) or 1, FRAME_MAX):
            piece = data[at : at + FRAME_MAX]
            while self.room < len(piece) + FRAME_COST:
                self.next()
            self.room -= len(piece) + FRAME_COST
            self.frame(kind, piece, more or at + FRAME_MAX < len(data))


class Door(socketserver.BaseRequestHandler):
    def handle(self):
        self.writing = threading.Lock()
        self.played = {}
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.target)) as self.guest,
        ):
            for each in (self.request, self.guest):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            head = read_head(self.request)
            self.guest.sendall(head)
            is_door = b"/door?" in head
            if is_door:
                self.request.sendall(read_head(self.guest))
                self.guest.sendall(read_exactly(self.request, 80))
                self.request.sendall(read_exactly(self.guest, 64))
            back = threading.Thread(target=self.from_guest, args=[is_door], daemon=True)
            back.start()
            with suppress(OSError):
                while is_door:
                    self.pass_to_guest(*read_frame(self.request))
                while data := self.request.recv(FRAME_MAX):
                    self.guest.sendall(data)
            for stream in self.played.values():
                stream.inbox.put((CLOSE, b""))
            self.guest.shutdown(socket.SHUT_RDWR)
            back.join()

    def from_guest(self, is_door):
        with suppress(OSError):
            while is_door:
                stream, _, head, data = read_frame(self.guest)
                if stream not in self.played:
                    with self.writing:
                        self.request.sendall(head + data)
            while data := self.guest.recv(FRAME_MAX):
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def pass_to_guest(self, number, kind, head, data):
        if number in self.played:
            self.played[number].inbox.put((kind, data))
        elif kind != OPEN and (script := self.server.scripts.pop(kind, None)):
            self.played[number] = Stream(self, number)
            self.guest.sendall(HEADER.pack(0, number, CLOSE, 0))
            threading.Thread(target=play, args=[script, self.played[number]], daemon=True).start()
        else:
            self.guest.sendall(head + data)


def play(script, stream):
    with suppress(OSError):
        script(stream)


class Liars(socketserver.ThreadingTCPServer):
    """`scripts` maps an operation to a function of a Stream, which plays the next of that kind."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, controller):
        super().__init__(("127.0.0.1", 0), Door)
        self.target = controller.port
        self.scripts = {}
        url = f"http://127.0.0.1:{self.server_address[1]}"
        self.settings = {**controller.settings(), "SANDBOX_CONTROLLER_URL": url}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
