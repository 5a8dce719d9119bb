"""Past the limits on requests, keys, calls and sessions."""

import os
import select
import socket
from contextlib import ExitStack, closing, contextmanager

import pytest

import streams
from conversations import Session, answer, sql, told
from harness import PATIENCE, Response, require, wait_for
from running import QUICK, quick_service, refusal, value_of
from terminals import Terminal

KIB, MIB = 1 << 10, 1 << 20
BODY_LIMIT = 5 * MIB


@pytest.fixture(scope="module")
def shared(user):
    limits = {"SANDBOX_REQUEST_MAX_BYTES": BODY_LIMIT, "SANDBOX_MAX_TURNS_PER_MEMBER": 2}
    # A folder of blobs is swept only once it has been adopted.
    with quick_service(user, SANDBOX_WORKSPACE_ADOPT="true", **limits) as running:
        yield running


@pytest.fixture
def service(shared):
    yield shared
    assert shared.output("echo alive", "bash") == "alive\n"


@contextmanager
def taking_no_worker(service):
    before = service.pool()["wait_seconds"]["count"]
    yield
    assert service.pool()["wait_seconds"]["count"] == before


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    "fields, status, words",
    [
        ({"code": "#" * (4 * MIB + 1)}, 413, "4 MiB"),
        ({"env": {"A": "a" * 120 * KIB}}, 413, "120 KiB"),
        ({"args": ["a" * 120 * KIB]}, 413, "120 KiB"),
        ({"put": [{"path": "a", "text": ""}] * 10_001}, 413, "10000 files"),
        ({"get": ["a"] * 101}, 413, "100 patterns"),
        ({"get": ["a/" * 2048]}, 400, "4095 bytes"),
        ({"session": "s" * 129}, 400, "128 bytes"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_field_past_its_limit_takes_no_worker(service, fields, status, words):
    with taking_no_worker(service):
        response = service.request("POST", "/v1/run", {"code": "1", **fields})
    assert response.status == status and words in response.json["error"]["message"]


@pytest.mark.parametrize(
    "path, headers, words",
    [
        ("/v1/sessions", {"Berth-Member": "m" * 129}, "128 bytes"),
        ("/v1/sessions?limit=1001", {}, "1000"),
        ("/v1/admin/sessions?limit=1001", {}, "1000"),
        ("/v1/sessions/s/digest?step=" + "s" * 65, {}, "64 bytes"),
        (
            "/v1/sessions/s/terminal?term=" + "t" * 65,
            {"Connection": "Upgrade", "Upgrade": "berth-terminal"},
            "64 bytes",
        ),
    ],
    ids=["member", "page", "admin's page", "step", "term"],
)
def test_a_header_or_query_past_its_limit_takes_no_worker(service, path, headers, words):
    with taking_no_worker(service):
        response = service.request("GET", path, headers=headers)
    assert words in refusal(response, 400, "invalid_request")


def test_headers_that_are_too_long_are_refused_before_they_end(service):
    assert service.request("GET", "/healthz", headers={"X-Long": "x" * 60 * KIB}).status == 200
    with socket.create_connection(("127.0.0.1", service.port), PATIENCE) as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ".ljust(64 * KIB, b"x"))
        assert client.recv(12) == b"HTTP/1.1 431"


def test_json_that_is_nested_too_deeply_is_refused(service):
    with taking_no_worker(service):
        response = service.request("POST", "/v1/run", f'{{"args": {nested(2048)}}}')
        assert "depth" in refusal(response, 400, "invalid_request")
        ping = f'{{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {{"a": {nested(511)}}}}}'
        response = service.request("POST", "/mcp", ping, {"Content-Type": "application/json"})
        assert "512 deep" in response.json["error"]["message"]


def test_json_with_too_many_values_is_refused(service):
    def ping(values):
        """The params, two members, and a string whose marks count for nothing."""
        params = {"text": '\\"[{,' * 1000, "a": [[]] * (values - 3)}
        body = {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": params}
        return service.request("POST", "/mcp", body, {"Content-Type": "application/json"}).json

    assert ping(250_000)["result"] == {}
    assert "250000 values" in ping(250_001)["error"]["message"]
    with taking_no_worker(service):
        response = service.request("POST", "/v1/run", {"code": "1", "put": [{}] * 250_000})
    assert "250000 values" in refusal(response, 413, "too_large")


def test_the_bodies_in_memory_at_one_time_are_bounded(service):
    def probe():
        return service.request("POST", "/v1/reap", b'{"dry_run": true}'.ljust(MIB))

    with ExitStack() as stack:
        for _ in range(8):
            unfinished = service.send(
                "POST", "/v1/run", b" " * (BODY_LIMIT - 1), {"Content-Length": BODY_LIMIT}
            )
            stack.enter_context(closing(unfinished))
            # A probe that is in memory at the wrong moment would have one of the eight refused.
            wait_for(lambda one=unfinished: is_read(one.sock))
        wait_for(lambda: probe().status == 429)
        assert "8 times SANDBOX_REQUEST_MAX_BYTES" in refusal(probe(), 429, "busy")
        assert service.output("echo served #" + "x" * 60_000, "bash") == "served\n"
    wait_for(lambda: probe().status == 200)


def is_read(client):
    """Whether neither end of the connection holds bytes that are still to be read."""
    ends = {f"0100007F:{end[1]:04X}" for end in (client.getsockname(), client.getpeername())}
    with open("/proc/net/tcp") as table:
        rows = [row for row in map(str.split, table) if set(row[1:3]) == ends]
    return all(row[4] == "00000000:00000000" for row in rows)


def test_one_connection_too_many_is_closed_unread(user):
    def is_served():
        try:
            return service.request("GET", "/healthz").status == 200
        except ConnectionError:
            return False

    with quick_service(user, SANDBOX_MAX_CONNECTIONS=4) as service:
        with ExitStack() as stack:
            for _ in range(4):
                held = streams.native(Session(service), "POST /v1/run", streams.promise(9))
                assert stack.enter_context(held).recv(99).startswith(b"HTTP/1.1 100")
            with socket.create_connection(("127.0.0.1", service.port), PATIENCE) as client:
                assert client.recv(1) == b""
        wait_for(is_served)


@pytest.mark.parametrize("tools", [["a"] * 101, ["a" * 201]], ids=["many", "long"])
def test_a_keys_patterns_are_bounded(service, tools):
    response = service.request("POST", "/v1/keys", {"name": "wide", "tools": tools})
    assert "100 patterns of up to 200 bytes" in refusal(response, 400, "invalid_request")


def test_a_key_past_the_thousandth_is_refused_until_one_is_revoked(service):
    def create(name):
        return service.request("POST", "/v1/keys", {"name": name})

    assert create("first").status == 201
    (first,) = sql(service, "SELECT * FROM keys")
    copied = ", ".join(f"{c} || n" if c in ("name", "digest") else c for c in first)
    numbers = "WITH RECURSIVE all_(n) AS (SELECT 1 UNION SELECT n + 1 FROM all_ WHERE n < 999)"
    sql(service, f"{numbers} INSERT INTO keys SELECT {copied} FROM keys, all_")
    assert "1000 keys" in refusal(create("last"), 413, "too_large")
    service.request("DELETE", "/v1/keys/first")
    assert create("last").status == 201


@pytest.mark.parametrize(
    "setting, value, words",
    [
        ("SANDBOX_API_KEY", "k" * 257, "1 to 256"),
        ("SANDBOX_ALLOW", ",".join(f"h{n}.test" for n in range(1001)), "at most 1000 hosts"),
        ("#", "x" * MIB, "1048576 bytes"),
    ],
    ids=["key", "allow", "file"],
)
def test_a_setting_past_its_limit_stops_the_start(user, setting, value, words):
    file = user.folder() / "env"
    file.write_text(f"{setting}={value}\n")
    env = {"SANDBOX_STATE_DIR": user.folder(), **QUICK}
    ended = user.berth("serve", "--listen=127.0.0.1:0", f"--env-file={file}", env=env)
    assert ended.returncode != 0 and words in ended.stderr


def test_a_text_in_the_log_is_cut(service):
    service.request("DELETE", "/v1/keys/" + "q" * 300)
    wait_for(lambda: "q" * 200 in service.log)
    assert "q" * 257 not in service.log


def test_get_brings_out_the_first_ten_thousand_files(service):
    reply = service.run("touch {0..10000}", "bash", get=["*"])
    assert len(reply["downloads"]) == 10_000
    assert "more than 10000 files" in reply["download_errors"][0]


def test_a_path_too_long_for_the_list_of_files_is_left_out_with_a_notice(service):
    reply = service.run("d=$(printf '%0250d/' 1 2); mkdir -p $d; touch ${d}1234567890{,1}", "bash")
    assert [len(path) for path in reply["files"]] == [512] and told(reply, "incomplete")


def test_results_are_bounded_in_number_and_each_text_in_length(service):
    code = """
display({'text/plain': 'x' * 2_000_000}, raw=True)
for n in range(1000): display({'text/plain': ''}, raw=True)
raise ValueError('x' * 100_000)"""
    reply = service.run(code)
    assert len(reply["results"]) == 1000 and told(reply, "1000")
    assert abs(len(reply["results"][0]["text"]) - MIB) < 100
    assert abs(len(reply["error"]["value"]) - 32 * KIB) < 100
    long = "({[Symbol.for('nodejs.util.inspect.custom')]: () => 'x'.repeat(2e6)})"
    assert abs(len(value_of(service.run(long, "javascript"))) - MIB) < 100


def test_a_process_has_so_many_descriptors_and_a_sandbox_so_many_terminals(service):
    code = """
import os
def fill(path):
    opened = []
    try:
        while True: opened.append(os.open(path, os.O_RDWR))
    except OSError as error:
        for one in opened: os.close(one)
        print(len(opened), opened[-1], error.strerror, sep=',')
fill('/dev/ptmx'); fill('/dev/null')"""
    output = service.output(f'python3 -ISc "{code}"', "bash")
    terminals, files = (line.split(",") for line in output.splitlines())
    assert (terminals[0], terminals[2]) == ("64", "No space left on device")
    assert files[1:] == ["8191", "Too many open files"]


def test_too_many_files_are_neither_all_listed_nor_committed(service):
    session = Session(service)
    make = "import os\nfor n in range(200_001): os.link('d/a', f'd/{n}')"
    reply = session.run(f'mkdir d; touch d/a; python3 -ISc "{make}"')
    assert told(reply, "100000") and "more than 200000 files" in reply["commit_error"]
    assert session.run("rm -r d")["committed"]


def test_a_file_with_too_many_attributes_is_not_committed(service):
    session = Session(service)
    make = "import os\nfor n in range(5): os.setxattr('a', f'user.{n}', bytes(60_000))"
    reply = session.run(f'touch a; python3 -ISc "{make}"')
    require("not supported" not in reply["stderr"], "needs Linux 6.6")
    assert "256 KiB of extended attributes" in reply["commit_error"]
    assert session.run("rm a")["committed"]


def test_a_full_line_for_a_session_refuses_while_the_others_wait(service):
    session = Session(service)
    with ExitStack() as stack:
        stack.enter_context(session.busy())
        calls = [stack.enter_context(closing(session.start("true"))) for _ in range(257)]
        (answered,) = select.select([call.sock for call in calls], [], [], PATIENCE)[0]
        status, body = answer(next(call for call in calls if call.sock is answered))
        assert status == 429 and "256 calls" in body["error"]["message"]
    assert session.output("echo next") == "next\n"


def test_a_members_open_turns_are_bounded(service):
    first, second, third = (Session(service, member="many") for _ in range(3))
    with taking_no_worker(service):
        turn = first.begin()["turn"]
        second.begin()
        response = third.request("POST", "/turns", {"open": True})
    assert "SANDBOX_MAX_TURNS_PER_MEMBER" in refusal(response, 429, "busy")
    assert third.record is None
    Session(service, member="other").begin()
    first.end(turn)
    third.begin()


def test_a_file_that_is_declared_too_large_is_refused_before_it_is_sent(service):
    for size, setting in [(3 << 30, "WORKER_DISK_BYTES"), (3 << 29, "WORKSPACE_MAX_BYTES")]:
        headers = {"Content-Length": size}
        with (
            taking_no_worker(service),
            closing(service.send("PUT", "/v1/sessions/s/files/f", None, headers)) as connection,
        ):
            response = connection.getresponse()
            refused = Response(response.status, response.headers, response.read())
        assert setting in refusal(refused, 413, "too_large")


def test_a_sweep_deletes_only_so_many_stray_blobs(service):
    folder = service.state / "data/blobs/ab"
    folder.mkdir(exist_ok=True)
    os.chown(folder, service.account.uid, -1)
    old = service.account.folder() / "old"
    old.write_text("x")
    os.utime(old, (1, 1))
    for n in range(10_001):
        os.link(old, folder / f"ab{n:030x}")
    assert "Removed 10000 blob(s)" in service.berth("reap").stdout
    assert "Removed 1 blob(s)" in service.berth("reap").stdout


def test_a_call_waits_for_a_connection_to_postgresql(user, postgres):
    settings = {"SANDBOX_DATABASE_URL": postgres.url, "SANDBOX_DATABASE_CONNECTIONS": 1}
    with quick_service(user, **settings) as service, ExitStack() as stack:
        calls = [
            stack.enter_context(closing(service.send("GET", "/v1/sessions"))) for _ in range(40)
        ]
        assert [answer(call)[0] for call in calls] == [200] * 40
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert postgres.query(f"SELECT count(*) FROM {others}") == [("1",)]


def test_input_that_a_terminal_never_reads_is_dropped(service):
    def has_read_to_the_end():
        terminal.send(b"\nend\n")
        return session.file("GET", "done", turn=turn).status == 200

    session = Session(service)
    turn = session.begin()["turn"]
    with closing(Terminal(session, f"turn={turn}")) as terminal:
        terminal.send(b"stty raw -echo; echo g''o; until [ -e go ]; do sleep 0.1; done; ")
        terminal.send(b"sed /end/q | wc -c >count; touch done; sleep 600\n")
        terminal.expect(b"go\n")
        for _ in range(600):  # More than the buffers on the way hold, so some must be dropped.
            terminal.send(b"x" * 50_000)
        session.output("touch go", turn=turn)
        wait_for(has_read_to_the_end)
    assert MIB <= int(session.read("count", turn=turn)) < 600 * 50_000
    session.end(turn)
