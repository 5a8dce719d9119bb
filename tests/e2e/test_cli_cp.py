"""`berth cp`."""

import http.server
import json
import os
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from commands import Desk, finish
from harness import KEY, PATIENCE
from running import quick_service

MIB = 1 << 20


@pytest.fixture(scope="module")
def served(user):
    with quick_service(user) as service:
        yield service


@pytest.fixture
def desk(served):
    return Desk(served.account, served.state)


def contents(top):
    return {
        str(path.relative_to(top)): path.is_dir() or (path.read_bytes(), path.stat().st_mode)
        for path in top.rglob("*")
    }


def turn_is_open(service, desk):
    return service.request("GET", f"/v1/sessions/{desk.session}").json.get("turn_open")


@contextmanager
def pretend_service(user, replies):
    """A desk whose service answers each path with a listing, or a file and its stated length."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies[self.path.partition("/files/")[2].strip("/")]
            self.send_response(200)
            if isinstance(reply, tuple):
                body, length = reply
                self.send_header("Berth-Mode", "6755")
                self.send_header("Content-Length", length)
            else:
                body = json.dumps(reply).encode()
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            yield Desk(user, SANDBOX_URL=url, SANDBOX_API_KEY=KEY)
        finally:
            server.shutdown()


def test_a_tree_comes_back_as_it_went_in_but_for_its_links(account):
    desk = Desk(account)
    desk.write("tree/deep/er/tool", b"#!/bin/sh\n", 0o755)
    desk.write("tree/private", bytes(range(256)) * 5000, 0o600)
    desk.write(os.fsdecode(b"tree/odd \xff%41?#\n/empty file"))
    (desk.folder / "tree/empty").mkdir()
    expected = contents(desk.folder / "tree")
    (desk.folder / "tree/link").symlink_to("private")
    assert "tree/link is left out" in desk.berth("cp", "tree", desk.at()).stderr

    desk.bash("test ! -e tree/link && ln -s /etc tree/out && mkfifo tree/pipe")
    result = desk.berth("cp", desk.at("tree"), "back", umask=0o022)
    assert result.returncode == 0 and "tree/out is left out" in result.stderr
    assert contents(desk.folder / "back") == expected


@pytest.mark.parametrize(
    "sources, target, made",
    [
        (["a"], "new", ["new"]),
        (["a"], "there", ["there/a"]),
        (["d"], "new", ["new/b"]),
        (["d/"], "new/", ["new/b"]),
        (["d"], "there", ["there/d/b"]),
        (["d/."], "there", ["there/b"]),
        (["a", "d"], "there/", ["there/a", "there/d/b"]),
        (["a", "d"], "new", None),
        (["d"], "a", None),
        (["absent"], "new", None),
    ],
)
def test_destinations_are_those_of_cp_in_both_directions(desk, sources, target, made):
    desk.write("a"), desk.write("d/b"), desk.write("there/old")
    desk.ok("cp", ".", desk.at())
    expected = sorted(["a", "d/b", "there/old", *(made or ())])

    assert desk.berth("cp", *sources, desk.at(target)).returncode == (made is None)
    assert sorted(desk.bash("find * -type f").split()) == expected
    desk.bash(f"rm -f {' '.join(made or ())}")
    assert desk.berth("cp", *map(desk.at, sources), target).returncode == (made is None)
    assert (
        sorted(name for name, kind in contents(desk.folder).items() if kind is not True) == expected
    )


def test_a_dash_is_a_standard_stream_and_a_device_is_written_in_place(desk):
    desk.ok("cp", "-", desk.at("~/in/a"), stdin=b"a\0b")
    assert desk.ok("cp", desk.at("/home/user/in/a"), desk.at("in/a"), "-") == "a\0ba\0b"
    assert "needs a file's name" in desk.berth("cp", "-", desk.at("in")).stderr
    assert "is a folder" in desk.berth("cp", desk.at("in"), "-").stderr
    os.mkfifo(fifo := desk.folder / "fifo")
    fifo.chmod(0o666)
    with desk.start("cp", desk.at("in/a"), "fifo") as process:
        assert fifo.read_bytes() == b"a\0b" and finish(process)[0] == 0


def test_a_replaced_file_keeps_its_mode_and_a_named_link_is_followed(desk):
    desk.ok("cp", "-", desk.at("a"), stdin=b"new")
    mine = desk.write("sub/mine", b"old", 0o600)
    (desk.folder / "link").symlink_to(mine)
    desk.ok("cp", desk.at("a"), "link")
    assert (mine.read_bytes(), mine.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_large_file_passes_through_in_little_memory(desk):
    def peak(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    with desk.start("cp", "-", desk.at("big")) as process:
        for _ in range(160):
            process.stdin.write(b"x" * MIB)
        assert peak(process) < 80 * MIB and finish(process)[0] == 0
    with desk.start("cp", desk.at("big"), "-") as process:
        assert all(process.stdout.read(MIB) == b"x" * MIB for _ in range(159))
        assert peak(process) < 80 * MIB
        assert len(process.stdout.read()) == MIB and process.wait(PATIENCE) == 0
    desk.ok("rm", desk.session)


def test_a_file_is_sent_with_its_size_unless_that_is_made_up(desk):
    os.truncate(desk.write("sparse"), 1 << 40)
    assert "larger than SANDBOX_WORKER_DISK_BYTES" in desk.berth("cp", "sparse", desk.at()).stderr
    desk.ok("cp", "/proc/version", desk.at())
    assert desk.bash("cat version") == Path("/proc/version").read_text()


def test_progress_is_shown_only_on_a_terminal(desk):
    desk.write("a", b"x" * 3 * MIB)
    with desk.on_terminal("cp", "a", desk.at()) as screen:
        screen.expect("of 3.0M")
        assert screen.process.wait(PATIENCE) == 0
    assert desk.berth("cp", desk.at("a"), "b").stderr == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_turn_and_leaves_no_half_of_a_file(desk, served, number):
    desk.bash("echo good >slow")
    desk.write("a")
    os.mkfifo(fifo := desk.folder / "slow")
    with desk.start("cp", "a", "slow", desk.at()) as process, fifo.open("wb") as writer:
        writer.write(b"x" * MIB)
        writer.flush()
        assert turn_is_open(served, desk)
        process.send_signal(number)
        assert finish(process)[0] == -number
    assert not turn_is_open(served, desk)
    assert desk.bash("cat slow; ls -A | grep -c slow") == "good\n1\n"


def test_an_error_ends_the_turn(desk, served):
    desk.write("d/secret", mode=0)
    result = desk.berth("cp", "d", desk.at())
    assert result.returncode == 1 and "d/secret: Permission denied" in result.stderr
    assert not turn_is_open(served, desk)


def test_a_broken_download_leaves_the_old_file_and_no_draft(user):
    with pretend_service(user, {"a": (b"half", 8)}) as desk:
        desk.write("a", b"good")
        before = contents(desk.folder)
        assert desk.berth("cp", "s:a", "a").returncode == 1
        assert contents(desk.folder) == before


@pytest.mark.parametrize(
    "entry", [{"name": ".."}, {"name": "../x"}, {"name": "x", "escaped_name": "..%2Fx"}]
)
def test_no_name_in_a_listing_leads_outside_the_destination(user, entry):
    with pretend_service(user, {"d": {"entries": [{"type": "file", **entry}]}}) as desk:
        result = desk.berth("cp", "s:d", "out")
        assert result.returncode == 1 and "impossible name" in result.stderr
        assert contents(desk.folder) == {"out": True}


def test_a_cut_listing_fails_the_copy_and_no_file_arrives_setuid(user):
    listing = {"entries": [{"type": "file", "name": "a"}], "truncated": True}
    with pretend_service(user, {"d": listing, "d/a": (b"a", 1)}) as desk:
        assert desk.berth("cp", "s:d", "out").returncode == 1
        assert (desk.folder / "out/a").stat().st_mode & 0o7700 == 0o700


def test_links_in_the_destination_lead_no_file_out_of_it(desk):
    desk.bash("mkdir -p d/sub; echo theirs | tee d/file d/sub/mine")
    mine = desk.write("outside/mine", b"mine")
    out = desk.write("out/other").parent
    (out / "file").symlink_to(mine)
    (out / "sub").symlink_to(mine.parent)
    result = desk.berth("cp", desk.at("d/."), "out")
    assert result.returncode == 1 and "leads outside" in result.stderr
    assert mine.read_bytes() == b"mine"
