"""Fresh sandboxes, beside bubblewrap."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measure import CORES, Service, Work, latency_row, milliseconds, row, run_checked, service

GROUP_BY = """import pandas as pd
df = pd.DataFrame({"region": ["north", "south", "east", "west"] * 25, "sales": range(100)})
print(df.groupby("region")["sales"].sum())
"""
EXPECTED = "north    1200"

BWRAP = [
    *("bwrap", "--unshare-all", "--die-with-parent", "--clearenv", "--ro-bind", "/usr", "/usr"),
    *("--ro-bind", "/etc", "/etc", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
    *("--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib"),
    *("--symlink", "usr/lib64", "/lib64"),
]
ROUNDS = 20
RATE_SECONDS = 15

CASES = [
    ("pandas group-by", "python", ["/usr/bin/python3", "-c"], GROUP_BY, EXPECTED),
    ("bash `true`", "bash", ["/bin/bash", "-c"], "true", ""),
    ("JavaScript", "javascript", ["/usr/bin/node", "-e"], "console.log(6 * 7)", "42"),
]


def compare_latencies(berth: Service) -> None:
    """The two take turns, so that a busy spell of the machine costs both."""
    client = berth.connect()
    for title, language, program, code, expected in CASES:
        peer = partial(run_checked, [*BWRAP, *program, code], expected)
        peer()
        ours, theirs = [], []
        for _ in range(ROUNDS):
            for _ in range(5):
                client.settle()
                ours.append(milliseconds(partial(client.run, language, code, expected)))
            client.settle()
            theirs.append(milliseconds(peer))
        latency_row(f"Fresh sandbox, {title}, pool refilled", ours, "bwrap", theirs)


def rate(workers: list[Work], finish: Work) -> float:
    start = time.perf_counter()

    def repeat(work: Work) -> int:
        count = 0
        while time.perf_counter() - start < RATE_SECONDS:
            work()
            count += 1
        return count

    with ThreadPoolExecutor(len(workers)) as threads:
        total = sum(threads.map(repeat, workers))
    finish()
    return total / (time.perf_counter() - start)


def compare_rate(berth: Service) -> None:
    """Berth's time ends when the pool is full again, so each sandbox's making is paid for."""
    callers = 2 * CORES
    clients = [berth.connect() for _ in range(callers)]
    ours = rate(
        [partial(c.run, "python", GROUP_BY, EXPECTED) for c in clients], clients[0].await_refill
    )
    peer = partial(run_checked, [*BWRAP, "/usr/bin/python3", "-c", GROUP_BY], EXPECTED)
    theirs = rate([peer] * callers, lambda: None)
    title = "Fresh sandboxes with that group-by, sustained, refill included"
    row(title, f"{ours:.1f} a second", "bwrap", f"{theirs:.1f} a second", f"{ours / theirs:.1f} x")


def main(build: Path) -> None:
    with service(build) as berth:
        compare_latencies(berth)
        compare_rate(berth)
