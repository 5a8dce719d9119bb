#!/usr/bin/python3
"""Berth beside its peers, in one run. docs/performance.md has the method."""

import argparse
import json
import os
import platform
import subprocess
from pathlib import Path

import bulk
import delegation
import e2b_sdk
import fresh
import idle
import receipts
import sessions
import shared_pool
from measure import CORES, row

PARTS = [
    "fresh",
    "pool",
    "shared",
    "sessions",
    "idle",
    "bulk",
    "many",
    "receipts",
    "delegation",
    "e2b",
]


def pool(build: Path) -> None:
    figures = json.loads(subprocess.check_output([build / "bench/pool_bench"]))
    for case, title in [
        ("empty_queue", "empty queue"),
        ("full_queue", "a long queue of capped members"),
    ]:
        usual, tenfold = figures[case]["default_us"], figures[case]["tenfold_us"]
        row(
            f"Acquire plus release in memory, {title}",
            f"{usual:.1f} us",
            "ten times the ceiling and queue",
            f"{tenfold:.1f} us",
            f"{tenfold / usual:.1f} x",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    parser.add_argument("--sessions", type=int, default=10_000, help="for the part `many`")
    parser.add_argument("--rounds", type=int, default=10, help="for the part `e2b`")
    options = parser.parse_args()
    build = options.build.resolve()

    print(f"{CORES} cores, Linux {platform.release()}, uid {os.getuid()}\n")
    print("| Work | Berth | Beside | Its figure | Ratio |\n|---|---|---|---|---|")
    parts = options.only or PARTS
    if "fresh" in parts:
        fresh.main(build)
    if "pool" in parts:
        pool(build)
    if "shared" in parts:
        shared_pool.main(build)
    if "sessions" in parts:
        sessions.main(build)
    if "idle" in parts:
        idle.main(build)
    if "bulk" in parts:
        bulk.main(build)
    if "many" in parts:
        sessions.many(build, options.sessions)
    if "receipts" in parts:
        receipts.main(build)
    if "delegation" in parts:
        delegation.main(build)
    if "e2b" in parts:
        e2b_sdk.main(build, options.rounds)


if __name__ == "__main__":
    main()
