"""Making sure that the package a user installs is the one imported.

The kernel imports packages before any cell runs, so sys.modules would hide a newer copy. This looks
for such copies before each cell and after each child process, which is where pip runs, and makes
Python forget the packages that they replace.
"""

import functools
import importlib
import os
import site
import subprocess
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

# A second IPython would know nothing of our shell, and display() would stop working.
KEPT = {"IPython", "berth_kernel", "__main__"}

Identity = tuple[str, int]


def changed_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def names_in(folder: str) -> set[str]:
    try:
        return {entry.partition(".")[0] for entry in os.listdir(folder)}
    except OSError:
        return set()


def identity(name: str) -> Identity | None:
    """Which file `import name` would load now."""
    spec = PathFinder.find_spec(name)
    return (spec.origin, changed_at(spec.origin)) if spec and spec.origin else None


class Packages:
    def __init__(self) -> None:
        self._user_site = site.getusersitepackages()
        self._folders = [self._user_site, *site.getsitepackages()]
        self._stamps: list[int] = []
        self._loaded: dict[str, Identity] = {}
        self._path_files: set[str] = set()

    def remember(self) -> None:
        """Call when the imports are done. From here on the user's folders count."""
        names = {module.partition(".")[0] for module in sys.modules}
        for name in names - sys.stdlib_module_names - KEPT:
            if found := identity(name):
                self._loaded[name] = found
        self._stamps = [0, *map(changed_at, self._folders[1:])]

        first_site = next((i for i, p in enumerate(sys.path) if p in self._folders), len(sys.path))
        sys.path.insert(first_site, self._user_site)
        sys.path.insert(0, "")
        site.ENABLE_USER_SITE = True
        subprocess.Popen.wait = self._then_refresh(subprocess.Popen.wait)  # type: ignore[assignment]
        os.system = self._then_refresh(os.system)
        importlib.invalidate_caches = self._then_refresh(importlib.invalidate_caches)

    def _then_refresh(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            self.refresh()
            return result

        return wrapper

    def _read_path_files(self) -> None:
        """Editable installs work through .pth files, which Python reads only when it starts."""
        for name in os.listdir(self._user_site) if self._stamps[0] else ():
            if name.endswith(".pth") and name not in self._path_files:
                self._path_files.add(name)
                site.addpackage(self._user_site, name, None)

    def refresh(self) -> None:
        if not self._stamps:
            return
        stamps = [changed_at(folder) for folder in self._folders]
        suspects = names_in(".") & self._loaded.keys()
        if stamps == self._stamps and not suspects:
            return
        if stamps != self._stamps:
            self._stamps = stamps
            suspects = set(self._loaded)
            self._read_path_files()

        PathFinder.invalidate_caches()
        for name in suspects:
            if identity(name) != self._loaded.get(name):
                self._loaded.pop(name, None)
                for module in [key for key in list(sys.modules) if key.partition(".")[0] == name]:
                    sys.modules.pop(module, None)
