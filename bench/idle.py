"""The memory of idle sandboxes, beside ipykernel."""

import statistics
from contextlib import ExitStack
from pathlib import Path

from measure import Service, row, service
from peers import ipykernel

CELL = "import pandas as pd"
KERNELS = 10
SANDBOXES = (20, 200)


def megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def family(pid: int) -> list[int]:
    """It and its descendants."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def is_parked_guest(pid: int) -> bool:
    return Path(f"/proc/{pid}/comm").read_text() == "berth-guest\n" and any(
        "(stopped)" in Path(f"/proc/{child}/status").read_text() for child in family(pid)
    )


def of_ipykernel() -> float:
    with ExitStack() as stack:
        kernels = [stack.enter_context(ipykernel()) for _ in range(KERNELS)]
        for _, client in kernels:
            if client.execute_interactive(CELL)["content"]["status"] != "ok":
                raise RuntimeError("ipykernel cannot import pandas")
        return statistics.median(megabytes(pid) for pid, _ in kernels)


def report(berth: Service, count: int, theirs: float) -> None:
    everything = family(berth.pid)
    each = [sum(map(megabytes, family(pid))) for pid in everything if is_parked_guest(pid)]
    if len(each) != count:
        raise RuntimeError(f"{len(each)} of {count} sandboxes are parked")
    for title, ours in [
        (f"Memory (PSS) of an idle sandbox with pandas, one of {count}", statistics.median(each)),
        (
            "The same, with a share of all Berth's other processes",
            sum(map(megabytes, everything)) / count,
        ),
    ]:
        row(
            title, f"{ours:.1f} MB", "ipykernel", f"{theirs:.1f} MB", f"1/{theirs / ours:.1f} of it"
        )


def main(build: Path) -> None:
    theirs = of_ipykernel()
    with service(build, SANDBOX_POOL_MAX_ALLOCATED=str(max(SANDBOXES) + 10)) as berth:
        client = berth.connect()
        for number in range(1, max(SANDBOXES) + 1):
            client.settle()
            client.run("python", CELL, session=f"s{number}")
            if number in SANDBOXES:
                client.settle()
                report(berth, number, theirs)
