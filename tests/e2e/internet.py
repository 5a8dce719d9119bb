"""A small internet: two network namespaces, joined to each other and to nothing else.

The thread that enters it, and all that this starts, is on the service's side. The other side has
one web server at every address. Its names, real registries' among them, are in a hosts file that
only the service sees, as is the certificate that vouches for it.
"""

import ctypes
import http.server
import os
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager

from harness import PATIENCE, require

PUBLIC, OTHER, OWN, PRIVATE, LISTED = (
    "203.0.113.2",
    "203.0.113.3",
    "203.0.113.1",
    "10.9.0.2",
    "10.9.0.3",
)
NAMES = {
    PUBLIC: "pypi.org registry.npmjs.org deb.debian.org github.com a.test unlisted.test",
    OTHER: "b.test",
    OWN: "own.test",
    PRIVATE: "private.test",
    LISTED: "listed.test",
    "127.0.0.1": "localhost loopback.test",
}
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None)
MOUNT = """for name in hosts nsswitch.conf; do mount --bind "$0/$name" "/etc/$name"; done
mount --bind "$0/cert.pem" /etc/ssl/certs/ca-certificates.crt
exec "$@"
"""


class Site(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.world.files)

    def log_message(self, *_):
        pass

    def parse_request(self):
        parsed = super().parse_request()
        self.server.world.requests.append((self.requestline, dict(self.headers)))
        return parsed

    def do_GET(self):
        if self.path != "/hold":
            return super().do_GET()
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nheld\n")
        self.rfile.read(1)
        self.close_connection = True

    def do_POST(self):
        """Echoes the body. It keeps the connection open, whatever it is asked."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.wfile.write(b"HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5\r\n")
        self.wfile.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.close_connection = False


class Server(http.server.ThreadingHTTPServer):
    def server_bind(self):
        """Without the lookup of its own name."""
        self.socket.bind(self.server_address)

    def handle_error(self, *_):
        pass


def ip(commands):
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


class Internet:
    """`files` is what the web server serves; `wrapper` starts a service that knows its names."""

    def __init__(self, folder):
        self.files = folder / "www"
        self.files.mkdir()
        (self.files / "hello").write_text("hello\n")
        self.requests = []
        self.wrapper = ["unshare", "--mount", "sh", "-ec", MOUNT, folder]
        (folder / "hosts").write_text("".join(f"{at} {names}\n" for at, names in NAMES.items()))
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        names = ",".join(f"DNS:{name}" for name in " ".join(NAMES.values()).split())
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        make += f" -keyout key.pem -out cert.pem -addext subjectAltName={names}"
        subprocess.run(make.split(), cwd=folder, check=True, capture_output=True, timeout=PATIENCE)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")

    def serve(self, stack, port):
        server = stack.enter_context(Server(("0.0.0.0", port), Site))
        server.world = self
        if port == 443:
            server.socket = self.tls.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        stack.callback(server.shutdown)

    def asked_for(self, text):
        return [request for request in self.requests if text in str(request)]


def this_network(stack):
    descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    stack.callback(os.close, descriptor)
    return descriptor


@contextmanager
def small_internet(folder):
    require(os.geteuid() == 0, "making networks needs root")
    world = Internet(folder)
    with ExitStack() as stack:
        stack.callback(LIBC.setns, this_network(stack), CLONE_NEWNET)
        assert LIBC.unshare(CLONE_NEWNET) == 0
        near = this_network(stack)

        assert LIBC.unshare(CLONE_NEWNET) == 0
        ip(f"link add far type veth peer name near netns /proc/{os.getpid()}/fd/{near}")
        addresses = (PUBLIC, OTHER, PRIVATE, LISTED)
        ip("".join(f"address add {each}/24 dev far\n" for each in addresses) + "link set far up")
        for port in (80, 443, 8080):
            world.serve(stack, port)

        assert LIBC.setns(near, CLONE_NEWNET) == 0
        ip(f"address add {OWN}/24 dev near\naddress add 10.9.0.1/24 dev near")
        ip("link set near up\nlink set lo up")
        yield world
