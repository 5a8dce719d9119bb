"""Fails the first call of an operation, then the second, and so on until a run meets no fault.

BERTH_FAULTS=7-9 tries only those points."""

import itertools
import os
import traceback
from contextlib import contextmanager

import pytest

from operations import Commit, Create, Destroy, Restore, Run
from rig import TARGETS
from storage import Session

FIRST, _, LAST = os.environ.get("BERTH_FAULTS", "1-").partition("-")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", [Create, Run, Commit, Restore, Destroy], ids=lambda k: k.__name__)
def test_a_fault_gives_an_error_or_a_true_success_and_leaves_nothing(rig, kind, target, tally):
    operation, faults, failures = kind(rig), [], []

    @contextmanager
    def inject():
        with rig.fault(target, nth) as fault:
            faults.append(fault)
            yield fault

    for nth in itertools.count(int(FIRST)):
        before, log = len(faults), len(rig.service.log)
        try:
            operation.attempt(inject)
            rig.await_rest()
        except Exception:
            if len(faults) == before:
                raise
            said = rig.service.log[log:]
            failures.append(f"call {nth}, {faults[-1].call}:\n{traceback.format_exc(-3)}{said}")
            print(failures[-1], flush=True)
            rig.restart()
        if not faults[-1].call or str(nth) == LAST:
            break
    tally[kind.__name__.lower(), target] = sum(bool(fault.call) for fault in faults)
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert len(faults) > 1 or target not in kind.involves or "BERTH_FAULTS" in os.environ
    rig.await_empty_store()


def test_what_is_left_is_noticed(rig):
    session = Session(rig)
    turn = session.request("POST", "/turns", {"open": True})
    left = " ".join(rig.leftovers())
    session.delete()
    assert turn.status == 201
    for kind in ("allocated", "process", "cgroup", "of the service", "of the controller"):
        assert kind in left
    rig.await_rest()
