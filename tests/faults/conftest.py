"""A service for each kind of sweep, and the table of how many faults there were."""

import pytest

from rig import TARGETS, RemoteRig, Rig, ZygoteRig
from stores import Cutter

TALLY = pytest.StashKey[dict]()


@pytest.fixture(scope="module")
def rig(root):
    with Rig(root) as running:
        yield running


@pytest.fixture(scope="module")
def zygote_rig(root):
    with ZygoteRig(root) as running:
        yield running


@pytest.fixture
def remote_rig(root, postgres, object_store):
    with (
        Cutter(postgres) as records,
        Cutter(object_store, for_good=True) as blobs,
        RemoteRig(root, records, blobs) as running,
    ):
        yield running


@pytest.fixture
def tally(request):
    return request.config.stash.setdefault(TALLY, {})


def pytest_terminal_summary(terminalreporter, config):
    tally = config.stash.get(TALLY, {})
    rows = [("faults", *TARGETS)] if tally else []
    for name in dict.fromkeys(name for name, _ in tally):
        rows.append((name, *(tally.get((name, target), "-") for target in TARGETS)))
    for name, *cells in rows:
        terminalreporter.write_line(f"{name:12}" + "".join(f"{cell:>12}" for cell in cells))
