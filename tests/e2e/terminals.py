"""A client of the terminal route, which speaks its frames."""

import json
import struct

DATA, RESIZE, DONE = range(3)


class Terminal:
    def __init__(self, session, query=""):
        upgrade = ("Connection: Upgrade", "Upgrade: berth-terminal")
        self.socket = session.raw("GET", f"/terminal?{query}", *upgrade)
        self.reader = self.socket.makefile("rb")
        assert b" 101 " in self.reader.readline()
        while self.reader.readline().strip():
            pass

    def close(self):
        self.reader.close()
        self.socket.close()

    def send(self, data, kind=DATA):
        self.socket.sendall(struct.pack("<BH", kind, len(data)) + data)

    def frame(self):
        kind, length = struct.unpack("<BH", self.reader.read(3))
        return kind, self.reader.read(length)

    def expect(self, text):
        seen = b""
        while text not in seen:
            kind, data = self.frame()
            assert kind == DATA, (seen, data)
            seen += data

    def do(self, command):
        self.send(command + b"; echo do''ne\n")
        self.expect(b"done")

    def done(self):
        while (frame := self.frame())[0] == DATA:
            pass
        assert frame[0] == DONE
        return json.loads(frame[1])
