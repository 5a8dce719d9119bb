#!/usr/bin/python3
"""Berth beside bubblewrap, in one run: run.py BUILD_DIR. docs/performance.md has the method."""

import argparse
import http.client
import json
import os
import platform
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
CORES = len(os.sched_getaffinity(0))
# The time that a refilled pool's kernels get to rehearse, as between an agent's calls.
SETTLE_SECONDS = 0.1

Work = Callable[[], None]


class Client:
    def __init__(self, url: str, key: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self._headers = {"Authorization": f"Bearer {key}"}

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        self._connection.request(method, path, data, self._headers)
        response = self._connection.getresponse()
        reply = json.load(response)
        if response.status != 200:
            raise RuntimeError(reply)
        return reply

    def run(self, language: str, code: str, expected: str) -> None:
        reply = self.call("POST", "/v1/run", {"language": language, "code": code})
        if reply["status"] != "ok" or expected not in reply["stdout"]:
            raise RuntimeError(reply)

    def await_refill(self) -> None:
        while (pool := self.call("GET", "/v1/pool"))["idle"] < max(pool["allocated"], 1):
            time.sleep(0.005)


@contextmanager
def service(berth: Path) -> Iterator[Callable[[], Client]]:
    environment = {name: v for name, v in os.environ.items() if not name.startswith("SANDBOX_")}
    with tempfile.TemporaryDirectory() as state:
        command = [str(berth), "serve", "--listen", "127.0.0.1:0", "--state-dir", state]
        with subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                for line in process.stderr or ():
                    if "listening on" in line:
                        break
                    print(line, end="")
                found = json.loads(Path(state, "service.json").read_text())
                yield lambda: Client(found["url"], found["key"])
            finally:
                process.terminate()


def in_bwrap(command: list[str], expected: str) -> None:
    output = subprocess.run([*BWRAP, *command], check=True, capture_output=True, text=True).stdout
    if expected not in output:
        raise RuntimeError(output)


def milliseconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def compare_latency(title: str, client: Client, ours: Work, theirs: Work, rounds: int) -> None:
    """The two take turns, so that a busy spell of the machine costs both."""
    theirs()
    berth, bwrap = [], []
    for _ in range(rounds):
        for _ in range(5):
            client.await_refill()
            time.sleep(SETTLE_SECONDS)
            berth.append(milliseconds(ours))
        client.await_refill()
        time.sleep(SETTLE_SECONDS)
        bwrap.append(milliseconds(theirs))
    fast, slow = statistics.median(berth), statistics.median(bwrap)
    p99 = statistics.quantiles(berth, n=100, method="inclusive")[-1]
    print(
        f"| {title} | {fast:.1f} ms (p99 {p99:.1f}) | {slow:.1f} ms | {slow / fast:.1f} x sooner |"
    )


def rate(workers: list[Work], seconds: float, finish: Work) -> float:
    start = time.perf_counter()

    def repeat(work: Work) -> int:
        count = 0
        while time.perf_counter() - start < seconds:
            work()
            count += 1
        return count

    with ThreadPoolExecutor(len(workers)) as threads:
        total = sum(threads.map(repeat, workers))
    finish()
    return total / (time.perf_counter() - start)


def compare_rate(connect: Callable[[], Client], seconds: float) -> None:
    """Berth's time ends when the pool is full again, so each sandbox's making is paid for."""

    def caller() -> Work:
        client = connect()
        return lambda: client.run("python", GROUP_BY, EXPECTED)

    def peer() -> None:
        in_bwrap(["/usr/bin/python3", "-c", GROUP_BY], EXPECTED)

    callers = 2 * CORES
    ours = rate([caller() for _ in range(callers)], seconds, connect().await_refill)
    theirs = rate([peer] * callers, seconds, lambda: None)
    print(
        f"| Fresh sandboxes a second, group-by, refill included | {ours:.1f} | {theirs:.1f} "
        f"| {ours / theirs:.1f} x as many |"
    )


def compare_with_bwrap(berth: Path, rounds: int, seconds: float) -> None:
    cases = [
        ("pandas group-by", "python", ["/usr/bin/python3", "-c"], GROUP_BY, EXPECTED),
        ("bash `true`", "bash", ["/bin/bash", "-c"], "true", ""),
        ("JavaScript", "javascript", ["/usr/bin/node", "-e"], "console.log(6 * 7)", "42"),
    ]
    print("| Work | Berth, over HTTP | bwrap | Ratio |\n|---|---|---|---|")
    with service(berth) as connect:
        client = connect()

        def compare(title: str, language: str, peer: list[str], code: str, expected: str) -> None:
            compare_latency(
                f"Fresh sandbox, {title}, pool refilled",
                client,
                lambda: client.run(language, code, expected),
                lambda: in_bwrap([*peer, code], expected),
                rounds,
            )

        for case in cases:
            compare(*case)
        compare_rate(connect, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()

    print(f"{CORES} cores, Linux {platform.release()}, uid {os.getuid()}\n")
    compare_with_bwrap(options.build / "berth", options.rounds, options.seconds)


if __name__ == "__main__":
    main()
