"""SIGINT raises KeyboardInterrupt in a cell's code, and nowhere else."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Interrupts:
    def __init__(self) -> None:
        self.allowed = False
        self.heard = False  # during this cell
        self._pending = False

    def arm(self) -> None:
        """Call before each cell, since the last may have put its own handler in place."""
        self.heard = self._pending = False
        signal.signal(signal.SIGINT, self._handle)

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        self.heard = True
        if self.allowed:
            raise KeyboardInterrupt
        self._pending = True

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """For a write to the guest, which must not end half-way."""
        if not self.allowed or threading.current_thread() is not threading.main_thread():
            yield
            return
        self.allowed = False
        try:
            yield
        finally:
            self.allowed = True
        if self._pending:
            self._pending = False
            raise KeyboardInterrupt
