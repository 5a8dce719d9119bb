"""One service for all faults, and the table of how many there were."""

import pytest

from harness import Account, require
from jails import Cgroup
from rig import INJECTOR, TARGETS, Rig

TALLY = pytest.StashKey[dict]()


@pytest.fixture(scope="module")
def rig():
    require(INJECTOR.exists(), "needs x86-64")
    account = Account("root")
    with Cgroup(account) as cgroup:
        rig = Rig(account, cgroup)
        try:
            yield rig
        finally:
            rig.service.__exit__()
    account.remove()


@pytest.fixture
def tally(request):
    return request.config.stash.setdefault(TALLY, {})


def pytest_terminal_summary(terminalreporter, config):
    tally = config.stash.get(TALLY, {})
    rows = [("faults", *TARGETS)] if tally else []
    for name in dict.fromkeys(name for name, _ in tally):
        rows.append((name, *(tally.get((name, target), "-") for target in TARGETS)))
    for name, *cells in rows:
        terminalreporter.write_line(f"{name:8}" + "".join(f"{cell:>12}" for cell in cells))
