#!/usr/bin/env python3
"""Break each rule of the pool once, in a temporary copy, and see the simulation catch it.

usage: mutate.py [PART-OF-A-NAME]
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SRC = HERE.parent.parent / "src"
MACHINE = ["balance.c", "inventory.c", "machine.c", "presence.c", "queue.c", "workers.c"]
# The simulation needs little of these, and the linker drops the rest with what it refers to.
SUPPORT = ["base/buf.c", "base/error.c", "pool/policy.c", "pool/report.c"]
CC = [*shlex.split(os.environ.get("CC", "cc")), "-std=gnu11", "-D_GNU_SOURCE", "-w", f"-I{SRC}"]


@dataclass(frozen=True)
class Mutation:
    name: str
    file: str
    old: str
    new: str


def compile_object(source: Path, folder: Path) -> Path:
    target = folder / f"{source.stem}.o"
    subprocess.run([*CC, "-O1", "-ffunction-sections", "-c", source, "-o", target], check=True)
    return target


def simulate(objects: list[Path], folder: Path) -> subprocess.CompletedProcess[str]:
    program = folder / "sim"
    subprocess.run([*CC, *objects, "-Wl,--gc-sections", "-o", program], check=True)
    return subprocess.run([program], capture_output=True, text=True, timeout=120, check=False)


def try_mutation(mutation: Mutation, objects: list[Path]) -> tuple[bool, str]:
    """Return whether a check caught the mutation, and which one or else why not."""
    text = (SRC / "pool" / mutation.file).read_text()
    if text.count(mutation.old) != 1:
        return False, f"its text occurs {text.count(mutation.old)} times in {mutation.file}"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = folder / mutation.file
        source.write_text(text.replace(mutation.old, mutation.new))
        mutant = compile_object(source, folder)
        run = simulate([mutant if item.name == mutant.name else item for item in objects], folder)

    # A crash does not count: it would show nothing about the checks.
    if broken := re.match(r"broken at step \d+: (.*)", run.stderr):
        return True, broken[1]
    return False, f"the simulation ended with status {run.returncode} {run.stderr.strip()}"


def main() -> int:
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    table = tomllib.loads((HERE / "mutations.toml").read_text())
    mutations = [Mutation(name, **fields) for name, fields in table.items() if wanted in name]
    if not mutations:
        sys.exit(f"no mutation has {wanted!r} in its name")
    sources = [
        *HERE.glob("*.c"),
        *(SRC / "pool" / name for name in MACHINE),
        *(SRC / name for name in SUPPORT),
    ]

    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(cores) as threads:
        folder = Path(name)
        objects = list(threads.map(lambda source: compile_object(source, folder), sources))
        control = simulate(objects, folder)
        if control.returncode != 0:
            sys.exit(f"the simulation fails without any mutation: {control.stderr}")
        results = list(threads.map(lambda mutation: try_mutation(mutation, objects), mutations))

    for mutation, (caught, detail) in zip(mutations, results, strict=True):
        print(f"{'caught' if caught else 'MISSED'}  {mutation.name}: {detail}")
    count = sum(caught for caught, _ in results)
    print(f"{count} of {len(mutations)} mutations were caught")
    return 0 if count == len(mutations) else 1


if __name__ == "__main__":
    sys.exit(main())
