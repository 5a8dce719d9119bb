"""How the benchmarks start what Berth is measured beside."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.manager import start_new_kernel

LINKS = ("bin", "lib", "lib64")
BWRAP = [
    *("bwrap", "--unshare-all", "--die-with-parent", "--clearenv", "--ro-bind", "/usr", "/usr"),
    *("--ro-bind", "/etc", "/etc", "--proc", "/proc", "--dev", "/dev"),
    *(word for name in LINKS for word in ("--symlink", f"usr/{name}", f"/{name}")),
]


def bwrap(scratch: Path) -> list[str]:
    """Its /tmp lasts from run to run, or matplotlib would list the fonts anew each time."""
    (scratch / "tmp").mkdir(exist_ok=True)
    return [*BWRAP, "--bind", str(scratch / "tmp"), "/tmp", "--setenv", "MPLCONFIGDIR", "/tmp"]


def runc(command: list[str], scratch: Path) -> list[str] | None:
    """The command line that runs `command` in runc's default container, on the host's /usr."""
    if os.getuid() != 0 or not shutil.which("runc"):
        print("runc is left out: it must be installed, and needs root", file=sys.stderr)
        return None
    bundle = scratch / "bundle"
    shutil.rmtree(bundle, ignore_errors=True)
    (bundle / "rootfs").mkdir(parents=True)
    for name in LINKS:
        (bundle / "rootfs" / name).symlink_to(f"usr/{name}")
    subprocess.run(["runc", "spec"], cwd=bundle, check=True)

    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(args=command, terminal=False, rlimits=[])
    config["mounts"] += [
        {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
        *({"destination": p, "source": p, "options": ["rbind", "ro"]} for p in ("/usr", "/etc")),
    ]
    (bundle / "config.json").write_text(json.dumps(config))
    # With no path for it in the configuration, its cgroup is made beneath ours.
    return ["runc", f"--root={scratch}/runc", "run", f"--bundle={bundle}", f"bench-{os.getpid()}"]


def execute(kernel: Any, code: str) -> None:
    if (reply := kernel.execute_interactive(code)["content"])["status"] != "ok":
        raise RuntimeError(reply)


@contextmanager
def ipykernel() -> Iterator[tuple[int, Any]]:
    """Yields its pid and its client."""
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or its debugger warns on our terminal
    manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
    try:
        yield manager.provisioner.pid, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
