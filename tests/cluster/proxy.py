"""Stands between the replicas and their controller, to note what it does and to lose traffic."""

import http.client
import json
import socket
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE
from history import Inventory, Order, now

WORKERS = "/v1/workers"


class Handler(BaseHTTPRequestHandler):
    rbufsize = 0  # what follows the head of an upgrade stays in the socket

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        if "Upgrade" in self.headers:
            self.tunnel()
        else:
            self.exchange()

    def tunnel(self):
        fields = [f"{name}: {value}" for name, value in self.headers.items()]
        with socket.create_connection(self.server.target) as onward:
            onward.sendall("\r\n".join([self.requestline, *fields, "", ""]).encode())
            for end in (onward, self.connection):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=carry, args=(onward, self.connection), daemon=True)
            back.start()
            carry(self.connection, onward)
            back.join()

    def exchange(self):
        """Waits for the controller's answer, even if the replica does not."""
        length = int(self.headers.get("Content-Length", 0))
        body = self.connection.recv(length, socket.MSG_WAITALL) if length else b""
        received = now()
        with closing(http.client.HTTPConnection(*self.server.target, timeout=PATIENCE)) as onward:
            onward.request(self.command, self.path, body, dict(self.headers))
            response = onward.getresponse()
            answer = response.read()
        if response.status == 200:
            order = self.note(body, received, json.loads(answer.splitlines()[-1]))
            if order and self.server.loses_reply_to(order):
                return
        self.send_response(response.status)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)

    do_PUT = do_DELETE = exchange

    def note(self, body, received, answer):
        history, path = self.server.history, self.path.partition("?")[0]
        if path == WORKERS:
            history.inventories.append(Inventory(frozenset(answer["workers"]), now()))
        if self.command == "GET" or "error" in answer:
            return None
        verb, image = ("create", json.loads(body)["image"]) if body else ("delete", "")
        order = Order(verb, path.removeprefix(f"{WORKERS}/"), received, now(), image)
        history.orders.append(order)
        return order


def carry(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Proxy(ThreadingHTTPServer):
    """While `cut`, it takes no new connection. Open channels go on, as those to pods would."""

    request_queue_size = 128

    def __init__(self, port, history):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target = ("127.0.0.1", port)
        self.history = history
        self.cut = False
        self.dropped = None
        self._drops = threading.Semaphore(0)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verify_request(self, *_):
        return not self.cut

    def drop_next_create_reply(self):
        """`dropped` will be that create."""
        self.dropped = None
        self._drops.release()

    def loses_reply_to(self, order):
        if order.verb == "create" and self._drops.acquire(blocking=False):
            self.dropped = order
        return self.dropped is order
