"""What cells change outside their variables: the working directory, os.environ and sys.path.

Only the changes are kept, so that a new template's own settings show through.
"""

import os
import sys
from contextlib import suppress
from typing import Any


class Surroundings:
    def __init__(self) -> None:
        self.folder = os.getcwd()
        self.environment = dict(os.environ)
        self._path = list(sys.path)

    def changes(self) -> dict[str, Any]:
        folder = None
        with suppress(OSError):
            folder = os.getcwd()
        now = dict(os.environ)
        changed = {
            name: value for name, value in now.items() if self.environment.get(name) != value
        }
        added: list[list[str]] = [[], []]  # before and after the interpreter's own folders
        after = False
        for entry in sys.path:
            if entry in self._path:
                after = after or entry != ""
            elif isinstance(entry, str):
                added[after].append(entry)
        return {
            "folder": folder,
            "environment": changed | {name: None for name in self.environment if name not in now},
            "path": added,
            "recursion_limit": sys.getrecursionlimit(),
        }

    def apply(self, changes: dict[str, Any]) -> list[str]:
        """Returns notices for the user."""
        for name, value in changes["environment"].items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        before, after = (
            [entry for entry in end if entry not in sys.path] for end in changes["path"]
        )
        sys.path[:] = [*before, *sys.path, *after]
        sys.setrecursionlimit(changes["recursion_limit"])
        try:
            os.chdir(changes["folder"] or self.folder)
        except OSError as error:
            return [
                f"Python's working directory {changes['folder']} was not kept: {error.strerror}"
            ]
        return []
