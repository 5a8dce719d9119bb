"""What a session keeps for edits: its bounds, its life, and failing closed without it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from editing import Editor, editor_in_turn, header_of, numbered, rows_of
from harness import wait_for
from running import quick_service

STATE_BYTES = 40_000


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user, SANDBOX_HASHLINE_STATE_MAX_BYTES=STATE_BYTES) as running:
        yield running


@pytest.fixture
def ed(service):
    yield from editor_in_turn(service)


def test_tags_and_registers_outlive_a_restart_and_go_with_their_session(user):
    with quick_service(user) as first:
        ed = Editor(first)
        header = header_of(ed.patch(ed.seen("f", numbered(3)), "CUT 1.=1 @a"))
    with quick_service(user, state=first.state) as second:
        ed, other = Editor(second, ed.name), Editor(second)
        other.put("f", ed.get("f"))
        assert "not known" in other.refused(header, "CUT 1.=1")
        assert "@a is not known" in other.refused(header, "PUT 1.=1 @a")
        ed.patch(header, "PUT 2.=2 @a")
        assert ed.get("f") == b"line 2\nline 1\n"
        blob = ed.blob
        assert blob.read_bytes().startswith(b"BEDT\1\0\0\0")
        ed.ok("DELETE")
        wait_for(lambda: not blob.exists(), "the state to be collected")
        assert other.blob.exists()


@pytest.mark.parametrize("harm", ["delete", "empty", "truncate", "flip"])
def test_with_the_state_lost_a_patch_asks_for_a_fresh_read(ed, harm):
    header = header_of(ed.patch(ed.seen("f", numbered(3)), "CUT 1.=1 @a"))
    data = ed.blob.read_bytes()
    if harm == "delete":
        ed.blob.unlink()
    else:
        flipped = data.replace(b"line 1", b"line 7")
        ed.blob.write_bytes({"empty": b"", "truncate": data[:-9], "flip": flipped}[harm])
    assert "read_workspace" in ed.refused(header, "PUT >$:", "+x")
    assert header_of(ed.show("f")) == header
    assert "@a is not known" in ed.refused(header, "PUT 1.=2 @a")
    ed.patch(header, "CUT 1.=1")
    assert ed.get("f") == b"line 3\n"


def test_with_the_state_unwritable_reads_and_replacements_work_but_issue_no_tag(service, ed):
    header = ed.seen("f", b"a\nb\n")
    ed.put("g", b"x\n")
    drafts = service.state / "data/blobs/drafts"
    drafts.rename(drafts.with_name("away"))
    try:
        text = ed.show("g")
        assert text.startswith("[g]\n1:x\n[No tag") and "old and new" in text
        assert "old and new" in ed.refused(header, "CUT 1.=1 @a")
        reply = ed.replace("g", "x", "y")
        assert not reply["is_error"] and "[g]\n1:y\nNo tag" in reply["text"]
    finally:
        drafts.with_name("away").rename(drafts)
    assert (ed.get("f"), ed.get("g")) == (b"a\nb\n", b"y\n")
    assert "@a is not known" in ed.refused(header, "PUT 2.=2 @a")


def test_four_versions_of_a_path_are_kept(ed):
    headers = [ed.seen("f", numbered(count)) for count in range(3, 8)]
    assert "not known" in ed.refused(headers[0], "CUT 1.=1")
    assert "Warning" in ed.patch(headers[1], "CUT 1.=1")


def test_256_paths_are_kept(ed):
    ed.shell("for n in $(seq 0 256); do echo x >$n; done")
    headers = [header_of(ed.show(str(number))) for number in range(257)]
    ed.patch(headers[1], "REM")
    assert "not known" in ed.refused(headers[0], "REM")


def test_the_least_recently_used_make_room_and_a_file_too_large_gets_no_tag(ed):
    data = numbered(STATE_BYTES // 25)
    old, idle = ed.seen("old", data), ed.seen("idle", data)
    ed.show("old", "1")
    ed.seen("new", data)
    assert ed.blob.stat().st_size < len(data)
    ed.put("large", numbered(STATE_BYTES // 5))
    text = ed.show("large", "7")
    assert text.startswith("[large]\n") and "SANDBOX_HASHLINE_STATE_MAX_BYTES" in text
    assert rows_of(text) == {7: "line 7"}
    ed.patch(old, "REM")
    assert "not known" in ed.refused(idle, "REM")


def test_reading_the_same_again_writes_nothing(ed):
    ed.seen("f", numbered(3))
    before = ed.blob.stat()
    ed.show("f", "2")
    assert (ed.blob.stat().st_ino, ed.blob.stat().st_mtime) == (before.st_ino, before.st_mtime)


def test_reads_that_race_the_sessions_delete_leave_no_state_behind(ed):
    ed.seen("0", b"x")
    ed.put("1", b"y")
    blob, before = ed.blob, ed.blob.read_bytes()

    def read_until_refused(path):
        while ed.send_call("read_workspace", {"path": path}, turn=ed.turn).status == 200:
            pass

    with ThreadPoolExecutor(2) as pool:
        readers = pool.map(read_until_refused, "01")
        try:
            wait_for(lambda: blob.read_bytes() != before, "the reads to begin")
        finally:
            ed.ok("DELETE")
        list(readers)
    wait_for(lambda: not blob.exists(), "the state to be collected")
