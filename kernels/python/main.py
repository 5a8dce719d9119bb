"""Entry point: main.py (kernel | zygote) PRELOAD"""

import os
import site
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    # An image may have the kernel's own needs only where pip puts them without root.
    if not (find_spec("IPython") and find_spec("cloudpickle")):
        sys.path.append(site.getusersitepackages())
    sys.path.insert(0, os.path.dirname(__file__))
    if sys.argv[1] == "zygote":
        from berth_kernel import zygote

        zygote.watch_heap()
    try:
        from berth_kernel.start import start
    except ModuleNotFoundError as missing:
        sys.exit(
            "Python cells need IPython and cloudpickle: install python3-ipython and"
            " python3-cloudpickle on the host, or ipython and cloudpickle in the template's image"
            f" ({missing})"
        )
    sys.path.pop(0)
    start(forking=sys.argv[1] == "zygote", preload=sys.argv[2])
