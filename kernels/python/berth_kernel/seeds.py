"""The global random generators, which are kept only once the user has seeded them.

Otherwise the forks of a session would all draw the same numbers.
"""

import functools
import random
import sys
from contextlib import suppress
from typing import Any

from . import rebuild

NUMPY = "numpy.random"


class Seeds:
    def __init__(self) -> None:
        self.seeded: set[str] = set()
        self._watched: dict[str, Any] = {}
        self._watch(random, "setstate")
        if numpy := sys.modules.get(NUMPY):
            self._watch(numpy, "set_state")

    def _watch(self, module: Any, setter: str) -> None:
        self._watched[module.__name__] = module
        for name in ("seed", setter):
            setattr(module, name, self._noting(module, name))

    def _noting(self, module: Any, name: str) -> Any:
        original = getattr(module, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            chosen = next(iter((*args, *kwargs.values())), None) is not None
            (self.seeded.add if chosen else self.seeded.discard)(module.__name__)
            return result

        wrapper.__module__, wrapper.__qualname__ = module.__name__, name
        return wrapper

    def _notice_numpy(self) -> Any:
        """For a numpy that was not preloaded, and may have been seeded before it was watched."""
        numpy = sys.modules.get(NUMPY)
        if numpy and numpy is not self._watched.get(NUMPY):
            self.seeded.discard(NUMPY)
            with suppress(AttributeError):
                if numpy.mtrand._rand._bit_generator._seed_seq is None:
                    self.seeded.add(NUMPY)
                self._watch(numpy, "set_state")
        return numpy

    def save(self) -> dict[str, Any]:
        states: dict[str, Any] = {}
        if "random" in self.seeded:
            states["random"] = random.getstate()
        if (numpy := self._notice_numpy()) and NUMPY in self.seeded:
            with suppress(Exception):  # The user has put another kind of generator in its place.
                kind, key, *rest = numpy.get_state()
                states[NUMPY] = [kind, key.tolist(), *rest]
        return states

    def restore(self, states: dict[str, Any]) -> None:
        if "random" in states:
            version, key, gauss = states["random"]
            random.setstate((version, tuple(key), gauss))
        if NUMPY in states:
            rebuild.module(NUMPY)
            self._notice_numpy().set_state(tuple(states[NUMPY]))
