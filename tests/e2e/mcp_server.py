"""An MCP server that does as it is told, for Berth to have upstream.

As a program it speaks stdio, and `stdio_server` gives its entry for mcpServers. `HttpServer` runs
in the test's own process. Both take the options in DEFAULTS."""

import base64
import json
import os
import shutil
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODERN = "2026-07-28"
DEFAULTS = {
    "version": "2025-11-25",  # with MODERN, it refuses initialize
    "tools": [],  # more definitions; each answers with its own name
    "page": 1000,  # tools in one page of the list
    "cursors": None,  # "same" or "endless", for a list that never ends
    "mute": False,  # answers nothing
    "junk": False,  # prints other things among its messages
    "sse": False,  # HTTP: answers with a stream
    "frame": ": hello\r\nevent: message\r\ndata: %s\r\n\r\n",  # HTTP: each message of a stream
    "dribble": False,  # HTTP: sends a stream in chunks of one byte
    "resume": False,  # HTTP: ends the stream of a call early, and answers the GET that follows
    "token": None,  # HTTP: answers 401 without this bearer token
}
READ_ONLY = {
    "give": "Returns `result`, or what the file `path` holds, as the CallToolResult.",
    "echo": "Returns its arguments as JSON text.",
    "count": "Returns how often each other tool was called, and `cancelled`, as JSON text.",
    "about": "Returns its pid, uid, folder, environment and descriptors as JSON text.",
    "hang": "Answers once `release` is called.",
    "release": "Lets `hang` answer.",
    "progress": "Reports progress `steps` times.",
    "crash": "Writes `words` to stderr and exits.",
    "refuse": "Answers with a JSON-RPC error whose message is `words`.",
    "ask": "Sends the request `method` to the client, and returns the response.",
    "learn": "Adds the definition `tool`, and says that the list has changed.",
    "flood": "Returns `size` bytes of text.",
    "spawn": "Starts a child that ignores SIGTERM, and returns its pid.",
    "wedge": "Answers nothing from now on.",
}


def definition(name, read_only=True, **fields):
    annotations = {"readOnlyHint": True} if read_only else {"destructiveHint": True}
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": annotations, **fields}


def text(value):
    words = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": words}]}


