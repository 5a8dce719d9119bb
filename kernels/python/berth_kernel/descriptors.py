"""What a checkpoint does to the process's open files."""

import fcntl
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .process import BUFFERED_FILES, instances_of

SPARE_FD = 201


def writes_to_a_file(fd: int) -> bool:
    try:
        writable = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        return writable and stat.S_ISREG(os.fstat(fd).st_mode)
    except OSError:
        return False


def flush_files() -> None:
    """Not pipes and sockets, which could block, and whose bytes no snapshot holds."""
    # The search of the heap takes milliseconds, and few cells leave a file open.
    fds = {fd for fd in map(int, os.listdir("/proc/self/fd")) if fd > 2 and writes_to_a_file(fd)}
    for file in instances_of(BUFFERED_FILES) if fds else ():
        with suppress(Exception):
            if file.fileno() in fds:
                file.flush()


@contextmanager
def output_discarded() -> Iterator[None]:
    kept = {}
    with suppress(OSError), io.FileIO(os.devnull, "r+") as null:  # Descriptors may have run out.
        for fd in (1, 2):
            kept[fd] = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, SPARE_FD)
            os.dup2(null.fileno(), fd)
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        for fd, copy in kept.items():
            os.dup2(copy, fd)
            os.close(copy)
