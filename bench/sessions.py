"""Sessions: a durable cell, a commit, a restore, and many conversations on a few workers."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measure import CORES, Client, Service, latency_row, milliseconds, row, run_checked, service
from peers import execute, ipykernel
from processes import figure

PYTHON = "/usr/bin/python3"
FILES, FILE_BYTES = 1000, 100_000
MAKE_FILES = (
    f"import os\nfor i in range({FILES}): open(f'f{{i}}', 'wb').write(os.urandom({FILE_BYTES}))"
)
MAKE_TABLE = """import numpy as np, pandas as pd
df = pd.DataFrame(np.random.default_rng(1).random((1_250_000, 5)), columns=list("abcde"))
"""
SAMPLED_RESUMES = 200


def small_cell(berth: Service, title: str, **fields: str) -> None:
    """Every cell changes a variable, so every commit has something to sync."""
    run = partial(berth.connect().run, "python", session="cell", **fields)
    ours, theirs = [], []
    with ipykernel() as (_, kernel):
        for start in range(0, 550, 50):
            cells = [f"x = {number}" for number in range(start, start + 50)]
            ours += [milliseconds(partial(run, cell)) for cell in cells]
            theirs += [milliseconds(partial(execute, kernel, cell)) for cell in cells]
    run("print([x])", "[549]")
    latency_row(title, ours[50:], "warm ipykernel", theirs[50:])


def small_cells(berth: Service) -> None:
    client = berth.connect()
    turn = client.call("POST", "/v1/sessions/cell/turns")["turn"]
    small_cell(berth, "Trivial cell inside a turn", turn=turn)
    client.call("POST", f"/v1/sessions/cell/turns/{turn}/end")
    small_cell(berth, "The same outside a turn, and so durable")


def commit(berth: Service, scratch: Path) -> None:
    client = berth.connect()
    client.run("python", MAKE_FILES, session="files")
    folder = scratch / "files"
    folder.mkdir()
    subprocess.run([PYTHON, "-c", MAKE_FILES], cwd=folder, check=True)

    ours, written = [], []
    for number in range(30):
        turn = client.call("POST", "/v1/sessions/files/turns")["turn"]
        change = f"head -c {FILE_BYTES} /dev/urandom > f{number}"
        client.run("bash", change, session="files", turn=turn)
        before = figure(berth.pid, "io", "wchar")
        ours.append(
            milliseconds(partial(client.call, "POST", f"/v1/sessions/files/turns/{turn}/end"))
        )
        written.append(figure(berth.pid, "io", "wchar") - before)
    tar = partial(run_checked, ["tar", "-czf", str(scratch / "all.tgz"), "-C", str(folder), "."])
    title = "Commit after changing one of 1,000 files (100 MB)"
    latency_row(title, ours, "tar+gzip", [milliseconds(tar) for _ in range(3)])

    mean, whole = statistics.mean(written), (scratch / "all.tgz").stat().st_size
    row(
        "Bytes that it writes",
        f"{mean / 1e3:.0f} kB",
        "tar+gzip",
        f"{whole / 1e6:.0f} MB",
        f"{mean / whole:.2%}",
    )


def restore(berth: Service, scratch: Path) -> None:
    client = berth.connect()
    client.run("python", MAKE_TABLE, session="table")
    pickle = scratch / "table.pickle"
    run_checked([PYTHON, "-c", f"{MAKE_TABLE}df.to_pickle({str(pickle)!r})"])
    cell, expected = "print(df.shape, df.a.iloc[-1] < 1)", "(1250000, 5) True"
    fresh = [PYTHON, "-c", f"import pandas as pd\ndf = pd.read_pickle({str(pickle)!r})\n{cell}"]

    ours, theirs = [], []
    for _ in range(15):
        client.call("POST", "/v1/sessions/table/suspend", {"keep_memory": False})
        client.settle()
        ours.append(milliseconds(partial(client.run, "python", cell, expected, session="table")))
        theirs.append(milliseconds(partial(run_checked, fresh, expected)))
    latency_row("Stored session with a 50 MB DataFrame", ours, "fresh Python, unpickling", theirs)


def begin(client: Client, number: int) -> None:
    client.run("python", f"x = {number}\nopen('n', 'w').write('{-number}')", session=f"s{number}")


def resume(client: Client, number: int) -> None:
    code = "print('<', x, open('n').read(), '>')"
    client.run("python", code, f"< {number} {-number} >", session=f"s{number}")


def many(build: Path, count: int) -> None:
    with service(build, SANDBOX_POOL_MAX_ALLOCATED="8") as berth:

        def visit_all(work: Callable[[Client, int], None], numbers: range) -> None:
            def share(offset: int) -> None:
                client = berth.connect()
                for number in numbers[offset :: 2 * CORES]:
                    work(client, number)

            with ThreadPoolExecutor(2 * CORES) as threads:
                list(threads.map(share, range(2 * CORES)))

        def sample(total: int) -> tuple[float, int]:
            client, times = berth.connect(), []
            for number in range(0, total, max(total // SAMPLED_RESUMES, 1)):
                client.settle()
                times.append(milliseconds(partial(resume, client, number)))
            return statistics.median(times), figure(berth.pid, "status", "RssAnon")

        few = count // 10
        visit_all(begin, range(few))
        few_ms, few_kib = sample(few)
        visit_all(begin, range(few, count))
        visit_all(resume, range(count))
        ms, kib = sample(count)

    peer = f"the same at {few:,}"
    title = f"Resume of one of {count:,} sessions on 8 workers; all resumed correctly"
    row(title, f"{ms:.1f} ms", peer, f"{few_ms:.1f} ms", f"{ms / few_ms:.2f} of it")
    row(
        "The service's memory then",
        f"{kib / 1024:.1f} MiB",
        peer,
        f"{few_kib / 1024:.1f} MiB",
        f"{kib / few_kib:.2f} of it",
    )


def main(build: Path) -> None:
    with service(build) as berth, tempfile.TemporaryDirectory(dir=build) as scratch:
        small_cells(berth)
        commit(berth, Path(scratch))
        restore(berth, Path(scratch))
