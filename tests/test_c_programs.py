"""Runs the tests that are written in C: the unit tests and the pool's simulation."""

import subprocess
import sys

import pytest

from harness import BUILD, ROOT


def succeed(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit(name):
    succeed(BUILD / "tests/unit" / name)


def test_the_pool_keeps_its_rules_for_a_million_steps():
    succeed(BUILD / "tests/sim/pool_sim")


def test_the_simulation_catches_each_broken_rule():
    succeed(sys.executable, ROOT / "tests/sim/mutate.py")
