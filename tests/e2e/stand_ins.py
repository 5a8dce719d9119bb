"""Small servers on loopback: any answer, and a front for an object store that can misbehave."""

import http.client
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.client_address, self.headers))
        if not (answer := self.server.answer(self)):
            self.close_connection = True
            return
        self.send_response(answer[0])
        self.send_header("Content-Length", str(len(answer[1])))
        self.end_headers()
        self.wfile.write(answer[1])

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """`answer(request)` gives a status and a body, or None to hang up."""

    request_queue_size = 64

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.seen = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Front(StandIn):
    """Passes requests on to the store, but lets each of `faults` answer one first."""

    def __init__(self, store):
        self.store, self.faults = store, []
        super().__init__(
            lambda request: (self.faults.pop(0) if self.faults else self.relay)(request)
        )

    def settings(self):
        url = f"{self.url}/{self.store.bucket}"
        return {**self.store.settings(), "SANDBOX_OBJECT_STORE_URL": url}

    def relay(self, request):
        onward = http.client.HTTPConnection(self.store.host, self.store.port, timeout=PATIENCE)
        with closing(onward):
            onward.request(request.command, request.path, request.body, dict(request.headers))
            response = onward.getresponse()
            return response.status, response.read()
