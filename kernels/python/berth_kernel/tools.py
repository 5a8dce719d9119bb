"""`tools`, by which a cell calls the service's. src/wire/tool_calls.h describes the lines."""

import _thread
import builtins
import itertools
import json
import os
import threading
from queue import SimpleQueue
from typing import Any

from .channel import Channel
from .interrupts import Interrupts

CALL_MAX_BYTES = 1 << 20
INTERRUPT_CHECK_MS = 50
SETTING = "SANDBOX_CELL_TOOL_CALLS_MAX"
NO_CELL = "tools can be called only while a cell runs"

# "value" or "error", and JSON.
Answer = tuple[bytes, bytes]


class ToolError(Exception):
    """The tool failed, or could not be called."""


class Reader:
    """Hands out answers on a thread of its own, where no KeyboardInterrupt can make it lose any."""

    def __init__(self, channel: Channel, calls: "Calls") -> None:
        self._wake, self._waker = os.pipe()
        self._ended: SimpleQueue[None] = SimpleQueue()
        # Not a threading.Thread, which code that joins every thread would wait for in vain.
        _thread.start_new_thread(self._read, (channel, calls))

    def _read(self, channel: Channel, calls: "Calls") -> None:
        try:
            while (lines := channel.read_lines(self._wake, INTERRUPT_CHECK_MS)) is not None:
                calls.hand_out(lines)
        finally:
            self._ended.put(None)

    def stop(self) -> None:
        os.write(self._waker, b"x")  # To close it would not do: a forked child may hold a copy.
        self._ended.get()
        os.close(self._wake)
        os.close(self._waker)


class Calls:
    """Those of the cell that is running. Any thread may make one."""

    def __init__(self, interrupts: Interrupts) -> None:
        self._interrupts = interrupts
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._waiting: dict[int, SimpleQueue[Answer]] = {}
        self._channel: Channel | None = None
        self._reader: Reader | None = None
        self._refusal = NO_CELL
        self._limit = self._made = 0

    def begin(self, channel: Channel | None, request: dict[str, Any]) -> None:
        self._channel = channel
        self._limit, self._made = request.get("tool_calls", 0), 0
        if "setup" in request:
            self._refusal = "tools cannot be called through E2B's API, or on the e2b provider"
        else:
            self._refusal = "" if self._limit else f"calling tools from code is off ({SETTING})"

    def end(self) -> None:
        """No call is sent after this, and the socket is the main thread's again."""
        self._refuse(NO_CELL)
        if reader := self._reader:
            self._reader = None
            reader.stop()

    def _refuse(self, reason: str) -> None:
        with self._lock:
            self._refusal = reason
            waiting, self._waiting = self._waiting, {}
        for box in waiting.values():
            box.put((b"error", json.dumps(reason).encode()))

    def hand_out(self, lines: list[bytes]) -> None:
        for line in lines:
            _, number, kind, body = line.split(b" ", 3)
            if box := self._waiting.pop(int(number), None):
                box.put((kind, body))
        # Only the main thread gets the KeyboardInterrupt, and it may then wait for the others.
        if self._interrupts.heard and not self._refusal:
            self._refuse("the cell was interrupted")

    def _send(self, number: int, line: bytes, box: SimpleQueue[Answer]) -> None:
        channel = self._channel
        if channel is None or not channel.is_ours:
            raise ToolError("tools cannot be called from another process; use threads")
        with self._interrupts.put_off(), self._lock:
            if self._refusal:
                raise ToolError(self._refusal)
            if self._made == self._limit:
                raise ToolError(f"a cell may make {self._limit} tool calls ({SETTING})")
            self._reader = self._reader or Reader(channel, self)
            self._made += 1
            self._waiting[number] = box
            channel.write(line)

    def make(self, fields: dict[str, Any]) -> Any:
        number = next(self._ids)
        call = json.dumps({"id": number, **fields}, ensure_ascii=False, allow_nan=False).encode()
        if len(call) > CALL_MAX_BYTES:
            raise ToolError(f"the arguments are larger than {CALL_MAX_BYTES >> 20} MiB")
        box: SimpleQueue[Answer] = SimpleQueue()
        self._send(number, b"call %s\n" % call, box)
        kind, body = box.get()
        value = json.loads(body.decode(errors="replace"))
        if kind == b"error":
            raise ToolError(value)
        return value


class Tools:
    """The read-only tools of the service's MCP servers."""

    Error = ToolError

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def call(self, name: str, arguments: dict[str, Any] | None = None, /, **more: Any) -> Any:
        """Returns the tool's result, parsed if it is JSON. Raises tools.Error if the tool fails."""
        if not isinstance(name, str):
            raise TypeError("a tool's name must be a string")
        return self._calls.make({"name": name, "arguments": {**(arguments or {}), **more}})

    def list(self) -> Any:
        """The tools that can be called, each with its name, description and inputSchema."""
        return self._calls.make({})

    def __repr__(self) -> str:
        return "<tools: tools.list(), tools.call(name, **arguments)>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A variable that refers to this comes back referring to the next kernel's."""
        return installed, ()


def installed() -> Any:
    return vars(builtins)["tools"]


def install(calls: Calls) -> None:
    """As a built-in it is no variable, so it is not saved, and any of that name hides it."""
    vars(builtins)["tools"] = Tools(calls)
