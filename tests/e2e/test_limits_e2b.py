"""Past the limits of E2B's protocol, and of the egress proxy."""

import struct
from contextlib import ExitStack, closing

import pytest

from harness import require, wait_for
from rentals import INTERPRETER, Rental, control, read_frames, refusal
from running import quick_service

KIB, MIB = 1 << 10, 1 << 20
STREAM = {"Content-Type": "application/connect+json"}


@pytest.fixture(scope="module")
def service(user):
    """Its list turns the proxy on. No test asks for that name, so nothing is looked up."""
    settings = {"SANDBOX_ALLOW": "unused.test", "SANDBOX_CELL_RESULT_BYTES": "8M"}
    with quick_service(user, **settings) as running:
        yield running


@pytest.fixture
def box(service):
    with Rental(service) as rental:
        yield rental
        wait_for(lambda: rental.call("process.Process/List", {}).status == 200)
        assert rental.output("echo alive") == "alive\n"


def filesystem(box, method, **message):
    return box.call(f"filesystem.Filesystem/{method}", message)


def message_of(response, status):
    assert response.status == status, response.body
    return response.json["message"]


def start(box, stack, command, **process):
    """The pid of a command, to which the stack keeps listening."""
    request = {"process": {"cmd": "/bin/sh", "args": ["-c", command], **process}}
    messages = stack.enter_context(box.stream("process.Process/Start", request))
    return next(messages)["event"]["start"]["pid"]


@pytest.mark.parametrize(
    "action, body, headers, words",
    [
        ("/fork", {"count": 101}, {}, "1 to 100"),
        ("/snapshots", {"name": "n" * 129}, {}, "at most 128"),
        (None, {}, {"Idempotency-Key": "k" * 256}, "255 bytes"),
        (None, {"network": {"denyOut": ["a" * 60 + ".test"] * 1000}}, {}, "65536 bytes"),
        (None, {"network": {"denyOut": [f"h{n}.test" for n in range(1001)]}}, {}, "1000 hosts"),
        (None, {"network": {"maskRequestHost": "h" * 256}}, {}, "maskRequestHost"),
    ],
    ids=["forks", "snapshot", "key", "list's size", "list's length", "host"],
)
def test_an_order_past_a_limit_takes_no_worker(service, box, action, body, headers, words):
    before = service.pool()["wait_seconds"]["count"]
    path = f"/sandboxes/{box.id}{action}" if action else "/sandboxes"
    assert words in refusal(control(service, "POST", path, body, headers=headers), 400)
    assert service.pool()["wait_seconds"]["count"] == before


def test_a_frame_that_is_declared_too_large_is_refused_for_its_length_alone(box):
    head = struct.pack(">BI", 0, 8 * MIB + 1)
    with closing(box.send("POST", "/process.Process/Start", head, STREAM)) as connection:
        (last,) = read_frames(connection.getresponse())
    assert "8388608 bytes" in last["end"]["error"]["message"]


def test_every_way_into_a_sandbox_bounds_the_values_of_json(box):
    dense = {"a": [0] * 250_000}
    assert b"250000 values" in box.call("process.Process/List", dense).body
    assert b"250000 values" in box.request("POST", "/execute", dense, port=INTERPRETER).body
    with box.stream("process.Process/Start", dense) as messages:
        assert "250000 values" in next(messages)["end"]["error"]["message"]


def test_a_cell_that_is_declared_too_large_is_refused_before_it_is_sent(box):
    headers = {"Content-Length": 32 * MIB + 1}
    with closing(box.send("POST", "/execute", None, headers, INTERPRETER)) as connection:
        response = connection.getresponse()
        assert response.status == 413 and b"32 MiB" in response.read()


def test_calls_open_on_one_sandbox_are_bounded(box):
    box.output("truncate -s 1G large")
    with ExitStack() as stack:
        selector = {"process": {"pid": start(box, stack, "exec sleep 600")}}
        for _ in range(191):
            next(stack.enter_context(box.stream("process.Process/Connect", selector)))
        for _ in range(32):
            next(stack.enter_context(box.stream("filesystem.Filesystem/WatchDir", {"path": ""})))
        for _ in range(33):
            download = stack.enter_context(closing(box.send("GET", "/files?path=large")))
            response = stack.enter_context(download.getresponse())
            if response.status != 200:
                break  # perhaps before the last, since the proxy has streams too
        assert response.status == 429 and b"256 calls" in response.read()


