"""PostgreSQL and S3, each behind a relay that can break off a conversation."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from harness import wait_for
from storage import TABLES


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.target.port)
        with suppress(OSError), socket.create_connection(address) as onward:
            other = {onward: self.request, self.request: onward}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last = None
            while True:
                source = select.select(list(other), [], [])[0][0]
                data = source.recv(1 << 16)
                what = "reply" if source is onward else "request"
                if not data or (source is not last and self.server.loses(what, data)):
                    return
                other[source].sendall(data)
                last = source


class Cutter(socketserver.ThreadingTCPServer):
    """Loses the Nth request or reply, with its connection. For a client that would try again, so
    that the call did not fail, `for_good` loses all that follow too."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target, for_good=False):
        super().__init__(("127.0.0.1", 0), Connection)
        self.target, self.for_good = target, for_good
        self.lock, self.fault, self.left = threading.Lock(), None, 0
        ports = f":{target.port}/", f":{self.server_address[1]}/"
        self.settings = {name: value.replace(*ports) for name, value in target.settings().items()}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def loses(self, what, data):
        with self.lock:
            if not self.fault:
                return False
            self.left -= 1
            if self.left == 0:
                self.fault.call = f"the {what} {data[:60]}"
            return self.left == 0 or (self.left < 0 and self.for_good)

    @contextmanager
    def armed(self, fault, nth):
        with self.lock:
            self.fault, self.left = fault, nth
        try:
            yield
        finally:
            with self.lock:
                self.fault = None


class RemoteStore:
    """As much of storage.Store as a sweep needs."""

    def __init__(self, postgres, bucket):
        self.sql, self.bucket = postgres.query, bucket

    def contents(self):
        counts = " UNION ALL ".join(f"SELECT '{name}', count(*) FROM {name}" for name in TABLES)
        rows = [f"{count} {name}" for name, count in self.sql(counts) if count != "0"]
        # The key of zeros marks the bucket as these records'.
        return rows + [key for key in self.bucket.keys() if not key.endswith("0" * 32)]  # noqa: SIM118

    def await_empty(self):
        """Pins whose release was lost lapse after a minute. Any that are still renewed stay."""
        self.sql("UPDATE holds SET expires_at = 0")
        with suppress(AssertionError):
            wait_for(lambda: not self.contents())
        assert self.contents() == []
