"""What a snapshot holds: round trips of generated trees, and changes that times can hide."""

import hashlib
import os
import random
import stat
import struct

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from jails import MIB
from running import quick_service, seeded
from storage import Session

NAMES = [b"a", b"b", b"a b", b"a.", b"\xff\xfe", "é\n".encode(), b"-" * 255]
TEMPLATE = [
    b"/etc/protocols",
    b"/etc/mtab",
    b"/etc/fonts",
    b"/etc/fonts/conf.d",
    b"/srv",
    b"/usr/local/src",
    b"/usr/share/common-licenses",
    b"/usr/share/common-licenses/GPL-2",
]
ROOTS = [b"/home/user", *TEMPLATE]
# The owner may do all, the user 1000 may read, and so on.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry)
    for entry in [(1, 7, -1), (2, 4, 1000), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
)
BIND_CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)

paths = st.builds(
    lambda top, names: b"/".join([top, *names]),
    st.sampled_from([b"/home/user"] * 8 + TEMPLATE),
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=2),
) | st.sampled_from(TEMPLATE)
sizes = st.sampled_from([0, 1, 4096, 4097, 32768, 32769, MIB, MIB + 1])
offsets = st.sampled_from([0, 5, 8192, MIB - 1, 3 * MIB + 7])
# A number stands for one of the paths that the edits have made.
existing = st.integers(0, 20) | paths
edits = st.one_of(
    st.tuples(st.just("write"), paths | existing, offsets, sizes, st.integers(0, 3)),
    st.tuples(st.just("replace"), paths, st.sampled_from(["folder", "file", "fifo", "nothing"])),
    st.tuples(st.just("remove"), existing),
    st.tuples(st.just("truncate"), existing, offsets),
    st.tuples(st.sampled_from(["link", "rename"]), existing, paths),
    st.tuples(st.just("symlink"), paths, st.sampled_from([*NAMES, b"/etc", b"../.."])),
    st.tuples(st.just("chmod"), existing, st.sampled_from([0, 0o400, 0o1777, 0o6755, 0o2070])),
    st.tuples(st.just("chown"), existing, st.sampled_from([0, 7, 1000]), st.integers(0, 1)),
    st.tuples(st.just("utime"), existing, st.integers(-(10**18), 10**18)),
    st.tuples(
        st.just("xattr"),
        existing,
        st.sampled_from(
            [
                (b"user.empty", b""),
                (b"user.\xff", b"\0\1" * 500),
                (b"system.posix_acl_access", ACL),
                (b"system.posix_acl_default", ACL),
                (b"security.capability", BIND_CAPABILITY),
            ]
        ),
    ),
)


def edit_and_describe(edits, made, roots):
    """Runs in the sandbox. An edit that the file system refuses is passed over. Reading sets no
    access time, which would make the next scan look at a file that it might have missed."""
    import hashlib
    import random
    import shutil
    from contextlib import suppress

    def remove(path):
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        with suppress(FileNotFoundError):
            (shutil.rmtree if is_folder else os.unlink)(path)

    def write(path, offset=0, size=3, seed=1):
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | os.O_NOFOLLOW, 0o644)
        os.pwrite(fd, random.Random(seed).randbytes(size) if seed else bytes(size), offset)
        os.close(fd)

    def replace(path, kind):
        remove(path)
        {"folder": os.mkdir, "file": write, "fifo": os.mkfifo, "nothing": len}[kind](path)

    actions = {
        "write": write,
        "replace": replace,
        "remove": remove,
        "truncate": os.truncate,
        "link": lambda path, new: stat.S_ISREG(os.lstat(path).st_mode) and os.link(path, new),
        "rename": os.rename,
        "symlink": lambda path, target: os.symlink(target, path),
        "chmod": os.chmod,
        "chown": os.lchown,
        "utime": lambda path, ns: os.utime(path, ns=(0, ns), follow_symlinks=False),
        "xattr": lambda path, pair: os.path.getsize(path) >= 0 and os.setxattr(path, *pair),
    }
    for name, path, *args in edits:
        path = made[path % len(made)] if isinstance(path, int) else path
        named = [path, *args[: name in ("link", "rename")]]
        parents = [os.path.dirname(one) for one in named]
        follows = name in ("truncate", "chmod", "xattr")
        if any(os.path.realpath(one) != one for one in parents + [path] * follows):
            continue
        with suppress(OSError):
            for parent in parents:
                os.makedirs(parent, exist_ok=True)
            actions[name](path, *args)

    found = {}

    def describe(path):
        status = os.lstat(path)
        mode = status.st_mode
        facts = found[path.hex()] = {"mode": mode, "owner": [status.st_uid, status.st_gid]}
        # The template's own times differ from worker to worker.
        if path.startswith(b"/home") or status.st_mtime_ns <= 10**18:
            facts["modified"] = status.st_mtime_ns
        if stat.S_ISLNK(mode):
            facts["target"] = os.readlink(path).hex()
            return
        closed = not os.access(path, os.R_OK | os.X_OK * stat.S_ISDIR(mode))
        if closed:
            os.chmod(path, mode | 0o500)
        facts["xattrs"] = {name: os.getxattr(path, name).hex() for name in os.listxattr(path)}
        if stat.S_ISDIR(mode):
            for name in sorted(os.listdir(path)):
                describe(path + b"/" + name)
        elif stat.S_ISREG(mode):
            with open(os.open(path, os.O_NOATIME * path.startswith(b"/home")), "rb") as file:
                facts["sha256"] = hashlib.sha256(file.read()).hexdigest()
            facts["blocks"] = status.st_blocks
            facts["links"] = status.st_nlink
        if closed:
            os.chmod(path, mode)

    for root in roots:
        if os.path.lexists(root) and os.path.realpath(os.path.dirname(root)) == os.path.dirname(
            root
        ):
            with suppress(PermissionError):
                describe(root)
    return found


