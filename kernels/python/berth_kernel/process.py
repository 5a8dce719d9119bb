"""What python3 does when it starts and ends. A kernel starts before its code is known, and is
killed when that is over, so it does these things itself."""

import gc
import io
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
# Files that are whole only once closed, and that close themselves when Python exits.
CONTAINERS = {
    "bz2": "BZ2File",
    "gzip": "GzipFile",
    "lzma": "LZMAFile",
    "shelve": "DbfilenameShelf",
    "wave": "Wave_write",
    "zipfile": "ZipFile",
}


def python_path(variables: dict[str, str]) -> list[str]:
    return [os.path.abspath(path) for path in variables.get("PYTHONPATH", "").split(":") if path]


@contextmanager
def environment(additions: dict[str, str]) -> Iterator[None]:
    """Sets variables for one cell, and heeds the two that code most often needs read afresh."""
    before = {name: os.environ.get(name) for name in additions}
    folders = python_path(additions)
    os.environ.update(additions)
    sys.path[1:1] = folders
    if "TZ" in additions:
        time.tzset()
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        for folder in folders:
            with suppress(ValueError):
                sys.path.remove(folder)
        if "TZ" in additions:
            time.tzset()


def call_exception_hook(error: BaseException) -> None:
    if sys.excepthook is not sys.__excepthook__ and not isinstance(error, SystemExit):
        with suppress(BaseException):
            sys.excepthook(type(error), error, error.__traceback__)


def call_each(method: str, files: Iterable[Any]) -> None:
    for file in files:
        with suppress(Exception):
            getattr(file, method)()


def flush(files: Iterable[Any]) -> None:
    call_each("flush", files)


def instances_of(classes: Iterable[Any]) -> list[Any]:
    wanted = set(map(id, classes))  # By id, because a class need not be hashable.
    return [thing for thing in gc.get_objects() if id(type(thing)) in wanted]


def close_out() -> None:
    """Finishes the files that the code left open."""
    containers = [getattr(sys.modules.get(m), name, None) for m, name in CONTAINERS.items()]
    files = instances_of([*BUFFERED_FILES, *containers])
    flush(files)  # Text on its way into a container.
    call_each("close", (file for file in files if type(file) in containers))
    flush(files)  # A container's last bytes on their way to the disk.
