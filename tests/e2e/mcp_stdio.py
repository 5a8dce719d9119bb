"""A client of `berth mcp`, as an editor would be one."""

import itertools
import json
import queue
import subprocess
import threading

from harness import PATIENCE, QUICK, assert_no_sanitizer_report

STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool_call(id, tool, **arguments):
    return request(id, "tools/call", name=tool, arguments=arguments)


def lines(*messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


def text_of(response):
    return response["result"]["content"][0]["text"]


class Editor:
    """A `with` closes the relay's input, and checks that it ends well with nothing more to say."""

    def __init__(self, account, state, *args, cwd=None, **settings):
        self._log = account.folder() / "log"
        self._ids = itertools.count(1000)
        self._lines = queue.Queue()
        with self._log.open("wb") as log:
            self.process = account.spawn(
                "mcp",
                *args,
                env={"SANDBOX_STATE_DIR": state, **QUICK, **settings},
                cwd=cwd or account.home,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self._lines.put(line)
        self._lines.put(b"null")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            self.process.stdin.close()
            if not failure and self.process.returncode is None:
                assert self.process.wait(PATIENCE) == 0, self.log
                assert self.receive() is None
        finally:
            self.process.kill()
            self.process.wait()
        assert_no_sanitizer_report(self.log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def send(self, *messages):
        self.process.stdin.write(lines(*messages))
        self.process.stdin.flush()

    def receive(self):
        """The next message, or None at the end."""
        return json.loads(self._lines.get(timeout=PATIENCE))

    def ask(self, method, **params):
        id = next(self._ids)
        self.send(request(id, method, **params))
        response = self.receive()
        assert response and response["id"] == id, (response, self.log)
        return response

    def call(self, tool, **arguments):
        """The text of the result, and whether it is an error."""
        response = self.ask("tools/call", name=tool, arguments=arguments)
        assert "result" in response, response
        return text_of(response), response["result"]["isError"]

    def ok(self, tool, **arguments):
        text, is_error = self.call(tool, **arguments)
        assert not is_error, text
        return text

    def bash(self, code):
        return self.ok("run_code", language="bash", code=code).strip()