@pytest.fixture(scope="module")
def service(account):
    with quick_service(account) as running:
        yield running


@pytest.fixture
def session(service):
    session = Session(service)
    yield session
    session.delete()


def restored(session, code, language="bash"):
    """What the code prints in a copy of the last commit. The session keeps its worker."""
    copy = session.fork()
    output = copy.output(code, language)
    copy.delete()
    return output


def check_downloads(session, tree):
    home = {bytes.fromhex(path): facts for path, facts in tree.items()}
    for path, facts in home.items():
        if not path.startswith(b"/home/user/"):
            continue
        relative = path.removeprefix(b"/home/user/")
        if "sha256" in facts:
            assert hashlib.sha256(session.get(relative)).hexdigest() == facts["sha256"]
        elif stat.S_ISDIR(facts["mode"]):
            children = sum(os.path.dirname(other) == path for other in home)
            assert session.get(relative).count(b'"name"') == children


HOME_A, HOME_B = b"/home/user/a", b"/home/user/b"
EVERYTHING = [
    [
        ("write", HOME_A + b"/\xff\xfe", 3 * MIB + 7, MIB + 1, 1),
        ("link", HOME_A + b"/\xff\xfe", HOME_B),
        ("link", HOME_B, b"/srv/a"),
        ("chown", HOME_B, 7, 1),
        ("xattr", HOME_B, (b"user.\xff", b"\0")),
        ("xattr", HOME_B, (b"security.capability", BIND_CAPABILITY)),
        ("xattr", HOME_A, (b"system.posix_acl_default", ACL)),
        ("replace", HOME_A + b"/fifo", "fifo"),
        ("replace", HOME_A + b"/empty", "folder"),
        ("symlink", HOME_A + b"/link", b"\xff\xfe"),
        ("utime", HOME_A + b"/link", -1),
        ("chmod", HOME_B, 0o6755),
        ("replace", b"/etc/fonts", "folder"),
        ("replace", b"/etc/protocols", "folder"),
        ("remove", b"/usr/share/common-licenses/GPL-2"),
        ("chmod", HOME_A, 0),
    ],
    [("remove", b"/srv/a"), ("replace", b"/etc/fonts", "fifo"), ("write", HOME_B, 5, 1, 2)],
]


# Without shrinking, which would take many minutes.
@settings(seeded(20), phases=[Phase.explicit, Phase.generate])
@example(rounds=EVERYTHING, moves=[True, False, False])
@given(
    rounds=st.lists(st.lists(edits, min_size=5, max_size=16), min_size=2, max_size=3),
    moves=st.lists(st.booleans(), min_size=3, max_size=3),
)
def test_a_tree_comes_back_as_it_was_after_each_round_of_edits(service, rounds, moves):
    session, made = Session(service), [HOME_A]
    for some_edits, moves_on in zip(rounds, moves, strict=False):
        made += [edit[1] for edit in some_edits if isinstance(edit[1], bytes)]
        before = session.probe(edit_and_describe, some_edits, made, ROOTS)
        check_downloads(session, before)
        copy = session.fork()
        after = copy.probe(edit_and_describe, [], made, ROOTS)
        for path in before.keys() & after.keys():
            assert after[path].pop("blocks", 0) <= before[path].pop("blocks", 0)
        assert after == before
        # The next edits meet either the same worker or a restored one.
        session, spare = (copy, session) if moves_on else (session, copy)
        spare.delete()
    session.delete()


