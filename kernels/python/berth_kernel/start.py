"""A kernel's life: get ready once, perhaps be forked many times, then serve cells."""

import gc
import importlib
import os
import sys

from . import plots, zygote
from .channel import Channel
from .checkpoints import Checkpoints
from .kernel import Kernel
from .warmup import rehearsals, rehearse_once


def import_ahead(preload: str) -> None:
    for name in preload.replace(",", " ").split():
        try:
            importlib.import_module(name)
        except Exception as error:
            # The zygote's output goes to the service's log; a kernel's would go to its first cell.
            if sys.argv[1] == "zygote":
                print(f"{name} is not preloaded: {error}", file=sys.stderr)


def start(*, forking: bool, preload: str) -> None:
    kernel = Kernel()
    plots.install(kernel.shell)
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
    kernel.serve(Channel(), rehearsals(kernel) if forking else iter(()), checkpoints)
    os._exit(0)
