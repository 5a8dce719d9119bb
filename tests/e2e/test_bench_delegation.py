"""The benchmark of a delegation's input, at sizes that are quick."""

import sys

import pytest

from harness import BUILD, ROOT

sys.path.append(str(ROOT / "bench"))
from delegation import ATTEMPTS, UNGUARDED, arm


@pytest.fixture(scope="module")
def guarded():
    with arm(BUILD, {}) as running:
        yield running


@pytest.fixture(scope="module")
def unguarded():
    with arm(BUILD, UNGUARDED) as running:
        yield running


def test_many_small_results_cost_less_and_keep_the_prefix(guarded, unguarded):
    on, off = guarded.read_pages(90), unguarded.read_pages(90)
    assert on.sent < off.sent
    assert on.repeated >= 0.8 * on.sent
    # A bound on each request is what makes the sum linear.
    assert max(on.sizes) < 4 * 40_000 < max(off.sizes)


def test_one_large_result_never_reaches_the_model(guarded, unguarded):
    assert 20 * guarded.read_pages(1, rows=5000).sent < unguarded.read_pages(1, rows=5000).sent


def test_a_model_that_insists_on_a_rejected_call_is_stopped(guarded, unguarded):
    on, off = guarded.insist(), unguarded.insist()
    assert len(off.sizes) == ATTEMPTS + 1
    assert 2 * on.sent < off.sent
