"""Fresh sandboxes, beside bubblewrap and runc."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measure import CORES, Service, Work, latency_row, milliseconds, row, run_checked, service
from peers import bwrap, runc

GROUP_BY = """import pandas as pd
df = pd.DataFrame({"region": ["north", "south", "east", "west"] * 25, "sales": range(100)})
print(df.groupby("region")["sales"].sum())
"""
JOIN = """import numpy as np, pandas as pd
left = pd.DataFrame({"id": np.arange(200), "weight": np.linspace(0, 1, 200)})
right = pd.DataFrame({"id": np.arange(0, 200, 2), "label": ["ab", "cd"] * 50})
both = left.merge(right, on="id")
print(both.loc[both.weight > 0.5, "label"].str.upper().value_counts().sort_index().to_dict())
"""
PLOT = """import io, matplotlib.pyplot as plt
plt.scatter(range(50), [n * n for n in range(50)])
plt.title("Squares")
plt.savefig(png := io.BytesIO(), format="png")
plt.close()
print(png.getvalue()[1:4])
"""
PYTHON = ["/usr/bin/python3", "-c"]
RATE_SECONDS = 5
RATE_ROUNDS = 3


@dataclass
class Case:
    title: str
    language: str
    program: list[str]
    code: str
    expected: str
    rounds: int = 20
    with_runc: bool = False


PANDAS = Case("pandas group-by", "python", PYTHON, GROUP_BY, "north    1200", with_runc=True)
CASES = [
    PANDAS,
    Case("a pandas join and string methods", "python", PYTHON, JOIN, "{'AB': 25, 'CD': 25}", 10),
    Case("a first plot", "python", PYTHON, PLOT, "PNG", 10),
    Case("bash `true`", "bash", ["/bin/bash", "-c"], "true", "", with_runc=True),
    Case("JavaScript", "javascript", ["/usr/bin/node", "-e"], "console.log([6 * 7])", "[ 42 ]", 10),
]


def compare_latency(berth: Service, case: Case, scratch: Path) -> None:
    """They take turns, so that a busy spell of the machine costs each."""
    command = [*case.program, case.code]
    peers = {"bwrap": [*bwrap(scratch), *command]}
    if case.with_runc and (container := runc(command, scratch)):
        peers["runc"] = container
    for peer in peers.values():
        run_checked(peer, case.expected)

    client = berth.connect()
    ours: list[float] = []
    theirs: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(case.rounds):
        for _ in range(5):
            client.settle()
            ours.append(milliseconds(partial(client.run, case.language, case.code, case.expected)))
        for name, peer in peers.items():
            client.settle()
            theirs[name].append(milliseconds(partial(run_checked, peer, case.expected)))
    for name, times in theirs.items():
        latency_row(f"Fresh sandbox, {case.title}, pool refilled", ours, name, times)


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


def compare_rate(berth: Service, scratch: Path) -> None:
    """Berth's time ends when the pool is full again, so each sandbox's making is paid for."""
    clients = [berth.connect() for _ in range(2 * CORES)]
    calls: list[Work] = [partial(c.run, "python", GROUP_BY, PANDAS.expected) for c in clients]
    peer = partial(run_checked, [*bwrap(scratch), *PYTHON, GROUP_BY], PANDAS.expected)
    ours = theirs = 0.0
    for _ in range(RATE_ROUNDS):
        ours += rate(calls, clients[0].await_refill) / RATE_ROUNDS
        theirs += rate([peer] * len(clients), lambda: None) / RATE_ROUNDS
    title = "Fresh sandboxes with that group-by, sustained, refill included"
    row(title, f"{ours:.1f} a second", "bwrap", f"{theirs:.1f} a second", f"{ours / theirs:.1f} x")


def main(build: Path) -> None:
    with service(build) as berth, tempfile.TemporaryDirectory(dir=build) as scratch:
        for case in CASES:
            compare_latency(berth, case, Path(scratch))
        compare_rate(berth, Path(scratch))
