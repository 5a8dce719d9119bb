"""What it costs to keep the pool in Valkey, by the number of workers and replicas."""

import json
import subprocess
import sys
from pathlib import Path

from measure import row

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

WORKERS = [32, 320, 3200]
REPLICAS = [1, 3]


def measure(build: Path, workers: int, replicas: int, env: dict[str, str]) -> dict[str, float]:
    command = [str(build / "bench/store_bench"), str(workers), str(replicas)]
    figures: dict[str, float] = json.loads(subprocess.check_output(command, env=env))
    return figures


def main(build: Path) -> None:
    from services import Valkey

    with Valkey() as valkey:
        for workers in WORKERS:
            memory = measure(build, workers, 1, {})
            for replicas in REPLICAS:
                shared = measure(build, workers, replicas, valkey.fresh().settings())
                size = valkey.call("HSTRLEN", "berth:default:pool", "state")
                case = f"{workers:,} workers, {replicas} replica{'s' * (replicas > 1)}"
                trip = shared["round_trip_us"]
                row(
                    f"Acquire plus release on Valkey, {case}",
                    f"{shared['pair_us']:,.0f} us",
                    "in memory; one round trip",
                    f"{memory['pair_us']:,.0f} us; {trip:,.0f} us",
                    f"adds {(shared['pair_us'] - memory['pair_us']) / trip:.1f} round trips",
                )
                row(
                    f"Leases on Valkey, {case}, {size:,} bytes of state",
                    f"{shared['leases_per_second']:,.0f} a second",
                    "in memory",
                    f"{memory['leases_per_second']:,.0f} a second",
                    f"{shared['leases_per_second'] / memory['leases_per_second']:.2f} x",
                )
