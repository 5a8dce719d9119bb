"""E2B's files: /files, signed URLs, the filesystem calls and watchers."""

import base64
import gzip
import hashlib
import itertools
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness import Service, wait_for
from rentals import Rental

MIB = 1 << 20
FAST = {"SANDBOX_ZYGOTE": "false", "SANDBOX_PYTHON_PRELOAD": ""}
BYTES = {"Content-Type": "application/octet-stream"}
GZIP = BYTES | {"Content-Encoding": "gzip"}
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
AS_ROOT = {"Authorization": "Basic " + base64.b64encode(b"root:").decode()}
DISK_MIB = 192


def url(path=None, **query):
    return "/files?" + urlencode(query if path is None else {"path": path, **query})


def form(*files, name="file"):
    head = '--edge\r\nContent-Disposition: form-data; name="{}"; filename="{}"\r\n\r\n'
    parts = [head.format(name, path).encode() + data + b"\r\n" for path, data in files]
    return b"".join(parts) + b"--edge--\r\n"


def succeeded(response):
    assert response.status == 200, response.body
    return response


def assert_refused(response, status, words):
    assert response.status == status and words in response.json["message"], response.body


def briefly(events):
    return [(event["type"].removeprefix("EVENT_TYPE_"), event["name"]) for event in events]


class Box(Rental):
    def put(self, path, data, headers=BYTES, **query):
        return self.request("POST", url(path, **query), data, headers)

    def get(self, path, headers=None, **query):
        return self.request("GET", url(path, **query), headers=headers)

    def write(self, path, data=b"data", headers=BYTES, **query):
        return succeeded(self.put(path, data, headers, **query)).json

    def read(self, path, **query):
        return succeeded(self.get(path, **query)).body

    def ask(self, method, headers=None, **message):
        return self.call(f"filesystem.Filesystem/{method}", message, headers)

    def do(self, method, headers=None, **message):
        return succeeded(self.ask(method, headers, **message)).json

    def stat(self, path):
        return self.do("Stat", path=path)["entry"]

    def names(self, path="", **options):
        entries = self.do("ListDir", path=path, **options)["entries"]
        return [entry["path"].removeprefix("/home/user/") for entry in entries]

    def watcher(self, path="", **options):
        return self.do("CreateWatcher", path=path, **options)["watcherId"]

    def changes(self, watcher):
        return briefly(self.do("GetWatcherEvents", watcherId=watcher)["events"])

    def watch(self, headers=None, **message):
        return self.stream("filesystem.Filesystem/WatchDir", message, headers)

    def fork(self):
        return Box(self.service, self.control("POST", "fork", {}).json[0]["sandbox"])

    def disk_used(self):
        return int(self.output("df -B1 --output=used /dev/shm | tail -1"))

    def signed(self, path, operation, user="", expiry=None):
        parts = [path, operation, user, self.access["envdAccessToken"]]
        query = {"username": user}
        if expiry is not None:
            parts.append(str(expiry))
            query["signature_expiration"] = expiry
        digest = hashlib.sha256(":".join(parts).encode()).digest()
        return url(path, signature="v1_" + base64.b64encode(digest).decode().rstrip("="), **query)

    @contextmanager
    def half_uploaded(self, path):
        """The connection of an upload of 8 MiB that has reached the sandbox's disk by half."""
        before = self.disk_used()
        headers = BYTES | {"Content-Length": str(8 * MIB)}
        with closing(self.send("POST", url(path), b"n" * 4 * MIB, headers)) as connection:
            wait_for(lambda: self.disk_used() >= before + 3 * MIB, "the upload to arrive")
            yield connection


@pytest.fixture(scope="module")
def rooted(root):
    with Service(root, SANDBOX_WORKER_DISK_BYTES=f"{DISK_MIB}M", **FAST) as running:
        yield running


@pytest.fixture(scope="module")
def ordinary(user):
    with Service(user, **FAST) as running:
        yield running


@pytest.fixture
def box(rooted):
    with Box(rooted) as rental:
        yield rental


@pytest.fixture(params=["rooted", "ordinary"])
def any_box(request):
    with Box(request.getfixturevalue(request.param)) as rental:
        yield rental


