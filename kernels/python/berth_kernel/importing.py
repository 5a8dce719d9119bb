"""Adapting a module whenever it is imported, be it preloaded or the user's own copy."""

import importlib.abc
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, adapt: Callable[[Any], None]) -> None:
        self._name = name
        self._adapt = adapt

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_adapt(module: ModuleType) -> None:
            load(module)
            self._adapt(module)

        spec.loader.exec_module = load_and_adapt  # type: ignore[assignment]
        return spec


def after_import(name: str, adapt: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, Watcher(name, adapt))
    if name in sys.modules:
        adapt(sys.modules[name])
