"""The memory of idle sandboxes, beside ipykernel."""

import statistics
from contextlib import ExitStack
from pathlib import Path

from measure import Client, Service, row, service
from peers import execute, ipykernel
from processes import family, figure, guests

CELL = "import pandas as pd"
COUNT = 20


def megabytes(pid: int) -> float:
    return figure(pid, "smaps_rollup", "Pss") * 1024 / 1e6


def is_parked(sandbox: list[int]) -> bool:
    return any("(stopped)" in Path(f"/proc/{pid}/status").read_text() for pid in sandbox)


def of_ipykernel() -> float:
    with ExitStack() as stack:
        kernels = [stack.enter_context(ipykernel()) for _ in range(COUNT)]
        for _, client in kernels:
            execute(client, CELL)
        sizes = [megabytes(pid) for pid, _ in kernels]
    return statistics.median(sizes)


def of_berth(berth: Service, count: int) -> tuple[float, float]:
    """One sandbox's own processes, and its share of all."""
    sandboxes = map(family, guests(berth.pid))
    each = [sum(map(megabytes, sandbox)) for sandbox in sandboxes if is_parked(sandbox)]
    if len(each) != count:
        raise RuntimeError(f"{len(each)} of {count} sandboxes are parked")
    return statistics.median(each), sum(map(megabytes, family(berth.pid))) / count


def run_in_each(client: Client, code: str, numbers: range) -> None:
    for number in numbers:
        client.settle()
        client.run("python", code, session=f"s{number}")
    client.settle()


def main(build: Path) -> None:
    theirs = of_ipykernel()

    def report(title: str, ours: float) -> None:
        row(
            title, f"{ours:.1f} MB", "ipykernel", f"{theirs:.1f} MB", f"1/{theirs / ours:.1f} of it"
        )

    # The budget for parked workers goes by RSS, which counts a shared page in each.
    room = {"SANDBOX_POOL_MAX_ALLOCATED": str(11 * COUNT), "SANDBOX_PARKED_MEMORY_BYTES": "20G"}
    with service(build, **room) as berth:
        client = berth.connect()
        run_in_each(client, CELL, range(COUNT))
        own, share = of_berth(berth, COUNT)
        report(f"Memory (PSS) of an idle sandbox with pandas ready, one of {COUNT}", own)
        report(f"All of Berth's processes, divided by {COUNT}", share)
        run_in_each(client, CELL, range(COUNT, 10 * COUNT))
        report(f"The same with {10 * COUNT} sandboxes", of_berth(berth, 10 * COUNT)[1])
        run_in_each(client, "pd.DataFrame({'a': [1, 2]}).describe()", range(10 * COUNT))
        report(
            "One of those after a second cell, which uses pandas", of_berth(berth, 10 * COUNT)[0]
        )
