"""Cutting off the user's code when it hangs while a value is saved or loaded."""

import math
import signal
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

SIGNALS = (signal.SIGALRM, signal.SIGINT)
# For what has hung before, and for everything once the time is used up.
BRIEF_SECONDS = 0.1
REPEAT_SECONDS = 0.02


class CutOff(BaseException):
    """Not an Exception, so that the code being cut off is unlikely to catch it."""


def cut_off_at_next_line(frame: FrameType, event: str, _arg: Any) -> Any:
    if event == "line":
        raise CutOff
    return frame.f_trace


class Watchdog:
    """Borrows SIGALRM and SIGINT for the length of a `with` block.

    A call may take a third of what is left of the time, so several can hang and leave some over.
    """

    def __init__(self, seconds: float) -> None:
        self._start = time.monotonic()
        self._end = self._start + seconds * 0.7
        self._least = min(BRIEF_SECONDS, seconds / 100)
        self._limit = math.inf
        self._rings_at = math.inf
        self._raised = False

    def __enter__(self) -> "Watchdog":
        self._users_timer = signal.setitimer(signal.ITIMER_REAL, 0)
        self._users_handlers = [signal.signal(number, self._ring) for number in SIGNALS]
        self._users_mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        self._users_trace = sys.gettrace()
        return self

    def __exit__(self, *_error: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in zip(SIGNALS, self._users_handlers, strict=True):
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if signal.SIGALRM in self._users_mask:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        delay, interval = self._users_timer
        if delay:
            left = delay - (time.monotonic() - self._start)
            signal.setitimer(signal.ITIMER_REAL, max(left, 1e-3), interval)

    def call(self, function: Callable[..., T], *args: Any, briefly: bool = False) -> T:
        now = time.monotonic()
        limit = now + (self._least if briefly else max(self._least, (self._end - now) / 3))
        # Most calls take microseconds, so the timer is left running and put back when it rings.
        if limit < self._rings_at:
            self._set_timer(limit - now)
        try:
            self._limit = limit
            return function(*args)
        finally:
            self._limit = math.inf
            if self._raised:
                self._raised = False
                sys.settrace(self._users_trace)

    def _set_timer(self, seconds: float) -> None:
        self._rings_at = time.monotonic() + seconds
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def _ring(self, _number: int, frame: FrameType | None) -> None:
        left = self._limit - time.monotonic()
        if left == math.inf:
            self._rings_at = math.inf
            return
        self._set_timer(max(left, REPEAT_SECONDS))
        if left > 0:
            return
        if self._raised:
            # A retry loop with a bare `except` caught the last one. Raise inside its handler too.
            while frame and frame.f_code is not Watchdog.call.__code__:
                frame.f_trace = cut_off_at_next_line
                frame = frame.f_back
            sys.settrace(lambda *_: None)
        self._raised = True
        raise CutOff
