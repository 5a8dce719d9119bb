"""Reading with tags, and the rules of a patch and of a replacement."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from editing import editor_in_turn, header_of, numbered, rows_of
from running import quick_service, seeded

BOM = b"\xef\xbb\xbf"
LIMIT = 8000
TWINS = b"line one 263\nline two 4471\n", b"line one 410\nline two 6970\n"
WRITER = """
import ctypes, os
libc = ctypes.CDLL(None)
events = libc.inotify_init()
assert libc.inotify_add_watch(events, b"g", 0x20) > 0  # IN_OPEN
with open("theirs", "w") as file:
    file.write("theirs")
open("ready", "w").close()
os.read(events, 4096)
os.rename("theirs", "f")
open("done", "w").close()
"""


@pytest.fixture(scope="module")
def shared(user):
    with quick_service(user, SANDBOX_MAX_OUTPUT_BYTES=LIMIT) as service:
        yield from editor_in_turn(service)


@pytest.fixture
def ed(shared):
    """The session, with `f` and `g` as paths that no other test has used."""
    shared.folder = uuid4().hex
    shared.f, shared.g = f"{shared.folder}/f", f"{shared.folder}/g"
    return shared


@pytest.mark.parametrize(
    ("data", "tag", "rest"),
    [
        (b"", "5D05", "[The file is empty.]\n"),
        (b"hello\n", "5BF9", "1:hello\n"),
        (b"hello", "77F9", "1:hello\n"),
        (BOM + b"hello \t\r\n", "5BF9", "1:hello \t\n"),
        (b"hello \r", "77F9", "1:hello \r\n"),
        (TWINS[0], "1D84", "1:line one 263\n2:line two 4471\n"),
        (TWINS[1], "1D84", "1:line one 410\n2:line two 6970\n"),
    ],
)
def test_a_read_gives_the_published_tag_and_numbered_rows(ed, data, tag, rest):
    ed.put(ed.f, data)
    assert ed.show(f"/home/user/{ed.f}") == f"[{ed.f}#{tag}]\n{rest}"


def test_a_range_may_be_spelled_in_many_ways_and_keeps_the_whole_files_tag(ed):
    header = ed.seen(ed.f, numbered(12))
    for lines, spellings in {
        (3, 5): ["3-5", " 3 - 5", "3:5", "3..5", "3.=5", "L3-L5", "[3, 5]", [3, 5]],
        (10, 10): ["10", 10, [10]],
        (10, 12): ["10-", "10-99", "10-end", "10-$", [10, None], [10, -1]],
        (1, 12): ["", "0-12"],
    }.items():
        for spelling in spellings:
            text = ed.show(ed.f, spelling)
            assert header_of(text) == header
            assert list(rows_of(text)) == list(range(lines[0], lines[1] + 1)), spelling
    for wrong in ["5-3", "x", "-3", "1-2,4-5", [], [1, 2, 3], ["a"], -4, True, {}]:
        assert '"10-40"' in ed.failure("read_workspace", {"path": ed.f, "range": wrong}), wrong
    assert "has 12 lines" in ed.failure("read_workspace", {"path": ed.f, "range": "13"})


def test_a_long_file_comes_in_pages_that_each_name_the_next(ed):
    ed.put(ed.f, numbered(2000))
    rows, lines = {}, None
    while len(rows) < 2000:
        text = ed.show(ed.f, lines)
        assert len(text.encode()) <= LIMIT and min(rows_of(text)) == len(rows) + 1
        rows |= rows_of(text)
        lines = f"{len(rows) + 1}-2000"
        assert (f'range "{lines}"' in text) == (len(rows) < 2000)


def test_a_line_that_was_cut_is_not_shown_until_it_is_read_alone(ed):
    header = ed.seen(ed.f, f"a\n{'é' * 1500}\n{'x' * 10**6}y\n".encode())
    assert "alone" in ed.refused(header, "CUT 2.=2")
    assert rows_of(ed.show(ed.f, "2")) == {2: "é" * 1500}
    huge = ed.show(ed.f, "3")
    assert len(huge.encode()) <= LIMIT and "1000001 bytes" in huge and "run_code" in huge
    assert "not been shown" in ed.refused(header, "CUT 3.=3")
    ed.patch(header, "CUT 2.=2")
    assert not ed.replace(ed.f, "xy", "z")["is_error"]
    assert ed.get(ed.f) == b"a\n" + b"x" * 999999 + b"z\n"


def test_what_cannot_be_read_as_text_is_refused_with_advice(ed):
    ed.put(ed.f, b"\x89PNG\0\0")
    ed.put(ed.g, "hi".encode("utf-16"))
    ed.shell("truncate -s 17M huge")
    for path, advice in {
        ed.f: "binary file of 6 bytes",
        ed.g: "iconv",
        "huge": "sed -n",
        ed.folder: "list_files",
        "absent": "write_file",
        "../x": '".."',
    }.items():
        assert advice in ed.failure("read_workspace", {"path": path})
        assert advice in ed.refused(f"[{path}#0000]", "CUT 1.=1")


def test_numbers_do_not_shift_and_the_new_header_serves_the_next_patch(ed):
    header = ed.seen(ed.f, b"a\nb\nc\nd\n")
    rows = ["PUT >$:", "+end", "PUT <3:", "+<3", "PUT 1.=2:", "+", "++x", "+[y]", "PUT >2:", "+>2"]
    text = ed.patch("*** Begin Patch", header, *rows, "CUT 3.=3", "", "*** End Patch", "")
    assert ed.get(ed.f) == b"\n+x\n[y]\n>2\n<3\nd\nend\n"
    assert rows_of(text)[6] == "d"
    ed.patch(header_of(text), "CUT 1.=6")
    assert ed.get(ed.f) == b"end\n"


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ("CUT 1.=3|PUT 3.=4:|+x", "rows 2 and 3 overlap"),
        ("CUT 1.=3|PUT >2:|+x", "overlap"),
        ("CUT 3.=2", "reversed"),
        ("CUT 5.=6", "no line 6"),
        ("PUT <6:|+x", "PUT >$"),
        ("CUT 0.=1", "numbered from 1"),
        ("CUT 1.=100001", "at most 100000 lines"),
        ("PUT 2.=2:|+line 2", "leaves it as it is"),
        ("PUT 2*:|+x", "block forms"),
        ("PUT >2*:|+x", "block forms"),
        ("CUT 2* @a", "block forms"),
        ("PUT 1-2:|+x", "N.=M"),
        ("PUT 1.=2:", "use CUT"),
        ("PUT 1.=2:|-line 1|+x", "no context or - rows"),
        ("PUT 1.=2:|+x||+y", "lone +"),
        ("PUT 1.=2: x", "next row"),
        ("CUT 1.=1|PUT 3.=4", "name the @register"),
        ("CUT 1.=1|+x", "must follow a PUT"),
        ("CUT 1.=1 @é", "ASCII letters"),
        ("PUT >1", "cut nothing"),
        ("CUT 1.=1|CUT 2.=2|PUT >4", "any of 2 cuts"),
        ("PUT >4 @later|CUT 1.=1 @later", "CUT first"),
        ("PUT 1.=2 @unknown", "@unknown is not known"),
        ("PUT 5.=5:|+x|PUT 1.=2 @unknown", "@unknown is not known"),
        ("REM|CUT 1.=1", "alone"),
        ("MV /etc/x", "not in /home/user"),
        ("", "no operation"),
        ("CUT 1.=1|[other]|REM", "[path#TAG]"),
        ("PUT >1:|+x|" * 1001, "at most 1000 operations"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_patch_changes_nothing_and_says_how_to_mend_it(ed, rows, advice):
    assert advice in ed.refused(ed.seen(ed.f, numbered(5)), *rows.split("|"))
    assert ed.get(ed.f) == numbered(5)


def test_the_two_forms_cannot_be_mixed(ed):
    for arguments in [{}, {"patch": "x", "path": "f"}, {"path": "f", "old": "a"}]:
        assert '"patch" alone' in ed.failure("edit_workspace", arguments)


def test_lines_never_shown_are_refused_and_a_short_refusal_reveals_them(ed):
    header = ed.seen(ed.f, numbered(100), "1-3")
    assert 'range "4-60"' in ed.refused(header, "CUT 2.=60")
    assert rows_of(ed.refused(header, "CUT 2.=60")) == {}
    assert rows_of(ed.refused(header, "CUT 3.=4", "PUT >90:", "+x")) == {4: "line 4", 90: "line 90"}
    header = header_of(ed.patch(header, "CUT 3.=4", "PUT >90:", "+x", "PUT >$:", "+end"))
    assert rows_of(ed.refused(header, "CUT 50.=50")) == {50: "line 52"}


def test_registers_cross_files_and_calls_and_survive_pasting(ed):
    one, two = ed.seen(ed.f, b"a\nb\nc\n"), ed.seen(ed.g, b"x\r\ny\r\n")
    ed.patch(one, "CUT 1.=1 @Kept_1-a", "CUT 2.=2", two, "PUT >1", one, "PUT >$ @Kept_1-a")
    assert (ed.get(ed.f), ed.get(ed.g)) == (b"c\na\n", b"x\r\nb\r\ny\r\n")
    two = header_of(ed.show(ed.g))
    assert "cut nothing" in ed.refused(two, "PUT <1")
    text = ed.patch(two, "PUT 2.=3 @Kept_1-a", "PUT <1 @Kept_1-a", "PUT >1 @absent")
    assert "Warning: the register @absent" in text
    assert ed.get(ed.g) == b"a\r\nx\r\na\r\n"


def test_a_write_that_fails_leaves_every_file_and_register_as_it_was(ed):
    one = header_of(ed.patch(ed.seen(ed.f, b"old\nnew\nc\n"), "CUT 1.=1 @held"))
    two, three = ed.seen(ed.g, b"x\n"), ed.seen(f"{ed.g}2", b"y\n")
    four = ed.seen(f"{ed.g}3", b"z\n")
    ed.put(f"{ed.folder}/taken", b"mine")
    look = f"cd {ed.folder}; find . | sort; grep -r . | sort"
    before = ed.shell(look)
    rows = [one, "CUT 1.=1 @held", "CUT 2.=2 @never", two, f"MV {ed.folder}/a/b/c", three, "REM"]
    assert "taken exists" in ed.refused(*rows, four, f"MV {ed.folder}/taken")
    assert ed.shell(look) == before
    assert "not known" in ed.refused(two, "PUT 1.=1 @never")
    ed.patch(two, "PUT 1.=1 @held")
    assert ed.get(ed.g) == b"old\n"


def test_files_are_moved_and_removed_and_keep_their_modes_and_links(ed):
    one, two = ed.seen(ed.f, b"a\nb\n"), ed.seen(ed.g, b"x\n")
    ed.shell(f"cd {ed.folder}; chmod 751 f; ln -s new/h link; ln -s /etc out")
    assert "outside" in ed.refused(one, f"MV {ed.folder}/out/x")
    moved = header_of(ed.patch(one, f"MV {ed.folder}/new/h", "CUT 1.=1", two, "REM"))
    link = header_of(ed.show(f"{ed.folder}/link"))
    assert "two sections" in ed.refused(moved, "PUT <1:", "+1", link, "PUT <1:", "+2")
    ed.patch(link, "PUT >1:", "+c")
    assert not ed.replace(f"{ed.folder}/link", "c", "d")["is_error"]
    listed = ed.shell(f"cd {ed.folder}; ls -AF . new; stat -c %a new/h; cat new/h")
    assert listed.split() == [".:", "link@", "new/", "out@", "new:", "h*", "751", "b", "d"]


@pytest.mark.parametrize(
    ("stored", "live", "rows", "result"),
    [
        ("a b c", "x y", "PUT <1:|+T|PUT >$:|+E", "T x y E"),
        ("a b c d", "x x a b c d y", "PUT 2.=3:|+N", "x x a N d y"),
        ("a b c d e", "x b c d y z", "PUT >3:|+N|PUT >$:|+E", "x b c N d y z E"),
        ("a b c", "x b c", "CUT 2.=2", "x c"),
        ("a b c b", "a b c b x", "CUT 2.=2", "a c b x"),
        ("b a b", "b a b x", "CUT 1.=1", "a b x"),
        ("a b c", "a x c", "CUT 2.=2", None),
        ("a b c", "x b y", "CUT 2.=2", None),
        ("a b c b", "x b c b", "CUT 2.=2", None),
        ("a b c d", "x b c d b", "CUT 2.=2", None),
        ("a b c d", "a b x c d", "CUT 2.=3", None),
        ("a b c d e", "a b c x d e", "CUT 1.=1|CUT 5.=5", None),
        ("a b", "a b c", "REM", None),
    ],
)
def test_a_stale_patch_lands_only_where_its_lines_are_sure(ed, stored, live, rows, result):
    def file(words):
        return words.replace(" ", "\n").encode() + b"\n"

    header = ed.seen(ed.f, file(stored))
    ed.put(ed.f, file(live))
    if result:
        assert "Warning" in ed.patch(header, *rows.split("|"))
    else:
        text = ed.refused(header, *rows.split("|"))
        assert "is stale" in text and rows_of(text)[2] == live.split()[1]
        assert header_of(text) == header_of(ed.show(ed.f))
    assert ed.get(ed.f) == file(result or live)


def test_a_tag_that_was_never_issued_is_refused_even_if_it_matches(ed):
    ed.put(ed.f, b"hello\n")
    text = ed.refused(f"[{ed.f}#5BF9]", "PUT >$:", "+x")
    assert "not known" in text and "stale" not in text and rows_of(text) == {1: "hello"}


@pytest.mark.parametrize("reread", [False, True])
@pytest.mark.parametrize("twins", [TWINS, (b"a\nb\n", b"a \nb\n")])
def test_a_tag_that_could_mean_two_versions_is_refused_until_the_lines_are_seen(ed, twins, reread):
    header = ed.seen(ed.f, twins[0])
    ed.put(ed.f, twins[1])
    assert not reread or header_of(ed.show(ed.f)) == header
    text = ed.refused(header, "CUT 1.=1")
    assert "two versions" in text and ed.get(ed.f) == twins[1]
    assert list(rows_of(text).values()) == twins[1].decode().splitlines()
    ed.patch(header, "CUT 1.=1")
    assert ed.get(ed.f) == twins[1].split(b"\n", 1)[1]


@pytest.mark.parametrize(
    ("data", "old", "new", "result"),
    [
        (BOM + b"a\r\nb\r\n\xff", "a\nb\n", "x\ny\nz\n", BOM + b"x\r\ny\r\nz\r\n\xff"),
        (b"a\r\nb\nc\r\nd", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD"),
        (b"a\nb\n", "a\r\nb", "a\r\n\r\nb", b"a\n\nb\n"),
        (b"caf\xe9 x\n", "x", "", b"caf\xe9 \n"),
        (b"a\r\nb", "b\n", "c\n", b"a\r\nc"),
        (b"a\r\nb", "b\n", "", b"a"),
        (b"aaa\n", "aa", "b", "occurs 2 times"),
        (b"\tif x:\n\t\ty\n", "  if x:\n    y", "z", "1:\tif x:"),
        (b"a\n", "b", "c", "does not occur"),
        (b"a\n", "", "c", "is empty"),
        (b"a\n", "a", "a", "nothing would change"),
    ],
)
def test_a_replacement_needs_one_match_and_keeps_all_other_bytes(ed, data, old, new, result):
    ed.put(ed.f, data)
    reply = ed.replace(ed.f, old, new)
    if isinstance(result, str):
        assert reply["is_error"] and result in reply["text"] and ed.get(ed.f) == data
    else:
        assert ed.get(ed.f) == result and header_of(reply["text"]) == header_of(ed.show(ed.f))


def test_bytes_that_are_not_utf8_are_not_overwritten_with_how_they_were_shown(ed):
    header = ed.seen(ed.f, b"caf\xe9 1\n")
    assert "1:caf\ufffd 1\n[Bytes that are not UTF-8" in ed.show(ed.f)
    assert "old and new" in ed.refused(header, "PUT 1.=1:", "+caf\ufffd 2")


def test_parallel_edits_of_one_file_all_land(ed):
    header = ed.seen(ed.f, numbered(40))
    paths = [f"{ed.g}{number}" for number in range(3)]

    def work(number):
        mine = ed.seen(paths[number], b"x\n")
        ed.patch(header, f"PUT {number * 10 + 5}:", "+new", mine, "PUT 1:", "+y")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    lines = ed.get(ed.f).splitlines()
    assert [at + 1 for at, line in enumerate(lines) if line == b"new"] == [5, 15, 25]
    assert [ed.get(path) for path in paths] == [b"y\n"] * 3


def test_no_edit_overwrites_what_a_background_process_wrote_meanwhile(ed):
    """The writer acts once the edit has read the first file, and races the rest of it."""
    first, filler = ed.seen(ed.f, b"a\n"), ed.seen(ed.g, b"x\n" + b"y" * 4_000_000)
    ed.put(f"{ed.folder}/writer.py", WRITER.encode())
    ed.shell(
        f"cd {ed.folder}; python3 writer.py >log 2>&1 & until [ -e ready ]; do sleep .01; done"
    )
    patch = "\n".join([first, "PUT 1:", "+mine", filler, "CUT 1"])
    reply = ed.call("edit_workspace", {"patch": patch})
    ed.shell(f"cd {ed.folder}; until [ -e done ]; do sleep .01; done")
    assert ed.get(ed.f) == b"theirs"
    landed = not reply["is_error"]
    assert landed or "during the edit" in reply["text"]
    assert ed.get(ed.g).startswith(b"y") == landed


WORDS = st.sampled_from(["", "a", "b", " a ", "+", "é", "[f#0000]", "CUT 1"])
LINES = st.lists(
    st.tuples(WORDS.map(str.encode) | st.just(b"\xff\xc3"), st.sampled_from([b"\n", b"\r\n"])),
    min_size=1,
    max_size=10,
)


@seeded(60)
@given(LINES, st.sampled_from([b"", BOM]), st.booleans(), st.data())
def test_any_patch_does_what_a_list_of_lines_would(shared, lines, bom, bare, data):
    bare = bare and lines[-1][0] != b""
    if bare:
        lines[-1] = (lines[-1][0], lines[-2][1] if len(lines) > 1 else b"\n")

    def file(pairs):
        end = len(pairs[-1][1]) if bare and pairs and pairs[-1][0] else 0
        whole = b"".join(text + ending for text, ending in pairs)
        return bom + whole[: len(whole) - end]

    operations, expected, at = [], [], 0
    while at < len(lines):
        kind = data.draw(st.sampled_from(["keep", "<", ">", "PUT", "CUT"]))
        taken = lines[at : at + (data.draw(st.integers(1, 3)) if kind.isupper() else 1)]
        body = [] if kind in ("keep", "CUT") else data.draw(st.lists(WORDS, min_size=1, max_size=3))
        new = [(word.encode(), taken[min(i, len(taken) - 1)][1]) for i, word in enumerate(body)]
        expected += {"keep": taken, "<": new + taken, ">": taken + new}.get(kind, new)
        place = f"{kind} {at + 1}.={at + len(taken)}" if kind.isupper() else f"PUT {kind}{at + 1}"
        if kind != "keep":
            operations.append("\n+".join([place + ":" * bool(body), *body]))
        at += len(taken)

    path = f"model/{uuid4().hex}"
    header = shared.seen(path, file(lines))
    edit = shared.refused if file(expected) == file(lines) else shared.patch
    edit(header, *data.draw(st.permutations(operations)))
    assert shared.get(path) == file(expected)


@seeded(40)
@given(st.text("ab\n", max_size=12), st.sampled_from(["\n", "\r\n"]), st.data())
def test_any_replacement_does_what_a_string_would(shared, text, ending, data):
    text += "\n"
    start = data.draw(st.integers(0, len(text) - 1))
    old, new = text[start : start + data.draw(st.integers(1, 6))], data.draw(st.text("ac\n"))
    lands = old != new and text.find(old) == text.rfind(old)
    shared.put("string", text.replace("\n", ending).encode())
    assert shared.replace("string", old, new)["is_error"] != lands
    expected = text.replace(old, new) if lands else text
    assert shared.get("string") == expected.replace("\n", ending).encode()


@seeded(40)
@given(st.integers(1, 12), st.lists(st.sampled_from("kkkkcdi"), min_size=12, max_size=12))
def test_a_stale_patch_follows_its_line_exactly_when_a_neighbour_came_along(shared, target, fates):
    path = f"stale/{target}{''.join(fates)}"
    header = shared.seen(path, numbered(12))
    live = []
    for number, fate in enumerate(fates, 1):
        line = f"line {number}\n"
        live += {"k": [line], "c": ["changed\n"], "d": [], "i": ["inserted\n", line]}[fate]
    text = "".join(live)
    shared.put(path, text.encode())
    lands = any(f"line {first}\nline {first + 1}\n" in text for first in (target - 1, target))
    (shared.patch if lands else shared.refused)(header, f"PUT {target}.={target}:", "+mine")
    expected = text.replace(f"line {target}\n", "mine\n") if lands else text
    assert shared.get(path).decode() == expected