# Transfers


def test_every_form_of_upload_stores_the_same_bytes(any_box):
    data = random.Random(1).randbytes(200_000) + b"\r\n--edg" + bytes(300_000)
    forms = {
        "bytes": (data, BYTES),
        "chunked": (iter([data[:7], data[7:]]), BYTES),
        "identity": (data, BYTES | {"Content-Encoding": "identity"}),
        "gzip": (gzip.compress(data), GZIP),
        "members": (gzip.compress(data[:65536]) + gzip.compress(data[65536:]), GZIP),
        "form": (form(("ignored", data)), FORM),
        "gzip-form": (gzip.compress(form(("ignored", data))), GZIP | FORM),
    }
    for name, (body, headers) in forms.items():
        reply = any_box.write(f"new/{name}", body, headers)
        assert reply == [{"name": name, "path": f"/home/user/new/{name}", "type": "file"}]
        assert any_box.read(f"new/{name}") == data
    assert any_box.output("stat -c '%U %G %a' new new/form") == "user user 755\nuser user 644\n"


def test_a_form_names_each_of_its_files_by_a_whole_path(box):
    files = {"a/é %22b%22": b"1", "/srv/x/../empty": b"", "~/c": b"3"}
    body = form(("other", b"field"), name="note")[:-10] + form(*files.items())
    paths = [file["path"] for file in box.write(None, body, FORM)]
    assert paths == ['/home/user/a/é "b"', "/srv/empty", "/home/user/c"]
    assert [box.read(path) for path in paths] == list(files.values())
    assert box.get("/srv/empty").headers["Content-Length"] == "0"
    assert box.get("other").status == 404


def test_bad_uploads_say_why_and_leave_the_old_file(box):
    box.write("d/kept", b"old")
    packed = gzip.compress(b"new" * 1000)
    for path, body, headers, words in [
        ("d/kept", packed[:-4], GZIP, "cut short"),
        ("d/kept", packed[:-8] + bytes(8), GZIP, "not valid gzip"),
        ("d/kept", form(("x", b"new"))[:-10], FORM, "last boundary"),
        ("d/kept", form(("x", b"new"), name="upload"), FORM, "no part named 'file'"),
        ("d/kept", b"new", {"Content-Type": "text/plain"}, "Content-Type"),
        ("d/kept", b"new", BYTES | {"Content-Encoding": "br"}, "Content-Encoding"),
        ("d/kept", b"new", BYTES | {"X-Metadata-a": "\xe9"}, "printable ASCII"),
        ("d/kept", b"new", BYTES | {"X-Metadata-" + "k" * 247: "v"}, "246 bytes"),
        ("d/kept", b"new", BYTES | {"X-Metadata-a": "v" * 4087}, "4096 bytes"),
        ("two", form(("x", b"1"), ("y", b"2")), FORM, "share one path"),
        (None, b"new", BYTES, "name the file"),
        (b"\xff", b"new", BYTES, "not UTF-8"),
        ("a/" * 2048, b"new", BYTES, "4095 bytes"),
        ("d", b"new", BYTES, "is a directory"),
        ("d/kept/below", b"new", BYTES, "not a directory"),
    ]:
        assert_refused(box.put(path, body, headers), 400, words)
    assert_refused(box.put("d/kept", b"new", username="nobody"), 401, "invalid username")
    assert box.put("d/kept", b"new", BYTES | {"X-Access-Token": "wrong"}).status == 401
    assert box.read("d/kept") == b"old"


def test_an_upload_goes_through_links_and_keeps_what_the_file_was(box):
    box.output("echo longer >a; chmod 750 a; ln a hard; ln -s ~/a /tmp/soft; ln -s made dangling")
    box.write("/tmp/soft", b"new")
    box.write("dangling", b"too")
    assert box.output("cat hard made; stat -c ' %a %h' a") == "newtoo 750 2\n"


def test_an_upload_that_breaks_off_leaves_no_trace(box):
    box.write("file", b"old")
    before, watcher = box.disk_used(), box.watcher("/home", recursive=True)
    with box.half_uploaded("file") as connection:
        connection.sock.shutdown(socket.SHUT_RDWR)
    wait_for(lambda: box.disk_used() < before + MIB, "the disk to be freed")
    assert box.read("file") == b"old"
    assert box.changes(watcher) == []


