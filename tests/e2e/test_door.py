"""A guest behind its door: who gets in, and what outlasts a channel."""

import json
import random
from contextlib import ExitStack
from pathlib import Path

import pytest

from doors import (
    DONE,
    EVENT,
    OTHER_REVISION,
    PROCESS,
    SNAPSHOT,
    STALE_FENCE,
    STDOUT,
    SUMMARY,
    WRONG_SECRET,
    Channel,
    Shared,
    is_closed,
    secret_of,
)
from harness import wait_for
from jails import Process

MAX_WAITING = 32

PROXY_PORT = 49901


@pytest.fixture(scope="module")
def controller(user):
    with Shared(user) as running:
        yield running


@pytest.fixture
def worker(controller):
    controller.create("w")
    yield "w"
    controller.delete("w")


def test_a_refused_knock_leaves_the_channel_and_the_fence_alone(controller, worker):
    revision = controller.survey()["revision"]
    with controller.channel(worker, 5) as channel:
        assert controller.refusal(worker, 9, secret=secret_of("another")) == (WRONG_SECRET, "")
        assert controller.refusal(worker, 9, revision="0" * 16) == (OTHER_REVISION, revision)
        assert controller.refusal(worker, 4) == (STALE_FENCE, revision)
        assert channel.output("echo mine") == "mine\n"
    with controller.channel(worker, 5) as channel:
        assert channel.output("echo again") == "again\n"


def test_the_fence_outlasts_the_channel_that_raised_it(controller, worker):
    with controller.channel(worker, 2**63 + 1):
        pass
    assert controller.refusal(worker, 2**63)[0] == STALE_FENCE


def test_a_takeover_interrupts_the_cell_and_keeps_processes_files_and_variables(controller, worker):
    with controller.channel(worker, 1) as old:
        old.start(PROCESS, action="start", argv=["sleep", "600"], home="/home/user", config={})
        pid = json.loads(old.until(EVENT))["pid"]
        old.output("echo kept >note")
        # It prints as it is interrupted, when there is nobody to print to.
        old.begin(
            "import time\nx = 41\ntry:\n print('up', flush=True); time.sleep(600)\n"
            "except KeyboardInterrupt:\n print('down', flush=True); x += 1",
            "python",
        )
        old.until(STDOUT)

        with controller.channel(worker, 2) as new:
            assert is_closed(old.connection)
            assert new.output("print(x)", "python") == "42\n"
            assert new.output(f"cat note /proc/{pid}/comm") == "kept\nsleep\n"
            new.start(PROCESS, action="list")
            assert json.loads(new.until(EVENT))["pid"] == pid


def test_the_next_channel_is_greeted_only_when_a_stubborn_command_is_over(controller, worker):
    with controller.channel(worker, 1) as old:
        old.begin("trap '' INT; echo $$ >pid; echo up; exec sleep 600")
        old.until(STDOUT)
        with controller.channel(worker, 2) as new:
            assert new.output("test -e /proc/$(cat pid) || echo over") == "over\n"


def test_a_half_done_snapshot_does_not_hold_up_the_next_owner(controller, worker):
    snapshot = {"max_bytes": 1 << 20, "seconds": 60, "variables": False}
    with controller.channel(worker, 1) as old:
        old.attach(epoch=1, resume=False)
        old.output("sleep 600 >/dev/null 2>&1 & echo $! >pid")
        old.start(SNAPSHOT, epoch=1, **snapshot)
        old.until(SUMMARY)
        with controller.channel(worker, 2) as new:
            new.attach(epoch=2, resume=True)
            assert new.output("cut -d' ' -f3 /proc/$(cat pid)/stat") in ("S\n", "R\n")
            new.start(SNAPSHOT, epoch=2, **snapshot)
            assert json.loads(new.until(SUMMARY))["processes"] == 1


def test_channels_that_have_ended_leave_no_threads_behind(controller, worker):
    family = Process.of(controller.process.pid).descendants()
    (guest,) = (Path(f"/proc/{one.pid}") for one in family if one.name == "berth-guest")
    for fence in range(20):
        with controller.channel(worker, fence) as channel:
            channel.start(PROCESS, action="list")
            if fence % 2:
                channel.until(DONE)
    # The door's, the reaper and the proxy's listener.
    wait_for(lambda: len(list((guest / "task").iterdir())) == 3)


def test_junk_and_silence_at_the_door_do_not_keep_a_replica_out(controller, worker):
    chance = random.Random(1)
    knock = controller.knock_of(worker, 1)
    with ExitStack() as stack:
        for length in (80, 81, 5000):
            junk = stack.enter_context(controller.visit(worker))
            junk.sendall(chance.randbytes(length))
            assert is_closed(junk)
        idle = [stack.enter_context(controller.visit(worker)) for _ in range(MAX_WAITING + 8)]
        for connection in idle[-4:]:
            connection.sendall(knock[:-1])
        assert is_closed(idle[0])

        replica = controller.visit(worker)
        replica.sendall(knock[:20])
        stack.enter_context(controller.visit(worker))
        replica.sendall(knock[20:])
        with Channel(replica) as channel:
            assert channel.output("echo in") == "in\n"


def test_a_broken_frame_ends_the_channel_but_not_the_guest(controller, worker):
    with controller.channel(worker, 1) as channel:
        channel.output("echo kept >note")
        channel.connection.sendall(b"\xff" * 12)
        assert is_closed(channel.connection)
    with controller.channel(worker, 1) as channel:
        assert channel.output("cat note") == "kept\n"


def test_the_workload_has_no_way_to_the_door_or_the_controller(controller, worker):
    with controller.channel(worker, 1) as channel:
        assert "socket" not in channel.output("ls -l /proc/self/fd/")
        assert channel.output("readlink /proc/1/fd/3 || echo hidden") == "hidden\n"
        sockets = channel.output("tail -qn +2 /proc/net/tcp").splitlines()
        assert [line.split()[1] for line in sockets] == [f"0100007F:{PROXY_PORT:X}"]
        reach = f"(: </dev/tcp/127.0.0.1/{controller.port}) 2>/dev/null || echo refused"
        assert channel.output(reach) == "refused\n"
        assert "TOKEN" not in channel.output("env")
