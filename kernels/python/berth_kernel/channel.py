"""The control socket to the guest. src/guest/kernel.h describes the lines."""

import fcntl
import json
import os
import select
import threading
from typing import Any

INHERITED_FD = 3
# Out of the way of code that assumes the low descriptors are its own.
PRIVATE_FD = 200


class Channel:
    def __init__(self) -> None:
        self._fd = fcntl.fcntl(INHERITED_FD, fcntl.F_DUPFD_CLOEXEC, PRIVATE_FD)
        os.close(INHERITED_FD)
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._inode = os.fstat(self._fd).st_ino
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)
        self._partial: list[bytes] = []  # the start of a line whose end has not come yet

    @property
    def is_ours(self) -> bool:
        """False in a process that a cell has forked, and once a cell has closed the socket."""
        try:
            return os.getpid() == self._pid and os.fstat(self._fd).st_ino == self._inode
        except OSError:
            return False

    def pass_on(self) -> None:
        """Call before an exec, for the next kernel to find the socket where this one did."""
        os.dup2(self._fd, INHERITED_FD)

    def has_request(self, wait_ms: int) -> bool:
        return bool(self._poll.poll(wait_ms))

    def _read(self) -> list[bytes] | None:
        """The lines that one read completes, or None when the guest has gone."""
        chunk = os.read(self._fd, 1 << 16)
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        self._partial.append(rest)
        return lines if chunk else None

    def read_lines(self, stop_fd: int, wait_ms: int) -> list[bytes] | None:
        """For the time of a cell. Also None once `stop_fd` is readable."""
        poll = select.poll()
        for fd in (self._fd, stop_fd):
            poll.register(fd, select.POLLIN)
        ready = dict(poll.poll(wait_ms))
        if stop_fd in ready:
            return None
        return self._read() if ready else []

    def receive(self) -> dict[str, Any] | None:
        """The next request, or None when the guest has gone. It sends one at a time."""
        while (lines := self._read()) is not None:
            # What comes before it is left of answers to the last cell's tool calls.
            if lines and lines[-1].startswith(b"{"):
                request: dict[str, Any] = json.loads(lines[-1])
                return request
        return None

    def send(self, word: str, body: dict[str, Any]) -> None:
        # Lone surrogates become "?": escaped, they would make the JSON invalid.
        self.write(f"{word} {json.dumps(body, ensure_ascii=False)}\n".encode(errors="replace"))

    def write(self, line: bytes) -> None:
        with self._lock:
            rest = memoryview(line)
            while rest:
                rest = rest[os.write(self._fd, rest) :]
