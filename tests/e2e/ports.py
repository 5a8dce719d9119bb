"""What the tests of ports share, with TLS and without."""

import shlex
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import PATIENCE, wait_for

PORT = 8000


def start_server(rental):
    source = Path(__file__).with_name("port_server.py").read_text()
    rental.output(f"python3 -c {shlex.quote(source)} >/dev/null 2>&1")
    return rental


def ask(rental, path, headers=None, port=PORT, method="GET", body=None):
    """A request by the host name, with only the given headers."""
    host = {"Host": f"{port}-{rental.id}.sandbox.test"}
    return rental.service.request(method, path, body, host | (headers or {}), key=None)


def token(rental):
    return {"E2B-Traffic-Access-Token": rental.access["trafficAccessToken"]}


def connect(service):
    connection = socket.create_connection(("127.0.0.1", service.port), PATIENCE)
    return service.secure(connection) if service.url.startswith("https") else connection


def send_raw(rental, line, headers=None, after=b""):
    """Returns the socket, with the reply still to be read."""
    fields = {"Host": f"{PORT}-{rental.id}.sandbox.test"} | (headers or {})
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    connection = connect(rental.service)
    connection.sendall(f"{line} HTTP/1.1\r\n{head}\r\n".encode() + after)
    return connection


def upgrade(rental, path, after=b""):
    headers = token(rental) | {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
    return send_raw(rental, f"GET {path}", headers, after)


def read_until(connection, end):
    data = b""
    while not data.endswith(end):
        piece = connection.recv(1)
        assert piece, data
        data += piece
    return data


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def abandon_a_full_connection(rental):
    """Returns when the sandbox has been rid of it."""
    count = f"grep -c ' 0100007F:{PORT:04X} 01 ' /proc/net/tcp || true"
    with upgrade(rental, "/deaf") as connection:
        read_until(connection, b"hello ")
        assert rental.output(count) == "1\n"
        connection.settimeout(0.2)
        with pytest.raises(TimeoutError):
            while True:
                connection.sendall(bytes(1 << 20))
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_for(lambda: rental.output(count) == "0\n")


def meanwhile(function):
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function)
    executor.shutdown(wait=False)
    return future
