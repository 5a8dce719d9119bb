"""What becomes of an upstream tool's result: inline, or a file and a receipt."""

import base64
import csv
import io
import json
import random
import re
import uuid

import pytest

from harness import Service
from mcp_server import stdio_server, text, write_config
from toolbox import Tools

MIB = 1 << 20
ROWS = [{"id": i, "epss": None if i % 2 else 0.0068, "level": "high"} for i in range(150)]


def start(account, state=None, **settings):
    config = write_config(account, up=stdio_server(account))
    fast = {"SANDBOX_ZYGOTE": "false", "SANDBOX_PYTHON_PRELOAD": ""}
    return Service(account, state=state, SANDBOX_MCP_CONFIG=config, **fast, **settings)


class Agent(Tools):
    turn = None

    def open_turn(self):
        self.turn = self.begin()["turn"]
        return self

    def arguments(self, result):
        path = self.service.account.folder() / uuid.uuid4().hex
        path.write_bytes(result if isinstance(result, bytes) else json.dumps(result).encode())
        return {"path": str(path)}

    def give(self, result):
        query = {"turn": self.turn} if self.turn else {}
        return self.call("up__give", self.arguments(result), **query)

    def receipt(self, result):
        reply = self.give(result)
        assert reply["text"].startswith('{"status":"too_large_to_return"'), reply["text"][-400:]
        receipt = json.loads(reply["text"])
        assert "structured" not in reply
        assert len(reply["text"].encode()) <= (2400 if "head" in receipt else 1400)
        return receipt

    def loaded(self, receipt, expression="rows"):
        """Follows next_step in the sandbox."""
        step = f"import json\n{receipt['next_step']}\nprint(json.dumps({expression}))"
        return json.loads(self.output(step, "python", **({"turn": self.turn} if self.turn else {})))


@pytest.fixture(scope="module")
def berth(root):
    with start(root, SANDBOX_INLINE_RESULT_BUDGET_TOKENS=20_000) as service:
        yield service


@pytest.fixture(scope="module")
def agent(berth):
    return Agent(berth)


def blocks(*values):
    return {"content": [text(value)["content"][0] for value in values]}


def resource(**fields):
    return {"type": "resource", "resource": fields}


