"""Serving the guest's requests, one cell at a time."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import context, plots, tools, zygote
from .cell import run_cell
from .channel import Channel
from .checkpoints import Checkpoints
from .errors import describe
from .interrupts import Interrupts
from .packages import Packages
from .process import call_exception_hook, close_out, environment, flush
from .results import ContextResults, to_result
from .shell import Bundle, make_shell

HOME = os.environ["HOME"]
# Under load the first request follows at once, and rehearsing would only delay it.
IDLE_BEFORE_REHEARSAL_MS = 5


def ending_of(error: BaseException) -> dict[str, Any]:
    if not isinstance(error, SystemExit):
        return {"error": describe(error)}
    if error.code is None or isinstance(error.code, int):
        return {"exit_code": (error.code or 0) & 0xFF}
    print(error.code, file=sys.stderr)
    return {"exit_code": 1}


class Kernel:
    def __init__(self) -> None:
        self.shell = make_shell(self._emit)
        self.packages = Packages()
        self._interrupts = Interrupts()
        self._calls = tools.Calls(self._interrupts)
        tools.install(self._calls)
        self._channel: Channel | None = None
        self._count = 0
        self._to_result = to_result
        atexit.unregister(self.shell.atexit_operations)

    def _emit(self, bundle: Bundle, main: bool) -> None:
        result = self._to_result(bundle, main=main)
        if self._channel is None:
            return  # a rehearsal, a checkpoint or a restore
        if not self._channel.is_ours:
            print(result.get("text", ""))
            return
        flush([sys.stdout, sys.stderr])
        with self._interrupts.put_off():
            self._channel.send("result", result)

    def _name_the_code(self, request: dict[str, Any]) -> str:
        filename = request.get("filename")
        sys.argv = [filename or "-c", *request.get("args", ())]
        if not filename:
            return f"<cell {self._count}>"
        path = os.path.join(HOME, filename)
        self.shell.user_ns.update(__file__=path, __doc__=None)
        if HOME not in sys.path:  # A script finds the modules beside it also after a chdir.
            sys.path.insert(1, HOME)
        return path

    def _execute(self, request: dict[str, Any]) -> None:
        shell = self.shell
        self.packages.refresh()
        shell.events.trigger("pre_execute")
        value = run_cell(shell, request["code"], self._name_the_code(request))
        if value is not None:
            shell.user_ns["_"] = value
            self._emit(shell.display_formatter.format(value)[0], True)

    def _wind_down(self, request: dict[str, Any]) -> None:
        plots.show_open_figures()
        self.shell.events.trigger("post_execute")
        if request.get("last") and request.get("filename"):
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        ending: dict[str, Any] = {}
        if "setup" in request:
            self._to_result = ContextResults(request["result_bytes"]).make
        self._interrupts.arm()
        self._calls.begin(self._channel, request)
        with environment(request.get("env", {})):
            for step in (self._execute, self._wind_down):
                try:
                    try:
                        self._interrupts.allowed = True
                        step(request)
                    finally:
                        self._interrupts.allowed = False
                except BaseException as error:
                    ending = ending or ending_of(error)
                    if request.get("filename"):
                        call_exception_hook(error)
                    if isinstance(error, KeyboardInterrupt):
                        break
        flush([sys.stdout, sys.stderr])
        if request.get("last"):
            close_out()
        return ending

    def serve(
        self, channel: Channel, rehearsals: Iterator[None] | None, checkpoints: Checkpoints
    ) -> None:
        """Only a forked kernel has `rehearsals`."""
        self._interrupts.arm()
        channel.send("ready", {})
        if rehearsals and not channel.has_request(IDLE_BEFORE_REHEARSAL_MS):
            for _ in rehearsals:
                if channel.has_request(0):
                    break
        self.shell.user_ns["_"] = ""

        self._channel = channel
        unanswered = checkpoints.begin()
        fresh = True
        has_copied_pages = rehearsals is not None
        while (request := unanswered or channel.receive()) is not None:
            if fresh and "setup" in request:
                context.set_up(self.shell, HOME, request["setup"])
                checkpoints.take_surroundings_as_given()
            fresh = False
            if "op" in request:
                self._channel = unanswered = None  # What it displays goes nowhere.
                answer = checkpoints.answer(request, channel)
                # A park follows. Only once, because the next cell copies some of them again.
                if request["op"] == "checkpoint" and has_copied_pages:
                    zygote.shed_pages()
                    has_copied_pages = False
                channel.send("done", answer)
                self._channel, self._count = channel, max(self._count, checkpoints.cell_count)
                continue
            self._count += 1
            ending = self.run(request)
            # The cell forked and this is its child, or it closed every descriptor.
            if not channel.is_ours:
                sys.stderr.write(ending.get("error", {}).get("traceback", ""))
                os._exit(ending.get("exit_code", int("error" in ending)))
            self._calls.end()
            channel.send("done", ending)
