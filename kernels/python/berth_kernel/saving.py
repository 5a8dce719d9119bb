"""Pickling the variables one after another, leaving out those that fail."""

import io
from dataclasses import dataclass, field
from pickle import PickleBuffer
from types import FunctionType, ModuleType
from typing import Any

from .losses import reason_for
from .reducers import Pickler
from .state_folder import LARGE_BYTES
from .watchdog import CutOff, Watchdog

SCALARS = (bool, bytes, float, int, str, type(None))


@dataclass
class Saved:
    names: list[str] = field(default_factory=list)
    pickles: io.BytesIO = field(default_factory=io.BytesIO)
    buffers: list[memoryview] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)
    filenames: set[str] = field(default_factory=set)

    def is_in_band(self, buffer: PickleBuffer) -> bool:
        data = buffer.raw()
        if len(data) >= LARGE_BYTES:
            self.buffers.append(data)
        return len(data) < LARGE_BYTES


def rank(value: Any) -> int:
    """Loading an instance runs the user's methods, so the globals they likely use come first."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return 0
    if kind in SCALARS:
        return 1
    return 2 if kind is FunctionType or issubclass(kind, type) else 3


class Saver:
    def __init__(self, given: list[Any], preloaded: dict[str, Any]) -> None:
        self._given = given
        self._preloaded = preloaded
        # By id, from the last checkpoint. Either may have been mended since, so both are retried.
        self._failed: set[int] = set()
        self._hung: dict[int, Any] = {}  # Held, so that no new value gets the id and the blame.

    def save(self, values: dict[str, Any], watchdog: Watchdog) -> tuple[Saved, dict[str, str]]:
        """Also returns the reason for each name that is left out."""
        lost: dict[str, str] = {}
        self._hung = {id(value): value for value in values.values() if id(value) in self._hung}
        # A failure that only other failures follow needs no second pass.
        names = sorted(values, key=lambda n: (id(values[n]) in self._failed, rank(values[n])))
        while True:
            saved = self._try({n: values[n] for n in names if n not in lost}, watchdog, lost)
            if len(saved.names) + len(lost) == len(names):
                self._failed = {id(values[name]) for name in lost}
                return saved, {name: lost[name] for name in values if name in lost}

    def _try(self, values: dict[str, Any], watchdog: Watchdog, lost: dict[str, str]) -> Saved:
        """Saves up to the first failure, and goes on only to find the others.

        A pickler that has failed is spoilt: it takes for written what it had only begun.
        """
        saved = target = Saved()
        pickler = None
        hung_kinds = set()
        for name, value in values.items():
            if pickler is None:
                pickler = Pickler(target.pickles, target.is_in_band, self._given, self._preloaded)
                pickler.packages, pickler.filenames = target.packages, target.filenames
            size, count = target.pickles.tell(), len(target.buffers)
            kind = type(value)
            suspect = id(value) in self._hung or id(kind) in hung_kinds
            try:
                # The tuple marks the end of this variable in the memo, for loading.py.
                watchdog.call(pickler.dump, (value,), briefly=suspect)
                target.names.append(name)
                self._hung.pop(id(value), None)
            except BaseException as error:
                lost[name] = reason_for(error, "saving")
                if isinstance(error, CutOff):
                    self._hung[id(value)] = value
                    if kind.__module__ == "__main__":
                        hung_kinds.add(id(kind))
                target.pickles.truncate(size)
                del target.buffers[count:]
                target, pickler = Saved(), None
        return saved