def image(size):
    data = b"\x89PNG\0" + random.Random(size).randbytes(size)
    return data, {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def test_rows_fetched_in_one_turn_are_computed_on_in_the_next_after_a_restart(account):
    rows = [{"id": i, "price": i / 4} for i in range(5000)]
    with start(account) as service:
        first = Agent(service).open_turn()
        assert first.receipt(text({"orders": rows}))["rows"] == 5000
        first.end(first.turn)
    with start(account, service.state) as service:
        second = Agent(service, first.name)
        digest = second.digest()
        assert "5000 rows at orders: id, price" in digest
        assert "up__give path=" in digest
        (path,) = re.findall(r"/home/user/results/up__give-\w+\.json", digest)
        code = f"import json; sum(row['price'] for row in json.load(open({path!r}))['orders'])"
        turn = second.open_turn().turn
        said = second.text("run_code", {"language": "python", "code": code}, turn=turn)
        assert str(sum(row["price"] for row in rows)) in said
        assert json.loads(second.text("up__count", {}, turn=turn)) == {}


def test_a_receipt_gives_the_shape_and_not_the_data(agent):
    data = {"next": "page2", "items": [*ROWS, {"id": 1.5, "level": "low", "tags": ["a"]}]}
    receipt = agent.receipt(text(data))
    assert receipt == {
        "status": "too_large_to_return",
        "saved_to": receipt["saved_to"],
        "bytes": len(json.dumps(data)),
        "rows": 151,
        "rows_at": "items",
        "beside_rows": {"next": "page2"},
        "columns": {
            "id": "int|float = 0",
            "epss": "float|null = 0.0068",
            "level": "str = high",
            "tags": 'list|null = ["a"]',
        },
        "next_step": f"import json; rows = json.load(open('{receipt['saved_to']}'))['items']",
    }
    assert agent.read(receipt["saved_to"]) == json.dumps(data).encode()


def test_size_alone_decides_and_nothing_is_cached(agent):
    assert agent.give(text(ROWS[:100]))["text"] == json.dumps(ROWS[:100])
    assert agent.give(text("x" * 50_000))["text"] == "x" * 50_000
    assert agent.receipt(text("x" * 50_001))["head"] == "x" * 2000
    arguments = {"result": text(ROWS[:101]), "save_to_path": "/home/user/mine"}
    before = json.loads(agent.text("up__count", {}))["give"]
    paths = {json.loads(agent.text("up__give", arguments))["saved_to"] for _ in range(2)}
    assert [path.startswith("/home/user/results/") for path in paths] == [True, True]
    assert json.loads(agent.text("up__count", {}))["give"] == before + 2


LINES = "".join(json.dumps(row) + "\r\n" for row in ROWS)
LAYOUTS = {
    "top": text(ROWS),
    "bom": text("\ufeff" + json.dumps(ROWS, indent=2)),
    "largest list one level down": text({"a": [1], "data": {"b": [2], "nodes": ROWS}}),
    "key that looks like code": text({"'] + 1/0 #\\\n\0$open": {'"/\U0001f600': ROWS}}),
    "long key": text({"a": 1, "k" * 5000: {"\ud800": ROWS}}),
    "structured": {"content": [], "structuredContent": {"found": ROWS}},
    "structured and a summary": {**text("Found 150."), "structuredContent": {"found": ROWS}},
    "twice": {
        **text(json.dumps({"é": 1, "r": ROWS}, indent=1, sort_keys=True, ensure_ascii=False)),
        "structuredContent": {"é": 1, "r": ROWS},
    },
    "wrapped text": {**text(LINES), "structuredContent": {"content": LINES}},
    "only wrapped text": {"content": [], "structuredContent": {"result": json.dumps(ROWS)}},
    "a block each": blocks(*ROWS),
    "a block each, and wrapped": {**blocks(*ROWS), "structuredContent": {"result": ROWS}},
    "resource": {"content": [*text("Done.")["content"], resource(uri="a:b", text=LINES + "\n")]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_are_found_stored_once_and_loaded_by_next_step(agent, layout):
    receipt = agent.receipt(LAYOUTS[layout])
    assert (receipt["rows"], set(receipt["columns"])) == (150, set(ROWS[0]))
    assert "also_saved" not in receipt
    assert agent.loaded(receipt) == ROWS


def test_tables_load_however_they_were_saved(agent):
    chance = random.Random(1)
    values = ["", "plain", "a,b", "a;b", 'say "hi"', "two\r\nlines", "Zoë", "\t", "1.5"]
    for _ in range(20):
        delimiter, end = chance.choice(",;\t"), chance.choice(["\n", "\r\n", "\r"])
        names = ["id", "Price (USD)", "note"]
        rows = [[str(i), *chance.choices(values, k=2)] for i in range(120)]
        quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        saved = (
            chance.choice(["", "\ufeff"])
            + chance.choice(["", f"sep={delimiter}{end}", f"Sales report{end}{end}"])
            + table([names, *rows], delimiter=delimiter, lineterminator=end, quoting=quoting)
            + chance.choice(["", end * 2, (delimiter * 4 + end) * 2, f"  {end}", "```"])
        )
        receipt = agent.receipt(text(saved))
        assert (receipt["rows"], list(receipt["columns"])) == (120, names)
        assert receipt["columns"]["id"] == "int = 0"
        assert receipt["saved_to"].endswith(".tsv" if delimiter == "\t" else ".csv")
        assert agent.loaded(receipt) == [dict(zip(names, row, strict=True)) for row in rows]


def test_repeated_names_and_huge_fields_load_too(agent):
    receipt = agent.receipt(text(table([["a", "b", "a"], [1, "x" * 200_000, 3]])))
    assert list(receipt["columns"]) == ["[0] a", "[1] b", "[2] a"]
    assert agent.loaded(receipt, "[[len(field) for field in row] for row in rows]") == [
        [1, 200_000, 1]
    ]


@pytest.mark.parametrize(
    "line",
    [
        "Well then, said number {}, and left\n",
        "2026-01-02 10:00:00,{} INFO started\n",
        "INFO\tworker\tjob {} done\n",
        "    call(a,b{});\n",
        "int a{}; int b;\n",
        "import module{};\n",
        "| a | {} |\n",
        "[{}] started, at last\n",
    ],
)
def test_prose_logs_and_code_are_not_tables(agent, line):
    document = "".join(line.format(i) for i in range(300))
    assert agent.give(text(document))["text"] == document


def test_a_receipt_stays_small_whatever_the_rows(agent):
    wide = agent.receipt(text([{f"{'n' * 90}{i}"[::-1]: "\0" * 90 for i in range(300)}] * 2))
    assert len(wide["columns"]) + wide["more_columns"] == 300
    prose = agent.receipt(text([{f"column_{i}": "é" * 999 for i in range(15)}] * 2))
    assert [" = é" in column for column in prose["columns"].values()] == [True] * 15
    mixed = agent.receipt(text([[1, 2], "x" * 9999, *range(200)]))
    assert mixed["sample"] == [[1, 2], "x" * 150 + "...", 0]


def test_documents_get_a_head_and_load_whole(agent):
    document = {"body": "é" * 30_000, "tags": ["a"]}
    receipt = agent.receipt(text(document))
    assert receipt["head"].startswith('{"body": ')
    assert agent.loaded(receipt, "data") == document
    source = resource(uri="repo://a/setup.py", text="pass\n" * 20_000)
    receipt = agent.receipt({"content": [*text("Fetched.")["content"], source]})
    assert (receipt["message"], receipt["saved_to"][-3:]) == ("Fetched.", ".py")
    assert agent.loaded(receipt, "text") == "pass\n" * 20_000
    receipt = agent.receipt(b'{"content":[{"type":"text","text":"%s"}]}' % (b"\xff" * 60_000))
    assert agent.loaded(receipt, "len(text)") == 60_000


def test_text_that_says_more_than_the_structured_content_is_kept_too(agent):
    receipt = agent.receipt({**text("word " * 999), "structuredContent": {"rows": ROWS}})
    assert agent.loaded(receipt) == ROWS
    assert [agent.read(path) for path in receipt["also_saved"]] == [b"word " * 999]


@pytest.mark.parametrize(
    ("data", "rows", "total"),
    [
        (lambda: {"a": {"b": list(range(50_001)), "c": 1}}, 50_000, 50_001),
        (lambda: table([["id", "note"], *[[1, "a\nb"]] * 50_001]), 50_000, 50_001),
        (lambda: (json.dumps(["x" * MIB]) + "\n") * 11, 9, 11),
        (lambda: {"junk": "x" * 10 * MIB, "k" * 99: ROWS}, 150, 150),
    ],
)
def test_a_file_is_cut_at_a_row_and_says_so(agent, data, rows, total):
    receipt = agent.receipt(text(data()))
    assert f"first {rows} of {total} rows" in receipt["truncated"]
    assert receipt["bytes"] <= 10 * MIB
    assert agent.loaded(receipt, "len(rows)") == receipt["rows"] == rows


def test_small_results_pass_through_and_open_no_sandbox(berth):
    agent = Agent(berth)
    others = [image(100)[1], {"type": "resource_link", "uri": "a:b"}, resource(uri="a:c", text="d")]
    content = blocks("one", "two \ud800\0")["content"] + others
    reply = agent.give({"content": content, "structuredContent": {"n": [1.5]}, "isError": True})
    assert (reply["text"], reply["content"]) == ("one\ntwo \ufffd\0", others)
    assert (reply["structured"], reply["is_error"]) == ({"n": [1.5]}, True)
    twice = {**text("x" * 40_000), "structuredContent": {"content": "x" * 40_000}}
    assert agent.give(twice)["structured"] == twice["structuredContent"]
    assert agent.record is None


def test_large_media_are_saved_decoded(agent):
    (data, large), (_, small) = image(MIB), image(10)
    reply = agent.give(
        {"content": [large, small], "structuredContent": {"content": [large, small]}}
    )
    receipt = json.loads(reply["text"])
    assert (reply["content"], receipt["saved_to"][-4:]) == ([small], ".png")
    assert "structured" not in reply
    assert agent.read(receipt["saved_to"]) == data
    assert agent.loaded(receipt, "len(data)") == len(data)
    assert "not valid base64" in agent.give({"content": [{**large, "data": "-" * MIB}]})["text"]


def test_a_turns_results_share_a_budget(berth):
    agent = Agent(berth).open_turn()
    assert [agent.give(text("x" * 30_000))["text"] for _ in range(2)] == ["x" * 30_000] * 2
    assert agent.loaded(agent.receipt(text(ROWS[:50]))) == ROWS[:50]
    assert agent.give(text("x" * 1000))["text"] == "x" * 1000  # Its receipt would be longer.
    assert agent.give({**text(ROWS[:30]), "isError": True})["text"] == json.dumps(ROWS[:30])
    agent.end(agent.turn)
    assert agent.open_turn().give(text(ROWS[:50]))["text"] == json.dumps(ROWS[:50])
    agent.end(agent.turn)


def test_a_long_error_is_saved_and_is_still_an_error(agent):
    reply = agent.give({**text("Traceback\n" * 9999), "isError": True})
    assert reply["is_error"]
    assert json.loads(reply["text"])["head"].startswith("Traceback\n")


def test_a_result_that_cannot_be_saved_comes_back_cut_and_says_why(berth):
    agent = Agent(berth)
    agent.output("touch /home/user/results")
    kept, notice = agent.give(text({"items": ROWS}))["text"].split("\n")
    assert json.loads(kept) == {"items": ROWS[:100]}
    assert "first 100 of 150 rows" in notice
    assert "could not be saved" in notice
    assert "Not a directory" in notice
    assert "results/" not in agent.digest()


def test_without_a_session_a_result_comes_back_cut(berth):
    params = {"name": "up__give", "arguments": {"result": text("é" * 30_000)}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    (reply,) = berth.request("POST", "/mcp", call, headers).json["result"]["content"]
    assert 49_000 < len(reply["text"].encode()) <= 50_000
    assert "of 60000 bytes" in reply["text"]
    assert "no sandbox" in reply["text"]


def test_no_file_is_promised_in_a_sandbox_that_ends_with_the_call(root):
    with start(root, SANDBOX_SESSION_PERSIST="false") as service:
        agent = Agent(service)
        printed = agent.text("run_code", {"language": "bash", "code": "seq 20000"})
        for said in (agent.give(text(ROWS))["text"], printed):
            assert "SANDBOX_SESSION_PERSIST" in said and "results/" not in said
        assert agent.open_turn().receipt(text(ROWS))["rows"] == len(ROWS)
