"""Fails the first call of an operation, then the second, and so on until a run meets no fault."""

import traceback
from contextlib import contextmanager

import pytest


def sweep(operation, target, points):
    """Returns how many faults struck. It goes on past a failure, so as to show them all."""
    rig, faults, failures = operation.rig, [], []

    @contextmanager
    def inject():
        with rig.fault(target, nth) as fault:
            faults.append(fault)
            yield fault

    for nth in points:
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
        if not faults[-1].call:
            break
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    rig.await_empty_store()
    return sum(bool(fault.call) for fault in faults)
