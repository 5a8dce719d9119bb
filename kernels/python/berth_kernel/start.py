"""A kernel's life: get ready once, perhaps be forked many times, then serve cells."""

import gc
import importlib
import os
import site
import sys

from . import plots, zygote
from .channel import Channel
from .checkpoints import Checkpoints
from .kernel import Kernel
from .process import python_path
from .warmup import rehearsals, rehearse_once


def import_ahead(preload: str) -> None:
    # No user code has run here yet, so what is in the user's folder is the template's.
    own = site.getusersitepackages()
    lent = bool(preload) and os.path.isdir(own)
    if lent:
        sys.path.insert(0, own)
    for name in preload.replace(",", " ").split():
        try:
            importlib.import_module(name)
        except Exception as error:
            # The zygote's output goes to the service's log; a kernel's would go to its first cell.
            if sys.argv[1] == "zygote":
                print(f"{name} is not preloaded: {error}", file=sys.stderr)
    if lent:
        sys.path.remove(own)


def start(*, forking: bool, preload: str) -> None:
    kernel = Kernel()
    plots.install(kernel.shell)
    # An image's, which Python was told to ignore while the kernel made its own imports.
    sys.path[:0] = python_path(dict(os.environ))
    with zygote.without_threads(forking):
        import_ahead(preload)
        if preload:
            gc.freeze()  # Or the end of a rehearsal would close archives that modules keep open.
            rehearse_once(kernel)
            gc.unfreeze()
    kernel.packages.remember()
    checkpoints = Checkpoints(kernel.shell, kernel.packages)
    # Otherwise a kernel's first collection writes to every shared page, and so copies it.
    gc.collect()
    gc.freeze()

    if forking:
        zygote.fork_on_request()
    kernel.serve(Channel(), rehearsals(kernel) if forking else None, checkpoints)
    os._exit(0)
