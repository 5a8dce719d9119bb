"""The fuzz targets, on their seeds and on the same mutations of those each time."""

import subprocess

from harness import BUILD, ROOT

QUICK = BUILD / "tests/fuzz/quick"
SEEDS = ROOT / "tests/fuzz/seeds"


def test_each_parser_keeps_its_contract_on_damaged_input():
    targets = subprocess.check_output([QUICK], text=True).split()
    assert {folder.name for folder in SEEDS.iterdir()} <= set(targets)
    for target in targets:
        rounds = 500 if target in ("channel", "knock_answer") else 5000  # They start threads.
        command = [QUICK, target, str(rounds), *sorted(SEEDS.glob(f"{target}/*"))]
        done = subprocess.run(command, capture_output=True, timeout=600)
        assert done.returncode == 0, f"{target}: {done.stderr.decode(errors='replace')}"