def test_a_fork_during_an_upload_has_the_old_file_and_the_upload_goes_on(box):
    box.write("d/file", b"old")
    with box.half_uploaded("d/file") as connection:
        with box.fork() as fork:
            assert (fork.names("d"), fork.read("d/file")) == (["d/file"], b"old")
        connection.send(b"n" * 4 * MIB)
        assert connection.getresponse().status == 200
    assert box.read("d/file") == b"n" * 8 * MIB


def test_every_fork_amid_changes_has_a_whole_file(box):
    versions = [bytes([number]) * 4 * MIB for number in (1, 2)]
    box.write("file", versions[0])
    enough = threading.Event()

    def churn():
        for version in itertools.cycle(versions):
            box.write("file", version)
            box.write("a/b/c")
            box.do("Move", source="a", destination="z")
            box.do("Remove", path="z")
            if enough.is_set():
                return

    with ThreadPoolExecutor() as pool:
        churning = pool.submit(churn)
        try:
            for _ in range(6):
                with box.fork() as fork:
                    assert fork.read("file") in versions
        finally:
            enough.set()
        churning.result()


def test_a_file_of_most_of_the_disk_passes_without_being_held_in_memory(box):
    def peak_bytes():
        status = Path(f"/proc/{box.service.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    piece, count, before = random.Random(2).randbytes(MIB), DISK_MIB - 16, peak_bytes()
    box.write("large", iter([piece] * count))
    with closing(box.send("GET", url("large"))) as connection:
        response = connection.getresponse()
        assert sum(response.read(MIB) == piece for _ in range(count + 1)) == count
    # AddressSanitizer holds on to what has been freed.
    if "libasan" not in Path(f"/proc/{box.service.process.pid}/maps").read_text():
        assert peak_bytes() - before < 32 * MIB


def test_a_full_disk_is_507_and_costs_no_file(box):
    box.write("file", b"old")
    box.output(f"fallocate -l {DISK_MIB - 2}M filler")
    assert_refused(box.put("file", bytes(8 * MIB)), 507, "SANDBOX_WORKER_DISK_BYTES")
    assert box.read("file") == b"old"


def test_gzip_may_not_expand_past_the_disk_even_into_no_file(box):
    endless_preamble = gzip.compress(bytes(MIB)) * (DISK_MIB + 1)
    assert_refused(box.put(None, endless_preamble, GZIP | FORM), 507, "larger than the sandbox's")


def test_a_download_takes_one_range(box):
    box.write("digits", b"0123456789")
    for wanted, status, body, span in [
        ("2-4", 206, b"234", "bytes 2-4/10"),
        ("7-", 206, b"789", "bytes 7-9/10"),
        ("-2", 206, b"89", "bytes 8-9/10"),
        ("8-99999999999999999999", 206, b"89", "bytes 8-9/10"),
        ("0-1,4-5", 200, b"0123456789", None),
        ("4-2", 200, b"0123456789", None),
    ]:
        reply = box.get("digits", {"Range": f"bytes={wanted}"})
        assert (reply.status, reply.body, reply.headers["Content-Range"]) == (status, body, span)
    reply = box.get("digits", {"Range": "bytes=10-"})
    assert (reply.status, reply.headers["Content-Range"]) == (416, "bytes */10")
    assert box.request("HEAD", url("digits")).headers["Content-Length"] == "10"


def test_a_file_without_a_size_downloads_whole(box):
    assert box.read("/proc/filesystems").decode() == box.output("cat /proc/filesystems") != ""


def test_no_browser_would_show_a_download_as_a_page(box):
    name = 'x"\r\nSet-Cookie: a.html'
    box.write(name, b"<script></script>")
    headers = succeeded(box.get(name)).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Disposition"] == (
        "attachment; filename*=UTF-8''x%22%0D%0ASet-Cookie%3A%20a.html"
    )


