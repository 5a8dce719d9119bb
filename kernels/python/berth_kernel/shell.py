"""IPython's shell, with its output sent to the guest. It supplies magics and rich display."""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils import io
from traitlets.config import Config

from .errors import describe

Bundle = dict[str, Any]


class Publisher(DisplayPublisher):
    def publish(self, data: Bundle, *_args: Any, **_kwargs: Any) -> None:
        self.shell.emit(data, False)

    def clear_output(self, wait: bool = False) -> None:
        """What has been sent cannot be taken back."""


class Hook(DisplayHook):
    """Shows the values of cells that magics run, as %%capture and %run do."""

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Bundle, md_dict: Any = None) -> None:
        self.shell.emit(format_dict, False)

    def finish_displayhook(self) -> None:
        self._is_active = False


class Shell(InteractiveShell):
    emit: Callable[[Bundle, bool], None]

    def init_virtualenv(self) -> None:
        pass

    def system(self, cmd: str) -> None:
        """`!command`. IPython's own swallows an interrupt, and would go on with the cell."""
        command = self.var_expand(cmd, depth=1)
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self.user_ns["_exit_code"] = subprocess.call([shell, "-c", "--", command])

    def showtraceback(self, exc_tuple: Any = None, *_args: Any, **_kwargs: Any) -> None:
        """An error that a magic catches, as %%time and %run do, still fails the cell. Only
        formatters pass `exc_tuple`: a value that cannot be shown is no reason to stop."""
        error = (exc_tuple or sys.exc_info())[1]
        if error is None:
            return
        if not exc_tuple or isinstance(error, KeyboardInterrupt):
            raise error
        sys.stderr.write(describe(error)["traceback"])

    def run_cell(self, *args: Any, **kwargs: Any) -> Any:
        """For %%capture and its kind. Newer versions swallow what showtraceback raises."""
        result = super().run_cell(*args, **kwargs)
        result.raise_error()
        return result

    def showsyntaxerror(self, *_args: Any, **_kwargs: Any) -> None:
        self.showtraceback()

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        """`%matplotlib inline` asks for what is always so."""
        return "inline", "agg"


def make_shell(emit: Callable[[Bundle, bool], None]) -> Shell:
    config = Config()
    config.HistoryManager.enabled = False  # It would start a thread and open a database.
    config.InteractiveShell.colors = "nocolor"
    shell: Shell = Shell.instance(
        config=config, displayhook_class=Hook, display_pub_class=Publisher
    )
    shell.emit = emit
    # IPython's stand-ins for these would make a script behave otherwise than under python3.
    for name in ("exit", "quit", "open"):
        shell.user_ns.pop(name, None)
        shell.builtin_trap.auto_builtins.pop(name, None)
    shell.builtin_trap.activate()
    shell.builtin_trap.auto_builtins = {}
    # Older versions open this at import and never use it, and a zygote may hold no file.
    if devnull := vars(io).get("devnull"):
        devnull.close()
    return shell
