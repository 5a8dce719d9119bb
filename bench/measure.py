"""What the benchmarks share: a service to measure, a client, and the table's rows."""

import http.client
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))
# The time that a refilled pool's kernels get to rehearse, as between an agent's calls.
SETTLE_SECONDS = 0.1

Work = Callable[[], object]


class Client:
    def __init__(self, url: str, key: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self._headers = {"Authorization": f"Bearer {key}"}

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        self._connection.request(method, path, data, self._headers)
        response = self._connection.getresponse()
        reply = json.load(response)
        if response.status >= 300 or "commit_error" in reply:
            raise RuntimeError(reply)
        return reply

    def run(self, language: str, code: str, expected: str = "", **fields: str) -> None:
        reply = self.call("POST", "/v1/run", {"language": language, "code": code, **fields})
        if reply["status"] != "ok" or expected not in reply["stdout"]:
            raise RuntimeError(reply)

    def await_refill(self) -> None:
        while (pool := self.call("GET", "/v1/pool"))["idle"] < max(
            pool["allocated"] - pool["parked"], 1
        ):
            time.sleep(0.005)

    def settle(self) -> None:
        self.await_refill()
        time.sleep(SETTLE_SECONDS)


@dataclass
class Service:
    url: str
    key: str
    pid: int

    def connect(self) -> Client:
        return Client(self.url, self.key)


def await_listening(process: subprocess.Popen[bytes], log: Path) -> None:
    while "listening on" not in log.read_text():
        if process.poll() is not None:
            raise RuntimeError(log.read_text())
        time.sleep(0.05)
    for line in log.read_text().splitlines():
        if "warning" in line:
            print(line)


@contextmanager
def service(build: Path, **settings: str) -> Iterator[Service]:
    environment = {name: v for name, v in os.environ.items() if not name.startswith("SANDBOX_")}
    # Not in /tmp, which may be in memory, where a sync would cost nothing.
    with tempfile.TemporaryDirectory(dir=build) as state:
        command = [str(build / "berth"), "serve", "--listen=127.0.0.1:0", f"--state-dir={state}"]
        # To a file, because the service drops the lines that a full pipe does not take.
        with (
            tempfile.NamedTemporaryFile(dir=build) as log,
            subprocess.Popen(command, env=environment | settings, stderr=log) as process,
        ):
            try:
                await_listening(process, Path(log.name))
                found = json.loads(Path(state, "service.json").read_text())
                yield Service(found["url"], found["key"], process.pid)
            finally:
                process.terminate()


def run_checked(command: list[str], expected: str = "") -> None:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if expected not in output:
        raise RuntimeError(output)


def milliseconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def row(work: str, ours: str, peer: str, theirs: str, ratio: str) -> None:
    print(f"| {work} | {ours} | {peer} | {theirs} | {ratio} |", flush=True)


def latency(times: list[float]) -> str:
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    digits = 2 if p99 < 2 else 1 if p99 < 100 else 0
    return f"{statistics.median(times):,.{digits}f} ms (p99 {p99:,.{digits}f})"


def latency_row(work: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    fast, slow = statistics.median(ours), statistics.median(theirs)
    row(work, latency(ours), peer, latency(theirs), f"{slow / fast:.1f} x")