def test_each_upload_replaces_the_metadata_and_no_other_attribute(any_box):
    reply = any_box.write("f", headers=BYTES | {"X-Metadata-Author": "Ann", "x-metadata-b": "2"})
    assert reply[0]["metadata"] == any_box.stat("f")["metadata"] == {"author": "Ann", "b": "2"}
    any_box.output("""python3 -ISc 'import os; os.setxattr("f", "user.own", b"")'""")
    any_box.write("f", headers=BYTES | {"X-Metadata-c": "3"})
    assert any_box.stat("f")["metadata"] == {"c": "3"}
    names = any_box.output("""python3 -ISc 'import os; print(*sorted(os.listxattr("f")))'""")
    assert names == "user.e2b.c user.own\n"


# Users, and the guest's safety


def test_the_user_gives_the_home_and_the_owner_but_bars_nothing(box):
    assert box.write("d/f", username="root")[0]["path"] == "/root/d/f"
    assert box.do("MakeDir", AS_ROOT, path="~/e")["entry"]["owner"] == "root"
    box.output("sudo chmod 600 /root/d/f")
    box.write("/etc/new")
    assert box.read("/root/d/f") == b"data"
    assert [box.stat(path)["owner"] for path in ("/root/d/f", "/etc/new")] == ["root", "user"]


def test_without_a_root_only_what_the_user_could_do_is_done(ordinary):
    with Box(ordinary) as box:
        assert box.write("f", username="root")[0]["path"] == "/root/f"
        assert box.stat("/root/f")["owner"] == "user"
        box.output("chmod 0 /root/f")
        assert_refused(box.get("f", username="root"), 400, "not started as root")


def test_no_path_or_link_leads_into_the_guest(any_box):
    thread = any_box.output("ls /proc/1/task | sort -n | sed -n 2p").strip()
    any_box.output("ln -s /proc/self/environ environ; ln -s /proc/1/fd/5 layers")
    for path in [
        "/proc/1/maps",
        "/proc/self/mem",
        "/proc/thread-self/comm",
        f"/proc/{thread}/maps",
        "/proc/1/root/etc/passwd",
        "/dev/fd/3",
        "environ",
        "layers/upper",
        "layers/new",
    ]:
        assert (any_box.get(path).status, any_box.put(path, b"x").status) == (400, 400), path
    for method in ("ListDir", "Stat", "MakeDir", "Remove", "CreateWatcher"):
        assert_refused(any_box.ask(method, path="layers/work"), 400, "link in /proc")
    assert_refused(any_box.ask("Move", source="layers/work", destination="w"), 400, "link in /proc")
    assert any_box.stat("layers")["type"] == "FILE_TYPE_SYMLINK"
    assert not [name for name in any_box.names("/proc", depth=2) if name.startswith("/proc/1/")]


def test_a_fifo_or_a_device_holds_nobody(box):
    box.output("mkfifo fifo; ln -s /dev/zero zero; sudo sh -c 'rm /etc/group; mkfifo /etc/group'")
    for path in ("fifo", "zero"):
        assert_refused(box.get(path), 400, "not a regular file")
        assert_refused(box.put(path, b"x"), 400, "not a regular file")
    assert_refused(box.put("/proc/sys/kernel/hostname", b"x"), 400, "is in /proc")
    entry = box.stat("fifo")
    assert (entry["permissions"], entry["owner"], entry["group"]) == ("prw-r--r--", "user", "1000")


# Signed URLs


def test_a_signed_url_finds_its_sandbox_and_opens_one_thing(box):
    def bare(method, target, body=None, headers=None):
        return box.service.request(method, target, body, headers, key=None)

    later = int(time.time()) + 1000
    with Box(box.service) as other:
        other.write("a b+c", b"theirs")
        succeeded(bare("POST", box.signed("a b+c", "write"), form(("x", b"ours")), FORM))
        target = box.signed("a b+c", "read", "user", later)
        assert bare("GET", target).body == b"ours"
        assert bare("GET", target).headers["Access-Control-Allow-Origin"] == "*"
        assert bare("GET", other.signed("a b+c", "read")).body == b"theirs"
        assert bare("GET", target, headers={"Host": f"49983-{box.id}.localhost"}).body == b"ours"
        assert bare("GET", target, headers={"Host": f"49983-{other.id}.localhost"}).status == 401

    for wrong in [
        target.replace("a+b", "a+c"),
        target.replace("=user", "=root"),
        target.replace(str(later), str(later + 1)),
        target.replace("v1_", "v1_AAAA"),
        other.signed("a b+c", "read"),
        url("a b+c"),
    ]:
        assert bare("GET", wrong).status == 401, wrong
    assert bare("POST", target, b"x", BYTES).status == 401
    expired = bare("GET", box.signed("a b+c", "read", expiry=1))
    assert expired.json == {"code": 401, "message": "signature is already expired"}
    assert bare("OPTIONS", target).status == 204