def encode(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode()


class Refusal(Exception):
    pass


class Server:
    def __init__(self, **options):
        self.options = {**DEFAULTS, **options}
        self.tools = [
            *(definition(name, description=words) for name, words in READ_ONLY.items()),
            definition("mutate", read_only=False, description="Pretends to change something."),
            *self.options["tools"],
        ]
        self.counts = {}
        self.responses = {}
        self.releases = 0
        self.changed = threading.Condition()

    def note(self, name):
        with self.changed:
            self.counts[name] = self.counts.get(name, 0) + 1

    def handle(self, message, send):
        """`send` takes the bytes of one message."""
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            with self.changed:
                self.responses[message["id"]] = message
                self.changed.notify_all()
        elif method == "notifications/cancelled":
            self.note("cancelled")
        elif "id" in message and not self.options["mute"]:
            try:
                result = self.answer(method, params, send)
            except Refusal as refusal:
                code, words = refusal.args
                send(encode(id=message["id"], error={"code": code, "message": words}))
                return
            raw = result if isinstance(result, bytes) else json.dumps(result).encode()
            send(b'{"result":%s,"jsonrpc":"2.0","id":%d}' % (raw, message["id"]))

    def answer(self, method, params, send):
        version = self.options["version"]
        if version == MODERN:
            if params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") != MODERN:
                raise Refusal(-32022, f"only {MODERN} is spoken here")
            if method == "server/discover":
                return {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}
        elif method == "initialize":
            return {
                "protocolVersion": version,
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "scripted", "version": "1"},
            }
        if method == "tools/list":
            return self.page(int(params.get("cursor", 0)))
        if method == "tools/call":
            return self.call(params["name"], params.get("arguments", {}), params, send)
        raise Refusal(-32601, "no such method")

    def page(self, start):
        end = start + self.options["page"]
        page = {"tools": self.tools[start:end]}
        if end < len(self.tools) or self.options["cursors"]:
            page["nextCursor"] = "0" if self.options["cursors"] == "same" else str(end)
        return page

    def call(self, name, arguments, params, send):
        if name == "count":
            with self.changed:
                return text(self.counts)
        releases = self.releases
        self.note(name)
        match name:
            case "give" if "path" in arguments:
                return Path(arguments["path"]).read_bytes().replace(b"\n", b" ")
            case "give":
                return arguments["result"]
            case "echo":
                return text(arguments)
            case "about":
                ids = {"pid": os.getpid(), "parent": os.getppid(), "uid": os.getuid()}
                fds = os.listdir("/proc/self/fd")
                return text({**ids, "cwd": str(Path.cwd()), "env": dict(os.environ), "fds": fds})
            case "hang":
                with self.changed:
                    self.changed.wait_for(lambda: self.releases > releases)
            case "release":
                with self.changed:
                    self.releases += 1
                    self.changed.notify_all()
            case "progress":
                token, steps = params["_meta"]["progressToken"], arguments["steps"]
                for step in range(1, steps + 1):
                    report = {"progress": step, "total": steps, "message": f"step {step}"}
                    report["progressToken"] = token
                    send(encode(method="notifications/progress", params=report))
            case "crash":
                print(arguments.get("words", ""), file=sys.stderr, flush=True)
                os._exit(3)
            case "refuse":
                raise Refusal(-32602, arguments["words"])
            case "ask":
                key = uuid.uuid4().hex
                send(encode(id=key, method=arguments["method"]))
                with self.changed:
                    return text(self.changed.wait_for(lambda: self.responses.get(key)))
            case "learn":
                self.tools = [t for t in self.tools if t["name"] != arguments["tool"]["name"]]
                self.tools.append(arguments["tool"])
                send(encode(method="notifications/tools/list_changed"))
            case "flood":
                return b'{"content":[{"type":"text","text":"%s"}]}' % (b"x" * arguments["size"])
            case "spawn":
                return text(subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"]).pid)
            case "wedge":
                self.options["mute"] = True
        return text(name)


def serve_stdio(server):
    lock = threading.Lock()

    def send(data):
        junk = b'Listening...\n\n{"level": 1}\n[1]\n{"id": \xff\n' * server.options["junk"]
        with lock:
            sys.stdout.buffer.writelines([junk, data, b"\r\n" if junk else b"\n"])
            sys.stdout.buffer.flush()

    for line in sys.stdin.buffer:
        threading.Thread(target=server.handle, args=(json.loads(line), send), daemon=True).start()


def stdio_server(account, **options):
    """An entry of mcpServers. The program is copied to where the account can read it."""
    program = shutil.copy(__file__, account.folder())
    return {"command": "/usr/bin/python3", "args": [program, json.dumps(options)]}


def write_config(account, **servers):
    """Returns the path, for SANDBOX_MCP_CONFIG."""
    path = account.folder() / "mcp.json"
    path.write_text(json.dumps({"mcpServers": servers}))
    return path


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, kind=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            if value:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def header(self, name):
        value = self.headers.get(name, "")
        return base64.b64decode(value[9:-2]).decode() if value.startswith("=?base64?") else value

    def obstacle(self, message):
        """The status with which a request is turned away, if it is."""
        owner, method = self.server.owner, message.get("method")
        version, token = owner.options["version"], owner.options["token"]
        if token and self.header("Authorization") != f"Bearer {token}":
            return 401
        if version == MODERN:
            named = self.header("Mcp-Name") == message.get("params", {}).get("name", "")
            if self.header("Mcp-Method") != method or not named:
                return 400
        elif method == "initialize":
            return None
        elif self.header("Mcp-Session-Id") not in owner.sessions:
            return 404
        return None if self.header("MCP-Protocol-Version") == version else 400

    def do_POST(self):
        owner = self.server.owner
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/moved":
            return self.begin(307, Location="/moved/")
        if status := self.obstacle(message):
            self.begin(status, "text/plain")
            return self.wfile.write(f"not for {self.headers['Authorization']}".encode())
        if "id" not in message or "method" not in message:
            owner.handle(message, None)
            return self.begin(202)
        session = uuid.uuid4().hex if message["method"] == "initialize" else None
        owner.sessions.update([session] if session else [])
        if message["method"] == "tools/call":
            owner.last_headers = {name: self.header(name) for name in self.headers}
            if message["params"]["name"] == "crash":
                return owner.note("crash")
            if owner.options["resume"]:
                owner.unanswered["e1"] = message
                self.begin(200, "text/event-stream")
                return self.wfile.write(b"id: e1\nretry: 10\ndata:\n\n")
        return self.reply(message, session)

    def do_GET(self):
        self.reply(self.server.owner.unanswered.pop(self.headers["Last-Event-ID"]), None)

    def do_DELETE(self):
        self.server.owner.sessions.discard(self.headers["Mcp-Session-Id"])
        self.begin(200)

    def send_event(self, data):
        options = self.server.owner.options
        event = options["frame"].encode() % data
        if options["dribble"]:
            event = b"".join(b"1\r\n%c\r\n" % byte for byte in event)
        self.wfile.write(event)

    def reply(self, message, session):
        owner = self.server.owner
        with suppress(ConnectionError):
            if owner.options["sse"] or owner.options["resume"]:
                coding = "chunked" if owner.options["dribble"] else None
                self.protocol_version = "HTTP/1.1" if coding else "HTTP/1.0"
                self.begin(
                    200, "text/event-stream", Mcp_Session_Id=session, Transfer_Encoding=coding
                )
                owner.handle(message, self.send_event)
            else:
                sent = [b""]
                owner.handle(message, sent.append)
                self.begin(200, "application/json; charset=utf-8", Mcp_Session_Id=session)
                self.wfile.write(sent[-1])


class HttpServer(Server):
    """Serves on loopback within a `with`. `options` may be changed meanwhile."""

    def __enter__(self):
        self.sessions = set()
        self.unanswered = {}
        self.last_headers = {}
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.socket.listen(128)
        self.http.owner = self
        self.url = f"http://127.0.0.1:{self.http.server_port}/mcp"
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()


if __name__ == "__main__":
    serve_stdio(Server(**json.loads(sys.argv[1] if sys.argv[1:] else "{}")))
