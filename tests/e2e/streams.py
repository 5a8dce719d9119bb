"""Each kind of stream that Berth has, on a bare socket, for clients that stall or vanish.

A function here sends a request and returns the socket. It reads nothing."""

import json
import socket
import struct

from harness import KEY, PATIENCE
from ports import PORT
from rentals import DAEMON, INTERPRETER, frame

EVENTS = {"Accept": "application/x-ndjson"}
CONNECT = {"Content-Type": "application/connect+json"}
BYTES = {"Content-Type": "application/octet-stream"}


def dial(service):
    """Its buffer is small, so that the service soon feels a client who does not read."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
    client.settimeout(PATIENCE)
    client.connect(("127.0.0.1", service.port))
    return client


def reset(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def compose(line, headers, body=b""):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    fields = {"Host": "localhost", "Content-Length": len(data), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{line} HTTP/1.1\r\n{head}\r\n".encode() + data


def credentials(session):
    return {"Authorization": f"Bearer {KEY}", **session.headers}


def native(session, line, headers, body=b""):
    client = dial(session.service)
    client.sendall(compose(line, credentials(session) | headers, body))
    return client


def e2b(rental, line, headers, body=b"", port=DAEMON):
    client = dial(rental.service)
    client.sendall(compose(line, rental.headers(port) | headers, body))
    return client


def promise(size):
    """Headers for a body that is yet to come. The service says when it is ready for it."""
    return {"Content-Length": size, "Expect": "100-continue"}


def run(session, code, /, **fields):
    """As the session's member, and in the session only if `fields` say so."""
    return native(session, "POST /v1/run", EVENTS, {"language": "bash", "code": code, **fields})


def tool(session, code, turn=""):
    line = f"POST {session.path}/tools/run_code" + (turn and f"?turn={turn}")
    return native(session, line, EVENTS, {"language": "bash", "code": code})


def mcp(session, code, turn=""):
    arguments = {"language": "bash", "code": code}
    params = {"name": "run_code", "arguments": arguments, "_meta": {"progressToken": 1}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    line = f"POST /mcp/{session.name}" + (turn and f"?turn={turn}")
    return native(session, line, {"Accept": "application/json, text/event-stream"}, message)


def terminal(session, turn=""):
    line = f"GET {session.path}/terminal" + (turn and f"?turn={turn}")
    return native(session, line, {"Connection": "Upgrade", "Upgrade": "berth-terminal"})


def upload(session, path, size, turn=""):
    line = f"PUT {session.path}/files/{path}" + (turn and f"?turn={turn}")
    return native(session, line, promise(size))


def download(session, path, turn=""):
    return native(session, f"GET {session.path}/files/{path}" + (turn and f"?turn={turn}"), {})


def command(rental, code, **fields):
    message = {"process": {"cmd": "/bin/bash", "args": ["-c", code]}, **fields}
    return e2b(rental, "POST /process.Process/Start", CONNECT, frame(message))


def listener(rental, tag):
    return e2b(rental, "POST /process.Process/Connect", CONNECT, frame({"process": {"tag": tag}}))


def input_stream(rental):
    return e2b(rental, "POST /process.Process/StreamInput", CONNECT | promise(1000))


def watcher(rental, path):
    return e2b(rental, "POST /filesystem.Filesystem/WatchDir", CONNECT, frame({"path": path}))


def cell(rental, code):
    return e2b(rental, "POST /execute", {}, {"code": code, "language": "bash"}, INTERPRETER)


def e2b_upload(rental, path, size):
    return e2b(rental, f"POST /files?path={path}", BYTES | promise(size))


def e2b_download(rental, path):
    return e2b(rental, f"GET /files?path={path}", {})


def port(rental, path):
    """To port_server.py, as is the next."""
    return e2b(rental, f"GET {path}", {}, port=PORT)


def websocket(rental, path):
    return e2b(rental, f"GET {path}", {"Connection": "Upgrade", "Upgrade": "websocket"}, port=PORT)
