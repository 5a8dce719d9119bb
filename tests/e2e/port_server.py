"""A server for the tests of ports to run in a sandbox. It returns once it is listening."""

import base64
import hashlib
import http.client
import json
import os
import socket
import socketserver
import threading

holding = set()


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.line = self.rfile.readline().decode().strip()
        self.headers = http.client.parse_headers(self.rfile)
        name = self.line.split()[1].lstrip("/")
        getattr(self, f"serve_{name}", self.mirror)()

    def body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while piece := self.rfile.read(min(left, 65536)):
            left -= len(piece)
            yield piece

    def answer(self, value):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(value).encode())

    def mirror(self):
        digest = hashlib.sha256()
        for piece in self.body():
            digest.update(piece)
        headers = [[name.lower(), value] for name, value in self.headers.items()]
        self.answer({"line": self.line, "headers": headers, "sha256": digest.hexdigest()})

    def serve_say(self):
        self.wfile.write(b"".join(self.body()) or base64.b64decode(self.headers["Say"]))

    def serve_refuse(self):
        self.wfile.write(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno")

    def serve_echo(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for piece in self.body():
            self.wfile.write(piece)

    def serve_flood(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            self.wfile.write(bytes(65536))

    def serve_events(self):
        holding.add(self)
        try:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.wfile.write(b"data: first\n\n")
            self.rfile.read()
        finally:
            holding.remove(self)

    def serve_holding(self):
        self.answer(len(holding))

    def switch(self):
        self.wfile.write(
            b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Accept: proof\r\n\r\nhello "
        )

    def serve_socket(self):
        self.switch()
        while piece := self.rfile.read1():
            self.wfile.write(piece)
        self.wfile.write(b" bye")

    def serve_deaf(self):
        self.switch()
        threading.Event().wait()


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 256


class Server6(Server):
    address_family = socket.AF_INET6


if __name__ == "__main__":
    servers = [Server(("127.0.0.1", 8000), Handler)]
    if os.path.exists("/proc/net/if_inet6"):
        servers.append(Server6(("::1", 8006), Handler))
    if not os.fork():
        for server in servers:
            threading.Thread(target=server.serve_forever).start()
