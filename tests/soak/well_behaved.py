"""Members who use each face as it is meant. Every reply is checked, and nothing is tried twice."""

import http.client
import json
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import streams
from crowd import Part
from harness import KEY, PATIENCE
from mcp_server import text
from ports import PORT, read_all, read_until, start_server
from rentals import Rental
from running import downloads, pictures, upload, value_of
from toolbox import Tools

SQUARES = {
    "python": "print({0} ** 2)",
    "javascript": "console.log({0} ** 2)",
    "typescript": "const n: number = {0}; console.log(n ** 2)",
    "bash": "echo $(({0} ** 2))",
}


def session_of(visit):
    return Tools(visit, member=visit.member)


def square(visit, language):
    number = visit.random.randrange(10**6)
    assert visit.output(SQUARES[language].format(number), language) == f"{number**2}\n"


def python(visit):
    square(visit, "python")
    count = visit.random.randrange(1, 100)
    frame = f"import pandas as pd; pd.DataFrame({{'k': 1, 'v': range({count})}})"
    assert value_of(visit.run(f"{frame}.groupby('k').v.sum()[1].item()")) == str(sum(range(count)))
    assert visit.run("1 / 0")["error"]["name"] == "ZeroDivisionError"


def plot(visit):
    assert len(pictures(visit.run("import matplotlib.pyplot as p; p.plot([1, 2]); p.show()"))) == 1


def node(visit):
    square(visit, "javascript")
    square(visit, "typescript")


def bash(visit):
    square(visit, "bash")
    data = visit.random.randbytes(2000)
    reply = visit.run("cp in out", "bash", put=[upload("in", data)], get=["out"])
    assert downloads(reply) == {"out": data}
    with visit.events("seq 5000", "bash") as stream:
        events = list(stream)
    printed = "".join(event["text"] for event in events if event["type"] == "stdout")
    assert printed.split() == [str(n + 1) for n in range(5000)] and events[-1]["status"] == "ok"


def burst(visit):
    """More at once than a member's cap, so that some must queue."""
    with ThreadPoolExecutor(5) as threads:
        printed = threads.map(lambda n: visit.output(f"sleep 0.1; echo {n}", "bash"), range(5))
        assert list(map(int, printed)) == list(range(5))


def turns(visit):
    session, number = session_of(visit), visit.random.randrange(10**6)
    assert session.run(f"n = {number}", "python")["committed"]
    turn = session.begin()["turn"]
    for step in range(1, 11):
        assert session.value("n += 1; n", turn=turn) == str(number + step)
    assert session.end(turn)["committed"]
    session.store()
    assert session.value("n") == str(number + 10)
    session.ok("DELETE")


def files_and_forks(visit):
    session, copy = session_of(visit), session_of(visit)
    data = visit.random.randbytes(visit.random.choice([100, 50_000, 1_500_000]))
    assert session.file("PUT", "in/data", data).json["committed"]
    session.ok("POST", "/fork", {"name": copy.name})
    assert int(copy.output("wc -c <in/data; rm in/data")) == len(data)
    assert session.read("in/data") == data and copy.file("GET", "in/data").status == 404
    listed = visit.request("GET", "/v1/sessions").json["sessions"]
    assert {one["name"] for one in listed} == {session.name, copy.name}
    session.ok("DELETE")
    copy.ok("DELETE")


def terminal(visit):
    session, keys = session_of(visit), b"echo $((6 * 7)) >answer; exit\n"
    visit.count()
    with streams.terminal(session) as client:
        assert b" 101 " in read_until(client, b"\r\n\r\n")
        client.sendall(struct.pack("<BH", 0, len(keys)) + keys)
        read_all(client)
    assert session.read("answer") == b"42\n"
    session.ok("DELETE")


def tools(visit):
    session, word = session_of(visit), visit.random.randbytes(8).hex()
    session.text("write_file", {"path": "note.txt", "content": "one\ntwo\n"})
    session.text("edit_workspace", {"path": "note.txt", "old": "two", "new": word})
    assert f"2:{word}" in session.text("read_workspace", {"path": "note.txt"})
    assert "note.txt" in session.text("list_files", {})
    assert json.loads(session.text("up__echo", {"word": word})) == {"word": word}
    session.ok("DELETE")


def receipts(visit):
    session, count = session_of(visit), visit.random.randrange(101, 200)
    turn = session.begin()["turn"]
    result = text([{"id": n} for n in range(count)])
    receipt = json.loads(session.text("up__give", {"result": result}, turn=turn))
    code = f"import json\n{receipt['next_step']}\nsum(row['id'] for row in rows)"
    assert str(sum(range(count))) in session.text("run_code", {"code": code}, turn=turn)
    assert session.end(turn)["committed"] and f"{count} rows" in session.digest()
    session.ok("DELETE")


def mcp(visit):
    session, word = session_of(visit), visit.random.randbytes(8).hex()

    def ask(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        response = visit.request("POST", f"/mcp/{session.name}", message)
        assert response.status == 200 and "result" in response.json, response.body
        return response.json["result"]

    client = {"name": "soak", "version": "1"}
    hello = ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
    assert hello["protocolVersion"] == "2025-11-25"
    assert {"run_code", "up__echo"} <= {tool["name"] for tool in ask("tools/list")["tools"]}
    arguments = {"language": "bash", "code": f"echo {word} | tee word.txt"}
    assert word in ask("tools/call", name="run_code", arguments=arguments)["content"][0]["text"]
    (content,) = ask("resources/read", uri="file:///home/user/word.txt")["contents"]
    assert content["text"] == f"{word}\n"
    session.ok("DELETE")


def e2b(visit):
    data, number = visit.random.randbytes(100_000), visit.random.randrange(10**6)
    with Rental(visit) as rental:
        assert rental.request("POST", "/files?path=in", data, streams.BYTES).status == 200
        assert rental.output("cp in out; wc -c <out") == f"{len(data)}\n"
        rental.execute(f"n = {number}")
        assert rental.control("POST", "pause", {}).status == 204
        resumed = rental.control("POST", "connect", {"timeout": 300})
        assert resumed.status == 201, resumed.body
        with Rental(visit, rental.control("POST", "fork", {}).json[0]["sandbox"]) as copy:
            assert str(number + 1) in [line.get("text") for line in copy.execute("n + 1")]
            assert copy.request("GET", "/files?path=out").body == data
        assert copy.state() == 404


def e2b_ports(visit):
    with Rental(visit) as rental:
        start_server(rental)
        for n in range(10):
            assert rental.request("GET", f"/{n}", port=PORT).json["line"] == f"GET /{n} HTTP/1.1"


def metrics(visit):
    """Several requests on one connection."""
    expected = {
        "/metrics": b"berth_pool_leases_total",
        "/v1/pool": b'"allocated"',
        "/v1/admin/overview": b'"history"',
        "/readyz": b'"status"',
    }
    with closing(http.client.HTTPConnection("127.0.0.1", visit.port, PATIENCE)) as connection:
        for path, words in expected.items():
            visit.count()
            connection.request("GET", path, headers={"Authorization": f"Bearer {KEY}"})
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200 and words in body, body


PARTS = [
    Part([bash], 0.2),
    Part([python, python, burst, python, python, node, python, burst, plot], 0.5),
    Part([turns, files_and_forks, terminal, files_and_forks], 0.5),
    Part([tools, receipts, mcp], 0.4),
    Part([e2b, e2b, e2b_ports], 1),
    Part([metrics], 0.5),
]