# The filesystem calls


def test_an_entry_describes_a_file_and_a_link_what_it_leads_to(box):
    box.output("printf abc >f; chmod 640 f; touch -d @86400.5 f; ln -s f link; ln -s no broken")
    assert box.stat("./x/..//f") == {
        "name": "f",
        "path": "/home/user/f",
        "type": "FILE_TYPE_FILE",
        "size": "3",
        "mode": 0o640,
        "permissions": "-rw-r-----",
        "owner": "user",
        "group": "user",
        "modifiedTime": "1970-01-02T00:00:00.500000000Z",
    }
    link = {"name": "link", "path": "/home/user/link", "symlinkTarget": "/home/user/f"}
    assert box.stat("link") == box.stat("f") | link
    assert box.stat("broken")["symlinkTarget"] == "no"
    assert {box.ask("Stat", path=path).json["code"] for path in ("no", "f/below")} == {"not_found"}


def test_a_listing_is_by_name_and_depth_first_and_enters_no_link(box):
    box.output(r"mkdir -p t/a/b/c; touch t/a.txt t/B t/$'\xff'; ln -s a t/link")
    assert box.names("t") == ["t/B", "t/a", "t/a.txt", "t/link", "t/\ufffd"]
    assert box.names("t", depth=2) == ["t/B", "t/a", "t/a/b", "t/a.txt", "t/link", "t/\ufffd"]
    assert box.names("t/link", depth=9) == ["t/link/b", "t/link/b/c"]
    assert "/home" in box.names("/")
    assert_refused(box.ask("ListDir", path="t/B"), 400, "not a directory")


def test_a_listing_has_a_limit(box):
    box.output("d=t$(printf '/%0250d' {1..15}); mkdir -p $d; cd $d; touch {1..5000}")
    assert_refused(box.ask("ListDir", path="t", depth=99), 400, "16 MiB")


def test_directories_are_made_moved_and_removed(any_box):
    box = any_box
    assert box.do("MakeDir", path="a/b")["entry"]["permissions"] == "drwxr-xr-x"
    assert box.ask("MakeDir", path="a/b").json["code"] == "already_exists"
    box.write("kept/f")
    box.output("touch a/b/f; ln -s ~/kept a/link")
    assert box.ask("MakeDir", path="kept/f").json["code"] == "invalid_argument"
    assert box.ask("Move", source="no", destination="unmade/x").status == 404
    assert box.do("Move", source="a", destination="c/d")["entry"]["path"] == "/home/user/c/d"
    assert box.read("c/d/b/f") == b""
    assert box.do("Remove", path="c") == box.do("Remove", path="c/d") == {}
    assert_refused(box.ask("Remove", path=""), 400, "path is empty")
    assert_refused(box.ask("Remove", path="/"), 400, "root directory")
    assert box.output("find * | sort") == "kept\nkept/f\n"


def test_a_file_moves_to_another_mount_as_it_is(any_box):
    any_box.write("d/tool", b"#!/bin/sh\necho ran", BYTES | {"X-Metadata-a": "1"})
    any_box.output("chmod 755 d/tool")
    before = any_box.stat("d/tool")
    after = any_box.do("Move", source="d/tool", destination="/usr/local/bin/tool")["entry"]
    assert after == before | {"path": "/usr/local/bin/tool"}
    assert any_box.output("tool; ls d") == "ran\n"
    assert_refused(any_box.ask("Move", source="d", destination="/dev/shm/d"), 400, "run mv")


