"""Runs the tests that are written in C: the unit tests and the pool's simulation."""

import sys

import pytest

from harness import BUILD, ROOT, assert_succeeds


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit(name):
    assert_succeeds(BUILD / "tests/unit" / name)


def test_the_pool_keeps_its_rules_for_a_million_steps():
    assert_succeeds(BUILD / "tests/sim/pool_sim")


def test_the_simulation_catches_each_broken_rule():
    assert_succeeds(sys.executable, ROOT / "tests/sim/mutate.py")
