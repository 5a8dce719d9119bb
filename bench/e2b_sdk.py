"""Sandboxes made through E2B's JavaScript SDK, beside what that SDK costs by itself."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from measure import SETTLE_SECONDS, latency, row, service

HERE = Path(__file__).resolve().parent
NODE = HERE.parent / "build/tools/bin/sdk-node"
SDK = HERE.parent / "tests/sdk/e2b-2.52"
LOOPBACK_ONLY = HERE.parent / "tests/sdk/loopback-only.sh"
BURST = 100


def compare(build: Path, title: str, plan: dict[str, int], **settings: str) -> None:
    arguments = json.dumps({**plan, "settleMs": SETTLE_SECONDS * 1000})
    with service(build, **settings) as berth, (HERE / "e2b_sdk.mjs").open() as program:
        # A program on standard input finds its packages from the working directory.
        output = subprocess.check_output(
            [NODE, "--input-type=module", "-", arguments],
            stdin=program,
            cwd=SDK,
            env={"E2B_API_URL": berth.url, "E2B_SANDBOX_URL": berth.url, "E2B_API_KEY": berth.key},
        )
    times = json.loads(output)
    ours, theirs = statistics.median(times["ours"]), statistics.median(times["theirs"])
    row(
        f"E2B SDK, create plus first command, {title}",
        latency(times["ours"]),
        "its getInfo plus isRunning" + (", as many at once" if plan["callers"] > 1 else ""),
        f"{theirs:.1f} ms",
        f"{ours / theirs:.1f} of it",
    )


def measure(build: Path, rounds: int) -> None:
    compare(build, "pool refilled", {"callers": 1, "warmUps": 2 * rounds, "turns": 20 * rounds})
    compare(
        build,
        f"{BURST} at once",
        {"callers": BURST, "warmUps": 1, "turns": rounds},
        SANDBOX_POOL_MAX_ALLOCATED=str(2 * BURST),
        # Otherwise one burst's surplus workers would be waiting for the next.
        SANDBOX_BURST_IDLE_TTL_SECONDS="0",
    )


def main(build: Path, rounds: int) -> None:
    """Runs this file again, so that the service and the SDK share a network namespace."""
    if not NODE.exists() or not (SDK / "node_modules").is_dir():
        sys.exit("The part e2b needs Node and E2B's SDK: run scripts/install-deps.sh bench")
    sys.stdout.flush()
    subprocess.run([LOOPBACK_ONLY, sys.executable, __file__, build, str(rounds)], check=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1]), int(sys.argv[2]))