# Watchers


def test_a_watcher_sees_each_kind_of_change_and_no_temporary_name(any_box):
    box = any_box
    box.do("MakeDir", path="w/below")
    watcher = box.watcher("w")
    box.write("w/f")
    assert box.changes(watcher) == [("CREATE", "f"), ("CHMOD", "f"), ("WRITE", "f")]
    box.write("w/f")
    assert set(box.changes(watcher)) == {("WRITE", "f")}
    box.output("touch w/below/unseen; mv w/f w/g; rm w/g")
    assert box.changes(watcher) == [("RENAME", "f"), ("CREATE", "g"), ("REMOVE", "g")]
    box.do("RemoveWatcher", watcherId=watcher)
    for method in ("GetWatcherEvents", "RemoveWatcher"):
        assert box.ask(method, watcherId=watcher).json["code"] == "not_found"


def test_a_recursive_watcher_follows_directories_as_they_come_move_and_go(box):
    box.do("MakeDir", path="w")
    watcher = box.watcher("w", recursive=True)
    box.output("mkdir -p w/a/b/c; echo >w/a/b/c/f")
    assert {("CREATE", "a/b/c"), ("WRITE", "a/b/c/f")} <= set(box.changes(watcher))
    box.output("mv w/a w/z")
    assert box.changes(watcher) == [("RENAME", "a"), ("CREATE", "z")]
    box.output("rm w/z/b/c/f; mv w/z out; touch out/b/unseen")
    assert box.changes(watcher) == [("REMOVE", "z/b/c/f"), ("RENAME", "z")]


def test_a_stream_of_changes_has_entries_keepalives_and_a_deadline(box):
    with box.watch({"Keepalive-Ping-Interval": "1"}, path="", includeEntry=True) as messages:
        assert next(messages) == {"start": {}}
        box.write("f")
        changes = (message["filesystem"] for message in messages if "filesystem" in message)
        written = next(change for change in changes if change["type"] == "EVENT_TYPE_WRITE")
        assert written["entry"] == box.stat("f")
        assert next(messages) == {"keepalive": {}}
    for path, code in [("", "deadline_exceeded"), ("no", "not_found"), ("f", "invalid_argument")]:
        with box.watch({} if path else {"Connect-Timeout-Ms": "50"}, path=path) as messages:
            assert list(messages)[-1]["end"]["error"]["code"] == code


def test_a_watcher_that_overflows_hands_over_what_it_has_and_then_fails(box):
    box.output("mkdir -p w$(printf '/%0250d' {1..15})")
    watcher = box.watcher("w", recursive=True)
    box.output("cd w$(printf '/%0250d' {1..15}); touch {1..1200}")
    assert 500 < len(box.changes(watcher)) < 2400
    assert_refused(box.ask("GetWatcherEvents", watcherId=watcher), 400, "missed events")


def test_watchers_are_limited_and_a_stream_that_ends_frees_its_place(box):
    with box.watch(path="") as messages:
        next(messages)
        assert len({box.watcher() for _ in range(31)}) == 31
        assert_refused(box.ask("CreateWatcher", path=""), 400, "at most 32 watchers")
    wait_for(lambda: box.ask("CreateWatcher", path="").status == 200, "a free place")


def test_a_watcher_outlasts_a_pause_and_metadata_outlast_the_worker(box):
    box.write("w/f", headers=BYTES | {"X-Metadata-a": "1"})
    watcher = box.watcher("w")
    box.do("MakeDir", path="w/before")
    assert box.control("POST", "pause", {}).status == 204
    assert box.get("w/f").status == 502
    assert box.control("POST", "connect", {"timeout": 60}).status == 201
    box.do("MakeDir", path="w/after")
    assert box.changes(watcher) == [("CREATE", "before"), ("CREATE", "after")]

    assert box.control("POST", "pause", {"memory": False}).status == 204
    assert box.control("POST", "connect", {"timeout": 60}).status == 201
    assert box.stat("w/f")["metadata"] == {"a": "1"}
    assert box.ask("GetWatcherEvents", watcherId=watcher).status == 404
