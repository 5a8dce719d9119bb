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

    def receive(self) -> dict[str, Any] | None:
        """The next request, or None when the guest has gone. It sends one at a time."""
        parts = [os.read(self._fd, 1 << 16)]
        while parts[-1] and not parts[-1].endswith(b"\n"):
            parts.append(os.read(self._fd, 1 << 16))
        return json.loads(b"".join(parts)) if parts[-1] else None

    def send(self, word: str, body: dict[str, Any]) -> None:
        # Lone surrogates become "?": escaped, they would make the JSON invalid.
        line = f"{word} {json.dumps(body, ensure_ascii=False)}\n".encode(errors="replace")
        with self._lock:
            rest = memoryview(line)
            while rest:
                rest = rest[os.write(self._fd, rest) :]
