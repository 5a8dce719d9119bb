"""Stands between Berth and its provider, to show what is asked and to answer in its place."""

import json
import re
import select
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass


def reply(status, body=b"", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"Content_Length": len(data), "Connection": "close", **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items()]
    return f"HTTP/1.1 {status} Scripted\r\n{''.join(lines)}\r\n".encode() + data


def failure(status, message="scripted", **headers):
    return reply(status, {"code": status, "message": message}, **headers)


@dataclass
class Request:
    line: str  # such as "GET /path?query"
    headers: dict
    body: bytes  # empty if it is chunked


class Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        lines = []
        while line := self.rfile.readline().decode().strip():
            lines.append(line)
        if not lines:
            return
        fields = (line.split(": ", 1) for line in lines[1:])
        headers = {name.lower(): value for name, value in fields}
        body = b""
        while missing := int(headers.get("content-length", 0)) - len(body):
            body += self.connection.recv(missing, socket.MSG_WAITALL)
        request = Request(lines[0].rpartition(" ")[0], headers, body)
        answer = self.server.take_answer(request)
        with suppress(ConnectionError):
            if answer is None:
                self.forward("\r\n".join([*lines, "Connection: close", "", ""]).encode() + body)
            else:
                self.connection.sendall(answer)

    def forward(self, start):
        with socket.create_connection(("127.0.0.1", self.server.target)) as onward:
            onward.sendall(start)
            other = {onward: self.connection, self.connection: onward}
            while True:
                source = select.select(list(other), [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                other[source].sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = target
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self.script = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, pattern, *answers):
        """The next requests that match get these bytes, and go no further."""
        self.script += [(pattern, answer) for answer in answers]

    def take_answer(self, request):
        self.requests.append(request)
        for index, (pattern, _) in enumerate(self.script):
            if re.search(pattern, request.line):
                return self.script.pop(index)[1]
        return None

    def asked(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.line)]
