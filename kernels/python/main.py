"""Entry point: main.py (kernel | zygote) PRELOAD"""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))
    try:
        from berth_kernel.start import start
    except ModuleNotFoundError as missing:
        packages = "python3-ipython and python3-cloudpickle"
        sys.exit(
            f"Python cells need IPython and cloudpickle: install {packages} on the host ({missing})"
        )
    sys.path.pop(0)
    start(forking=sys.argv[1] == "zygote", preload=sys.argv[2])
