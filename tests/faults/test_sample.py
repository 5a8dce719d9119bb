"""The part of the sweep that `make test` runs: a few of each operation's faults, and its checks."""

import subprocess

import pytest

from operations import Commit, Create, Destroy, Restore, Run
from storage import Session
from sweep import sweep


@pytest.mark.parametrize(
    ("kind", "target", "points"),
    [
        (Create, "controller", (2, 12)),
        (Create, "guest", (5, 40, 80)),
        (Run, "service", (12,)),
        (Run, "guest", (8,)),
        (Run, "messages", (1,)),
        (Commit, "service", (20, 40)),
        (Commit, "guest", (30,)),
        (Commit, "messages", (2,)),
        (Restore, "guest", (30,)),
        (Restore, "messages", (2,)),
        (Destroy, "service", (10,)),
    ],
)
def test_a_fault_gives_an_error_or_a_true_success_and_leaves_nothing(rig, kind, target, points):
    assert sweep(kind(rig), target, points)


def test_a_worker_that_is_left_is_noticed(rig):
    session = Session(rig)
    turn = session.request("POST", "/turns", {"open": True})
    left = " ".join(rig.leftovers())
    session.delete()
    assert turn.status == 201
    for kind in ("allocated", "process", "cgroup", "of the service", "of the controller"):
        assert kind in left
    rig.await_rest()


@pytest.mark.parametrize("name", ["service", "controller"])
def test_a_mount_that_is_left_is_noticed(rig, name):
    def inside(call):
        code = (
            "import ctypes, os; libc = ctypes.CDLL(None, use_errno=True)\n"
            f"space = os.open('/proc/{getattr(rig.family, name).pid}/ns/mnt', os.O_RDONLY)\n"
            f"assert libc.setns(space, 0) == 0 == libc.{call}, ctypes.get_errno()"
        )
        subprocess.run(["/usr/bin/python3", "-IS", "-c", code], check=True)

    inside("mount(b'left', b'/usr/share', b'tmpfs', 0, None)")
    left = rig.leftovers()
    inside("umount(b'/usr/share')")
    assert "mount /usr/share" in left
    rig.await_rest()
