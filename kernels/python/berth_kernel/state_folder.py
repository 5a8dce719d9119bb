"""A checkpoint's files.

    state            "berth-python-state VERSION", a line of JSON, and the pickles if they are small
    SIZE-SAMPLE-N    one large buffer, or the pickles; never changed once `state` names it

Renaming a new `state` into place is what switches from one checkpoint to the next. The guest skips
files whose times have not changed, so what is already right is neither written nor marked as read.
"""

import itertools
import json
import mmap
import os
import zlib
from contextlib import suppress
from io import FileIO
from typing import Any

VERSION = 1
SIGNATURE = b"berth-python-state"
STATE = "state"
LARGE_BYTES = 128 * 1024
PIECE_BYTES = 256 * 1024  # Stays in the processor's cache between being read and being compared.
SAMPLE_BYTES = 1024
MAX_COMPARISONS = 4


class StateError(Exception):
    """The checkpoint as a whole cannot be used."""


def open_unnoticed(path: str) -> FileIO:
    try:
        return FileIO(os.open(path, os.O_RDONLY | os.O_NOATIME))
    except PermissionError:  # Only a file's owner may ask for that.
        return FileIO(path)


def holds(path: str, data: memoryview) -> bool:
    with suppress(OSError), open_unnoticed(path) as file:
        if os.fstat(file.fileno()).st_size != len(data):
            return False
        piece = bytearray(min(PIECE_BYTES, len(data)))
        for start in range(0, len(data), PIECE_BYTES):
            del piece[file.readinto(piece) or 0 :]
            # A bytearray compares with memcmp; a memoryview would go byte by byte.
            if piece != data[start : start + PIECE_BYTES]:  # type: ignore[comparison-overlap]
                return False
        return True
    return False


def create(path: str, data: memoryview) -> None:
    with FileIO(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        while data:
            data = data[file.write(data) :]


class StateFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._files: list[str] = []  # those of the checkpoint last written or read, in order

    def write(self, header: dict[str, Any], pickles: memoryview, buffers: list[memoryview]) -> None:
        """Replaces the checkpoint, or raises and leaves it as it was."""
        present = set(os.listdir(self.path))
        apart = len(pickles) >= LARGE_BYTES
        created: list[str] = []
        try:
            files = self._place([*buffers, pickles] if apart else buffers, present, created)
            header = {**header, "files": files, "pickles_apart": apart, "bytes": len(pickles)}
            head = b"%s %d\n%s\n" % (SIGNATURE, VERSION, json.dumps(header).encode())
            state = memoryview(head if apart else head + pickles)
            if not holds(f"{self.path}/{STATE}", state):
                draft = self._create("draft-", state, present, created)
                os.rename(f"{self.path}/{draft}", f"{self.path}/{STATE}")
        except Exception:
            self._remove(set(created))
            raise
        self._files = files
        self._remove(present - {STATE, *files})

    def _place(self, buffers: list[memoryview], present: set[str], created: list[str]) -> list[str]:
        """The name of a file for each buffer: one that has its bytes already, or a new one."""
        unclaimed: dict[str, list[str]] = {}
        for name in self._files:
            unclaimed.setdefault(name.rstrip("0123456789"), []).append(name)
        files = []
        for data in buffers:
            sample = zlib.crc32(data[-SAMPLE_BYTES:], zlib.crc32(data[:SAMPLE_BYTES]))
            prefix = f"{len(data)}-{sample:08x}-"
            alike = unclaimed.get(prefix, [])
            for name in alike[:MAX_COMPARISONS]:
                if holds(f"{self.path}/{name}", data):
                    alike.remove(name)
                    break
            else:
                name = self._create(prefix, data, present, created)
            files.append(name)
        return files

    def _create(self, prefix: str, data: memoryview, present: set[str], created: list[str]) -> str:
        names = (f"{prefix}{number}" for number in itertools.count(len(created)))
        created.append(next(name for name in names if name not in present and name not in created))
        create(f"{self.path}/{created[-1]}", data)
        return created[-1]

    def _remove(self, names: set[str]) -> None:
        for name in names:
            with suppress(OSError):
                os.unlink(f"{self.path}/{name}")

    def read(self) -> tuple[dict[str, Any], bytes] | None:
        """The header and the pickles; None if no checkpoint was ever completed here."""
        try:
            with open_unnoticed(f"{self.path}/{STATE}") as file:
                first, _, rest = file.readall().partition(b"\n")
        except FileNotFoundError:
            return None
        signature, _, version = first.partition(b" ")
        if signature != SIGNATURE or not version.isdigit():
            raise StateError("the saved Python state is damaged: it does not start as one does")
        if int(version) > VERSION:
            raise StateError(
                f"the saved Python state has format version {int(version)}, and this Berth reads "
                f"up to version {VERSION}: upgrade Berth"
            )
        try:
            line, _, pickles = rest.partition(b"\n")
            header = json.loads(line)
            if header["pickles_apart"]:
                with open_unnoticed(f"{self.path}/{header['files'][-1]}") as file:
                    pickles = file.readall()
            if len(pickles) != header["bytes"]:
                raise ValueError("it has the wrong length")
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise StateError(f"the saved Python state is damaged: {error}") from None
        self._files = header["files"]
        return header, pickles

    def read_buffer(self, index: int) -> mmap.mmap:
        """A private copy. Mapping the file would keep its space in use after it is replaced."""
        name = self._files[index]
        memory = mmap.mmap(-1, int(name.partition("-")[0]), flags=mmap.MAP_PRIVATE)
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        with open_unnoticed(f"{self.path}/{name}") as file:
            rest = memoryview(memory)
            while rest:
                if not (count := file.readinto(rest)):
                    raise EOFError(f"the file {name} of the saved state is too short")
                rest = rest[count:]
        return memory
