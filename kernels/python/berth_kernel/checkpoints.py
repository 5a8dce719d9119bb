"""The `checkpoint` and `restore` requests: the interpreter's state to a folder, and back.

    checkpoint   saving.py, reducers.py  -->  state_folder.py
    restore      state_folder.py  -->  loading.py, rebuild.py

Both run the user's code (__reduce__, __setstate__, imports), always under watchdog.py.
"""

import gc
import json
import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from . import losses, rebuild
from .channel import Channel
from .descriptors import flush_files, output_discarded
from .loading import Loader
from .packages import Packages
from .saving import Saver
from .seeds import Seeds
from .shell import Shell
from .state_folder import StateError, StateFolder
from .surroundings import Surroundings
from .watchdog import Watchdog

MAIN = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "main.py")
# Carries a restore request over to the interpreter that replaces this one.
HANDED_OVER = "BERTH_RESTORE_REQUEST"
NEVER_SAVED = {"__builtins__", "__builtin__", "__warningregistry__"}
# Deep enough for a linked list of a few thousand, and not so deep that the C stack overflows.
RECURSION_LIMIT = 10_000


@contextmanager
def tuned_for_pickling() -> Iterator[None]:
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(RECURSION_LIMIT)
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def sources_of(filenames: set[str]) -> dict[str, str]:
    """The cells among them: a file's entry has a time of change."""
    entries: dict[str, Any] = {name: linecache.cache.get(name, ()) for name in sorted(filenames)}
    return {name: "".join(e[2]) for name, e in entries.items() if len(e) > 2 and e[1] is None}


class Checkpoints:
    def __init__(self, shell: Shell, packages: Packages) -> None:
        """Call when the imports are done, and before any fork."""
        self._shell = shell
        self._packages = packages
        self._provided = dict(shell.user_ns)
        self._preloaded = dict(sys.modules)
        self._given = [shell.user_ns, shell, sys.modules, sys.path]
        self._saver = Saver(self._given, self._preloaded)
        self._seeds = Seeds()
        self._surroundings = Surroundings()
        self._folder = StateFolder("")
        self._submodules: tuple[Any, str] = (None, "")
        self._command = [sys.executable, "-I", "-u", MAIN, "kernel", ""]
        self._handed_over = os.environ.pop(HANDED_OVER, None)
        self.cell_count = 0  # after a restore, the highest number of a cell whose code came back

    def begin(self) -> dict[str, Any] | None:
        """Call before the first request. Returns one that the last interpreter left unanswered."""
        self._provided["_"] = self._shell.user_ns.get("_")
        self.take_surroundings_as_given()
        self._seeds.seeded.clear()
        return json.loads(self._handed_over) if self._handed_over else None

    def take_surroundings_as_given(self) -> None:
        self._surroundings = Surroundings()

    def answer(self, request: dict[str, Any], channel: Channel) -> dict[str, Any]:
        try:
            if request["dir"] != self._folder.path:
                self._folder = StateFolder(request["dir"])
            if request["op"] == "checkpoint":
                return self._checkpoint(request["seconds"])
            if request["op"] == "restore":
                return self._restore(request, channel)
            raise ValueError(f"the Python kernel has no operation {request['op']}")
        except Exception as error:
            return {"error": {"name": type(error).__name__, "value": str(error)}}

    def _checkpoint(self, seconds: float) -> dict[str, Any]:
        values = {
            name: value
            for name, value in self._shell.user_ns.copy().items()
            if type(name) is str and name not in NEVER_SAVED
            if name not in self._provided or value is not self._provided[name]
        }
        surroundings = self._surroundings.changes()
        with Watchdog(seconds) as watchdog:
            with output_discarded(), tuned_for_pickling():
                with suppress(BaseException):
                    watchdog.call(flush_files)
                saved, lost = self._saver.save(values, watchdog)
            header = {
                "names": saved.names,
                "lost": lost,
                "submodules": self._submodules_of(saved.packages),
                "sources": sources_of(saved.filenames),
                "compiler_flags": self._shell.compile.flags,
                "surroundings": surroundings,
                "seeds": self._seeds.save(),
            }
            self._folder.write(header, memoryview(saved.pickles.getvalue()), saved.buffers)
        return {}

    def _submodules_of(self, packages: set[str]) -> str:
        """`import a.b` binds only `a`. Private submodules are left to their package to import."""
        key = (len(sys.modules), packages)
        if key != self._submodules[0]:
            prefixes = tuple(f"{package}." for package in packages)
            names = (name for name in list(sys.modules) if name.startswith(prefixes))
            self._submodules = key, " ".join(sorted(name for name in names if "._" not in name))
        return self._submodules[1]

    def _restore(self, request: dict[str, Any], channel: Channel) -> dict[str, Any]:
        state = self._folder.read()
        if state is None:
            return losses.report({}, [])
        header, pickles = state
        try:
            notices = self._surroundings.apply(header["surroundings"])
            self._restore_sources(header)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise StateError(f"the saved Python state is damaged: {error!r}") from None
        self._packages.refresh()
        if not self._handed_over and self._is_shadowed():
            self._start_afresh(request, channel)
        with Watchdog(request["seconds"]) as watchdog, output_discarded(), tuned_for_pickling():
            lost = self._restore_variables(header, pickles, watchdog)
            try:
                watchdog.call(self._seeds.restore, header["seeds"])
            except BaseException as error:
                notices.append(
                    f"the random seed was not kept: {losses.reason_for(error, 'loading')}"
                )
        return losses.report(header["lost"] | lost, notices)

    def _restore_sources(self, header: dict[str, Any]) -> None:
        # Later cells are numbered after these. The count itself is not stored, so that a cell which
        # changes nothing leaves the same bytes.
        for name, text in header["sources"].items():
            lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
            linecache.cache[name] = (len(text), None, lines, name)
            if match := re.fullmatch(r"<cell (\d+)>", name):
                self.cell_count = max(self.cell_count, int(match[1]))
        self._shell.compile.flags = header["compiler_flags"]

    def _is_shadowed(self) -> bool:
        return any(name not in sys.modules for name in self._preloaded if "." not in name)

    def _start_afresh(self, request: dict[str, Any], channel: Channel) -> None:
        """Forgetting a replaced package is not enough: the other preloaded ones are bound to it."""
        os.chdir(self._surroundings.folder)
        channel.pass_on()
        environment = {**self._surroundings.environment, HANDED_OVER: json.dumps(request)}
        os.execve(sys.executable, self._command, environment)

    def _restore_variables(
        self, header: dict[str, Any], pickles: bytes, watchdog: Watchdog
    ) -> dict[str, str]:
        namespace = self._shell.user_ns
        loader = Loader(self._given, watchdog)
        pending: list[str] = header["submodules"].split()
        past_modules = False
        for name, value in loader.load(header["names"], pickles, self._folder.read_buffer):
            namespace[name] = value
            if issubclass(type(value), ModuleType) and not past_modules:
                pending = import_submodules(pending, watchdog)
            else:
                past_modules = True
        import_submodules(pending, watchdog)
        for name in loader.lost:
            namespace.pop(name, None)
            if name in self._provided:
                namespace[name] = self._provided[name]
        return loader.lost


def import_submodules(names: list[str], watchdog: Watchdog) -> list[str]:
    """Returns those whose package is not there yet."""
    waiting = []
    for name in names:
        if name.rpartition(".")[0] not in sys.modules:
            waiting.append(name)
        elif name not in sys.modules:
            with suppress(BaseException):  # It may be one that this version of the package lacks.
                watchdog.call(rebuild.module, name)
    return waiting