def test_tmp_is_left_out_but_a_file_linked_from_it_is_not(session):
    session.output("echo a >/tmp/a; ln /tmp/a linked; echo b >/var/tmp/b; mkdir tmp; echo c >tmp/c")
    session.store()
    reply = session.run("test ! -e /tmp/a && cat linked /var/tmp/b tmp/c")
    assert reply["stdout"] == "a\nb\nc\n"
    assert reply["notices"] == ["The sandbox was restored from its snapshot, so /tmp is empty."]


def test_a_sparse_file_far_over_the_limit_is_kept_and_stays_sparse(session):
    session.output("truncate -s 1T huge; echo end >>huge")
    assert session.view["bytes"] < MIB
    assert restored(session, "stat -c '%s %b' huge; tail -c 4 huge") == f"{2**40 + 4} 8\nend\n"


def test_a_socket_is_passed_over(session):
    session.output("python3 -ISc 'import socket; socket.socket(1).bind(\"s\")'; touch t")
    assert restored(session, "ls") == "t\n"


def test_a_tree_of_many_pages_is_listed_downloaded_and_restored(session):
    session.output("mkdir d d.x; for n in $(seq 1500); do echo $n >d/$n; done; ln d/999 z")
    assert len(session.request("GET", "/files/d").json["entries"]) == 1500
    for number in random.Random(1).sample(range(1, 1501), 30):
        assert session.get(f"d/{number}") == b"%d\n" % number
    assert session.get("z") == b"999\n"
    assert restored(session, "cat d/* | sort -n") == "".join(f"{n}\n" for n in range(1, 1501))


def test_a_download_follows_the_links_that_a_running_sandbox_would(session):
    session.output(
        "mkdir -p d/e; echo x >d/f; ln -s d/e down; ln -s ../f d/e/up; ln -s /etc/passwd absolute;"
        "ln -s ../../etc/passwd out; ln -s loop loop; ln -s none dangling; ln -s d/f/../f through;"
        "ln -s d/f/ slash; ln -s d/f 0; for n in $(seq 30); do ln -s $((n - 1)) $n; done; mkfifo p"
    )
    names = ["down/up", "30", "absolute", "out", "loop", "dangling", "through", "slash", "p"]
    stored = [session.request("GET", f"/files/{name}") for name in names]
    turn = session.request("POST", "/turns", {}).json["turn"]
    live = [session.request("GET", f"/files/{name}?turn={turn}") for name in names]
    for responses in (live, stored):
        assert [one.body for one in responses[:2]] == [b"x\n"] * 2
        assert [one.status in (400, 404) for one in responses[2:]] == [True] * 7


def settle(session):
    """Two commits with the file's times in the past, so that the scan comes to trust them."""
    session.output("sleep 0.03")
    session.output("true")


MAP = """
import mmap, os
fd = os.open("f", os.O_RDWR); view = mmap.mmap(fd, 0); os.close(fd); view[0]
"""


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_write_through_a_mapping_that_was_read_first_is_saved(session, is_restored):
    session.output("echo old >f; head -c 9M /dev/urandom >padding")
    if is_restored:
        session.store()
    else:
        settle(session)
    code = MAP + 'view[:3] = b"new"'
    session.output(f"python3 -ISc '{code}'")
    assert session.get("f") == b"new\n"


def test_each_write_through_a_mapping_that_stays_open_is_saved(session):
    session.output("echo old >f")
    session.output(MAP, "python")
    for text in (b"one", b"two"):
        settle(session)
        session.output(f"view[:3] = {text}", "python")
        assert session.get("f") == text + b"\n"
    settle(session)
    session.output("view[:3] = b'end'; view.close()", "python")
    assert session.get("f") == b"end\n"


def test_a_rewrite_of_the_same_size_at_once_is_saved(session):
    for number in range(100, 160):
        session.output(f"echo {number} 1<>f")
        assert session.get("f") == b"%d\n" % number


def test_a_rewrite_whose_times_are_set_back_is_saved(session):
    session.output("echo old >f; touch -d @1000 f")
    settle(session)
    session.output("echo new 1<>f; touch -d @1000 f")
    assert restored(session, "cat f; stat -c %Y f") == "new\n1000\n"


def test_folders_that_change_places_are_saved(session):
    session.output("mkdir a b; echo 1 >a/f; echo 2 >b/f; touch -d @1000 ?/f")
    settle(session)
    session.output("mv a c; mv b a; mv c b")
    assert (session.get("a/f"), session.get("b/f")) == (b"2\n", b"1\n")


def test_a_background_writer_is_saved_at_one_instant(session):
    session.output("(for ((n = 1;; n++)); do echo $n >>a; echo $n >>z; done) &>/dev/null &")
    for _ in range(10):
        session.output("until test -s z; do :; done")
        assert session.get("a").count(b"\n") - session.get("z").count(b"\n") in (0, 1)