def test_commands_too_large_to_list_say_so(box):
    with ExitStack() as stack:
        envs = {f"V{n}": "x" * 100_000 for n in range(10)}
        pids = [start(box, stack, "exec sleep 600", envs=envs) for _ in range(9)]
    assert "8 MiB" in message_of(box.call("process.Process/List", {}), 429)
    box.output(f"kill {pids[0]}")


def test_a_form_is_bounded(box):
    def upload(*names, boundary="edge"):
        head = '--{}\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n\r\n'
        body = "".join(head.format(boundary, name) for name in names) + f"--{boundary}--\r\n"
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        return message_of(box.request("POST", "/files", body, headers), 400)

    assert "200 bytes" in upload("a", boundary="b" * 201)
    assert "16384 bytes" in upload("a" * 16 * KIB)
    assert "10000 files" in upload(*range(10_001))


def test_a_generated_file_is_bounded(box):
    many = "import mmap, time; m = [mmap.mmap(-1, 1) for _ in range(15000)]; open('up', 'w')"
    with ExitStack() as stack:
        pid = start(box, stack, f'exec python3 -ISc "{many}; time.sleep(600)"')
    box.output("until [ -e up ]; do sleep 0.02; done")
    response = box.request("GET", f"/files?path=/proc/{pid}/smaps")
    assert "8388608 bytes" in message_of(response, 400)


def test_a_tree_is_followed_only_so_deep(box):
    box.output("mkdir -p $(printf 'd/%.0s' {1..131})")
    assert len(filesystem(box, "ListDir", path="d", depth=999).json["entries"]) == 128
    watcher = filesystem(box, "CreateWatcher", path="d", recursive=True).json
    box.output("touch $(printf 'd/%.0s' {1..131})below $(printf 'd/%.0s' {1..128})within")
    events = filesystem(box, "GetWatcherEvents", **watcher).json["events"]
    assert {event["name"].rpartition("/")[2] for event in events} == {"within"}
    assert "128 directories" in message_of(filesystem(box, "Remove", path="d"), 400)


@pytest.mark.parametrize(
    "make",
    ["mkdir {1..20000}", "d=$(printf '%0250d/' {1..15}); mkdir -p $d; cd $d; mkdir {1..1200}"],
    ids=["many", "long"],
)
def test_a_watcher_covers_only_so_many_directories(box, make):
    box.output(f"mkdir w; cd w; {make}")
    message = message_of(filesystem(box, "CreateWatcher", path="w", recursive=True), 400)
    require("max_user_watches" not in message, "needs a larger fs.inotify.max_user_watches")
    assert "20000 directories, with 4 MiB" in message


def test_a_value_past_a_limit_comes_without_its_structure(box):
    def has_json(code):
        (result,) = (line for line in box.execute(code) if line["type"] == "result")
        assert result["text"]
        return "json" in result

    box.execute("""
class Brief(list):
    def _repr_pretty_(self, printer, cycle): printer.text('brief')
def nested(depth): return Brief([nested(depth - 1)] if depth else [])""")
    assert has_json("Brief([0] * 199_000)") and not has_json("Brief([0] * 200_001)")
    assert has_json("nested(99)") and not has_json("nested(101)")
    assert has_json("Brief(['x' * 2_000_000])") and not has_json("Brief(['x' * 2_100_000])")


def test_the_proxy_refuses_a_head_with_too_many_fields(box):
    fields = "".join(f" -H X-{n}:1" for n in range(129))
    assert "128" in box.output(f"curl -s {fields} http://unlisted.test/")


def test_the_refusals_of_all_sandboxes_are_logged_at_a_bounded_rate(service):
    """Two of the log's minutes may meet in the test, so it goes past twice the limit."""
    for _ in range(25):
        assert "Berth refused" in service.output("curl -s 'http://n[0-9].unlisted.test/'", "bash")
    logged = [line for line in service.log.splitlines() if ".unlisted.test" in line]
    assert 100 < len(logged) <= 240
