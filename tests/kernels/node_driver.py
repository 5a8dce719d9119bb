"""Plays the guest's part for a real Node kernel: starts it, sends cells and gathers replies."""

import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

MAIN = Path(__file__).resolve().parents[2] / "kernels" / "node" / "main.js"
PATIENCE_SECONDS = 20


@dataclass
class Reply:
    output: dict = field(default_factory=lambda: {"stdout": bytearray(), "stderr": bytearray()})
    results: list = field(default_factory=list)
    done: dict | None = None  # None if the kernel exited instead

    @property
    def stdout(self):
        return self.output["stdout"].decode()

    @property
    def stderr(self):
        return self.output["stderr"].decode()

    @property
    def error(self):
        return self.done["error"]

    @property
    def value(self):
        """The text of the last expression of a cell that must have succeeded quietly."""
        assert (self.done, self.stderr) == ({}, "")
        return self.results[0]["text"] if self.results else None

    @property
    def frames(self):
        lines = self.error["traceback"].splitlines()
        return [line[7:].removesuffix(" {") for line in lines if line.startswith("    at ")]


class NodeKernel:
    def __init__(self, home, node_options=()):
        self.home = home
        self.channel, theirs = socket.socketpair()
        with theirs:
            # Popen cannot renumber a descriptor, so the socket goes in as stdin and sh moves it.
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", "node", *node_options, MAIN],
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=home,
                env={"PATH": os.environ["PATH"], "HOME": str(home)},
                start_new_session=True,
            )
        self.pipes = {"stdout": self.process.stdout, "stderr": self.process.stderr}
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.channel, selectors.EVENT_READ)
        for pipe in self.pipes.values():
            os.set_blocking(pipe.fileno(), False)
            self.selector.register(pipe, selectors.EVENT_READ)
        self.channel.settimeout(PATIENCE_SECONDS)
        assert self.channel.recv(64) == b"ready {}\n"
        self.reply = Reply()
        self.partial = b""
        self.hung_up = False

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for each in (self.selector, self.channel, *self.pipes.values()):
            each.close()

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def send(self, code, language="javascript", last=False, **fields):
        self.reply = Reply()
        request = {"language": language, "code": code, "last": last, **fields}
        self.channel.sendall(json.dumps(request).encode() + b"\n")

    def run(self, code, language="javascript", **fields):
        self.send(code, language, **fields)
        return self.finish()

    def finish(self):
        return self.wait_until(lambda reply: reply.done is not None or self.hung_up)

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition(self.reply):
            assert time.monotonic() < deadline, f"gave up waiting: {self.reply}"[:2000]
            ready = [key.fileobj for key, _ in self.selector.select(1)]
            if self.channel in ready:
                self._read_messages()
            # Like the guest, take only what is in the pipes by the time a message has come.
            for name, pipe in self.pipes.items():
                with contextlib.suppress(BlockingIOError):
                    self.reply.output[name] += os.read(pipe.fileno(), 1 << 20)
        return self.reply

    def _read_messages(self):
        data = self.channel.recv(1 << 20)
        self.hung_up = not data
        *lines, self.partial = (self.partial + data).split(b"\n")
        for line in lines:
            kind, text = line.decode().split(" ", 1)
            body = json.loads(text)
            json.dumps(body, ensure_ascii=False).encode()  # Fails on a lone surrogate.
            assert self.reply.done is None, f"{kind} came after done"
            if kind == "result":
                self.reply.results.append(body)
            else:
                assert kind == "done"
                self.reply.done = body
