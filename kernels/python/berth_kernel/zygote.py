"""Being the zygote: what must hold before the first fork, and what each kernel renews after it."""

import ctypes
import functools
import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LOOP_LIBRARY = "/opt/berth/zygote_loop.so"
OWN_DESCRIPTORS = 4
# The second is for the jemalloc in pyarrow, which pandas imports if it can.
NO_THREADS = {"NUMEXPR_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}


@functools.cache
def library() -> ctypes.PyDLL:
    return ctypes.PyDLL(LOOP_LIBRARY)


def watch_heap() -> None:
    """Call before the imports. src/controller/zygote_image.h has the reason."""
    library().berth_image_watch()


def clear_type_cache() -> None:
    """It counts references to names, all over the heap. Python 3.14 warns of the older call."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def shed_pages() -> None:
    """In a forked kernel: gives back the pages that it has copied and no longer differs in."""
    with suppress(Exception):  # A cell's audit hook may refuse ctypes.
        clear_type_cache()
        library().berth_image_shed()


@contextmanager
def without_threads(forking: bool) -> Iterator[None]:
    """Keeps imports from leaving threads, which a fork would not copy."""
    if not forking:
        yield
        return
    given = {name: os.environ[name] for name in NO_THREADS if name in os.environ}
    os.environ.update(NO_THREADS)
    yield
    for name in NO_THREADS:
        del os.environ[name]
    os.environ.update(given)
    # A fork makes OpenBLAS end its threads, and start them again when they are next needed.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)


def find_shared_state() -> Iterator[str]:
    """Whatever would let one kernel reach another, or could not follow it through a fork."""
    if threading.active_count() > 1:
        yield "a thread"
    for name in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{name}"
        if int(name) >= OWN_DESCRIPTORS and os.path.lexists(link):
            yield f"the open file {os.readlink(link)}"
    with open("/proc/self/smaps") as maps:
        for line in maps:
            if line.startswith("VmFlags:") and {"sh", "mw"} <= set(line.split()):
                yield "writable shared memory"


def reopen_standard_streams() -> None:
    """Python remembers that the zygote's were seekable, if the service logs to a file. The kernel's
    are pipes, and wrapping sys.stdout.buffer would fail on them."""
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        raw = io.FileIO(old.fileno(), "w", closefd=False)
        raw.name = old.name
        new = io.TextIOWrapper(raw, old.encoding, old.errors, "\n", write_through=True)
        new.mode = "w"  # type: ignore[misc]
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


class LinkMap(ctypes.Structure):
    """The start of the dynamic loader's record of one library, as <link.h> declares it."""

    _fields_ = (
        ("address", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("dynamic", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


def teach_real_paths() -> None:
    """Has the loader learn each library's real path, while it can still see that the two are one.

    It goes by device and inode, which differ in a jail. There it would not find the loaded copy
    under another name, and threadpoolctl, and so scikit-learn, asks for it by its real path.
    """
    address = ctypes.pythonapi._handle
    while address:
        library = LinkMap.from_address(address)
        if library.name.startswith(b"/"):
            with suppress(OSError):
                ctypes.CDLL(os.path.realpath(os.fsdecode(library.name)), os.RTLD_NOLOAD)
        address = library.next


def renew() -> None:
    """The random module reseeds itself at a fork. These do not."""
    if random := sys.modules.get("numpy.random"):
        random.seed(memoryview(os.urandom(32)).cast("I").tolist())
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
    if numexpr := sys.modules.get("numexpr"):
        numexpr.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))


def fork_on_request() -> None:
    """Returns only in a new kernel, inside its jail."""
    if found := list(find_shared_state()):
        sys.exit(f"a module in SANDBOX_PYTHON_PRELOAD leaves {found[0]}, so it cannot be forked")
    teach_real_paths()
    loop = library().berth_zygote_loop
    ctypes.pythonapi.PyOS_BeforeFork()
    clear_type_cache()
    if loop() != 0:
        os._exit(0)
    ctypes.pythonapi.PyOS_AfterFork_Child()
    reopen_standard_streams()
    renew()
