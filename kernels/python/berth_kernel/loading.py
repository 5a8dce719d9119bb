"""Unpickling the variables, so that one that fails costs only those that contain it.

The pickles share one memo, and a failed pickle may define objects that later ones refer to. So from
the first failure on, a slower unpickler takes over, which carries on past an instruction that fails
and keeps track of what holds the missing piece.
"""

import io
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from . import rebuild
from .losses import reason_for
from .watchdog import CutOff, Watchdog

SINCE_MARK = -1
# How many items each instruction takes from the stack, to make an object or to change the next one.
TUPLES = {pickle.TUPLE: SINCE_MARK, pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
MAKING = {
    pickle.FROZENSET: SINCE_MARK,
    pickle.NEWOBJ: 2,
    pickle.NEWOBJ_EX: 3,
    pickle.NEXT_BUFFER: 0,
    pickle.READONLY_BUFFER: 1,
    pickle.REDUCE: 2,
    pickle.STACK_GLOBAL: 2,
    **TUPLES,
}
CHANGING = {
    pickle.ADDITEMS: SINCE_MARK,
    pickle.APPEND: 1,
    pickle.APPENDS: SINCE_MARK,
    pickle.BUILD: 1,
    pickle.SETITEM: 2,
    pickle.SETITEMS: SINCE_MARK,
}
ATOMS = frozenset({bool, bytes, float, int, str, type(None)})
MAX_HANGS_OF_A_KIND = 3


class Buffers:
    """Unlike a generator, it can go back, and goes on after a buffer that could not be read."""

    def __init__(self, read: Callable[[int], Any]) -> None:
        self._read = read
        self.position = 0

    def __iter__(self) -> "Buffers":
        return self

    def __next__(self) -> Any:
        self.position += 1
        return self._read(self.position - 1)


class Damage:
    """Which objects are incomplete. With cycles, that can turn out after others hold them."""

    def __init__(self) -> None:
        # Both keep the object itself, so that no other gets its id.
        self._reasons: dict[int, tuple[Any, str]] = {}
        self._holders: dict[int, list[Any]] = {}

    def reason(self, things: list[Any]) -> str | None:
        return next((self._reasons[id(t)][1] for t in things if id(t) in self._reasons), None)

    def link(self, parts: list[Any], holder: Any) -> None:
        if type(holder) not in ATOMS:
            for part in parts:
                if type(part) not in ATOMS:
                    self._holders.setdefault(id(part), [part]).append(holder)

    def mark(self, thing: Any, reason: str) -> None:
        pending = [thing]
        while pending:
            one = pending.pop()
            if id(one) not in self._reasons:
                self._reasons[id(one)] = (one, reason)
                pending += self._holders.get(id(one), ())


class CarefulUnpickler(pickle._Unpickler):
    memo: dict[int, Any]
    stack: list[Any]
    metastack: list[list[Any]]

    def __init__(self, file: io.BytesIO, buffers: Buffers, watchdog: Watchdog) -> None:
        super().__init__(file, buffers=buffers)
        self.damage = Damage()
        self._watchdog = watchdog
        self._have_hung: set[Any] = set()
        self._hangs_in_this_variable: Counter[Any] = Counter()
        guarded = {code[0]: self._guard(code) for code in (*MAKING, *CHANGING)}
        self.dispatch = {**self.dispatch, **guarded}  # type: ignore[misc]

    def load(self) -> Any:
        self._hangs_in_this_variable.clear()
        return super().load()

    def _guard(self, code: bytes) -> Callable[[Any], None]:
        instruction = self.dispatch[code[0]]
        makes = code in MAKING
        count = MAKING[code] if makes else CHANGING[code]

        def guarded(_self: Any) -> None:
            stack = self.metastack[-1] if count == SINCE_MARK else self.stack
            depth = len(stack) - max(count, 0)
            parts = self.stack[:] if count == SINCE_MARK else stack[depth:]
            changed = [] if makes else [stack[depth - 1]]
            if code == pickle.REDUCE and is_filler(parts[0]) and type(parts[1]) is tuple:
                changed = [parts[1][0]]
            reason = self.damage.reason(parts + changed)
            if code in TUPLES:  # Made even if damaged: a filler's arguments say what it was for.
                instruction(self)
            elif reason := reason or self._run(instruction, culprit(code, parts, changed)):
                if self.stack is not stack:
                    self.pop_mark()  # type: ignore[attr-defined]
                stack[depth:] = [object()] if makes else []
            for holder in changed + stack[depth:]:
                self.damage.link(parts, holder)
                if reason:
                    self.damage.mark(holder, reason)

        return guarded

    def _run(self, instruction: Callable[[Any], None], kind: Any) -> str | None:
        """Returns why it failed, if it did."""
        try:
            if self._hangs_in_this_variable[kind] >= MAX_HANGS_OF_A_KIND:
                raise CutOff
            self._watchdog.call(instruction, self, briefly=kind in self._have_hung)
        except BaseException as error:
            if isinstance(error, CutOff):
                self._have_hung.add(kind)
                self._hangs_in_this_variable[kind] += 1
            return reason_for(error, "loading")
        return None


def is_filler(function: Any) -> bool:
    """Whether a call of it completes its first argument, instead of making something."""
    name = getattr(function, "__name__", None)
    return (
        function is rebuild.fill or function is rebuild.fill_class or name == "_function_setstate"
    )


def culprit(code: bytes, parts: list[Any], changed: list[Any]) -> Any:
    """Stands for the code that an instruction runs: a module, a class or a function."""
    if code == pickle.STACK_GLOBAL:
        return parts[0]
    if code == pickle.REDUCE and parts[0] is rebuild.module:
        return parts[1][0]
    return (code, id(type(changed[0])) if changed else id(parts[0]) if parts else None)


def prime(given: list[Any]) -> bytes:
    """A pickle that puts the given objects at the start of the memo, and returns the last."""
    steps = (pickle.BININT1 + bytes([i]) + pickle.BINPERSID for i in range(len(given)))
    return pickle.PROTO + b"\5" + pickle.MEMOIZE.join([*steps, pickle.STOP])


class QuickUnpickler(pickle.Unpickler):
    given: list[Any]
    memo: Any

    def persistent_load(self, index: int) -> Any:
        return self.given[index]


class Loader:
    def __init__(self, given: list[Any], watchdog: Watchdog) -> None:
        self._given = given
        self._watchdog = watchdog
        self.lost: dict[str, str] = {}

    def load(
        self, names: list[str], pickles: bytes, read_buffer: Callable[[int], Any]
    ) -> Iterator[tuple[str, Any]]:
        """Yields each variable. A name in `lost` at the end is to be taken back."""
        file = io.BytesIO(prime(self._given) + pickles)
        buffers = Buffers(read_buffer)
        quick = QuickUnpickler(file, buffers=buffers)
        quick.given = self._given
        record = quick.load()
        for done, name in enumerate(names):
            positions = file.tell(), buffers.position
            try:
                record = self._watchdog.call(quick.load)
            except BaseException:
                file.seek(positions[0])
                buffers.position = positions[1]
                careful = CarefulUnpickler(file, buffers, self._watchdog)
                memo = quick.memo.copy()
                last = next(index for index, thing in memo.items() if thing is record)
                careful.memo = {index: memo[index] for index in range(last + 1)}
                yield from self._load_carefully(careful, names[done:])
                return
            yield name, record[0]

    def _load_carefully(
        self, careful: CarefulUnpickler, names: list[str]
    ) -> Iterator[tuple[str, Any]]:
        records = {}
        for done, name in enumerate(names):
            try:
                records[name] = careful.load()
            except Exception:
                self.lost.update(dict.fromkeys(names[done:], "the saved state is damaged"))
                break
            if not careful.damage.reason([records[name]]):
                yield name, records[name][0]
        for name, record in records.items():
            if reason := careful.damage.reason([record]):
                self.lost[name] = reason
