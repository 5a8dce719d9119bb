"""A name server on the loopback of a network namespace that has nothing else.

The thread that enters it, and all that this starts, is inside. The addresses that it gives are
routed to that loopback, where nothing listens on them.
"""

import os
import socket
import socketserver
import struct
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import require
from internet import CLONE_NEWNET, LIBC, ip, this_network

NETWORK = "203.0.113"
SO_RCVBUFFORCE = 33
TYPE_A = b"\0\1"
FILES = {
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: dns\n",
    "resolv.conf": "nameserver 127.0.0.1\nsearch .\noptions timeout:30 attempts:5\n",
}
MOUNT = 'for file in "$0"/*; do mount --bind "$file" "/etc/${file##*/}"; done; exec "$@"'


class NameServer(socketserver.UDPServer):
    """N.test has N addresses. A query for any other name waits for `release`, and gets none.
    `wrapper` starts a service that asks it."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 53), None)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 20)
        self.lock, self.waiting, self.stalls = threading.Lock(), {}, True
        self.wrapper = ["unshare", "--mount", "sh", "-ec", MOUNT, folder]
        for name, text in FILES.items():
            (folder / name).write_text(text)

    def finish_request(self, request, client):
        query = request[0]
        label = query[13 : 13 + query[12]]
        with self.lock:
            if self.stalls and not label.isdigit():
                self.waiting.setdefault(label, []).append((query, client))
            else:
                self.answer(query, client, int(label) if label.isdigit() else 0)

    def answer(self, query, client, count):
        question = query[12 : query.index(0, 12) + 5]
        count *= question[-4:-2] == TYPE_A
        reply = query[:2] + struct.pack(">5H", 0x8180, 1, count, 0, 0) + question
        for n in range(count):
            reply += struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(
                f"{NETWORK}.{n + 1}"
            )
        self.socket.sendto(reply, client)

    def release(self):
        with self.lock:
            self.stalls = False
            for queries in self.waiting.values():
                for query, client in queries:
                    self.answer(query, client, 0)


def refused_connections():
    """How many there have been in this thread's network."""
    lines = Path("/proc/thread-self/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("AttemptFails")])


@contextmanager
def name_server(folder):
    require(os.geteuid() == 0, "making networks needs root")
    with ExitStack() as stack:
        stack.callback(LIBC.setns, this_network(stack), CLONE_NEWNET)
        assert LIBC.unshare(CLONE_NEWNET) == 0
        ip(f"link set lo up\nroute add local {NETWORK}.0/24 dev lo")
        server = stack.enter_context(NameServer(folder))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        stack.callback(server.shutdown)
        yield server
