"""Each operation under each fault. BERTH_FAULTS=7-9 tries only those points."""

import os

import pytest

from e2b_operations import E2bCreate, E2bKill, E2bPause, E2bResume, E2bUnpark
from operations import Commit, Create, CreatePython, Destroy, Restore, Run, RunPython
from sweep import sweep

FIRST, _, LAST = os.environ.get("BERTH_FAULTS", "1-").partition("-")
POINTS = range(int(FIRST), int(LAST or 10**6) + 1)


def pairs(targets, *kinds):
    return [
        pytest.param(kind, target, id=f"{kind.__name__}-{target}")
        for kind in kinds
        for target in kind.involves
        if target in targets
    ]


def check(rig, kind, target, tally):
    tally[kind.__name__, target] = struck = sweep(kind(rig), target, POINTS)
    assert struck or "BERTH_FAULTS" in os.environ


ALL = Create, Run, Commit, Restore, Destroy, E2bCreate, E2bPause, E2bResume, E2bUnpark, E2bKill
PROCESSES = "service", "controller", "zygote", "guest", "messages"


@pytest.mark.parametrize(("kind", "target"), pairs(PROCESSES, *ALL))
def test_a_fault_gives_an_error_or_a_true_success_and_leaves_nothing(rig, kind, target, tally):
    check(rig, kind, target, tally)


@pytest.mark.parametrize(("kind", "target"), pairs(PROCESSES, CreatePython, RunPython))
def test_so_it_does_with_a_zygote(zygote_rig, kind, target, tally):
    check(zygote_rig, kind, target, tally)


@pytest.mark.parametrize(("kind", "target"), pairs(("postgres", "s3"), *ALL))
def test_so_it_does_with_remote_stores(remote_rig, kind, target, tally):
    check(remote_rig, kind, target, tally)
