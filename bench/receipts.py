"""A large tool result becoming a receipt.

The time is that of a whole call by the HTTP API, in a turn: a stdio server reads its ready-made
answer and sends it, and Berth scans it and writes the file in the sandbox. The commit at the turn's
end is not in it; the last row is a call outside a turn, which includes its own. The peer parses
only the result's text, already in memory."""

import json
import random
import statistics
import tempfile
from functools import partial
from pathlib import Path

from measure import Client, milliseconds, row, service

SERVER = Path(__file__).resolve().parent.parent / "tests/e2e/mcp_server.py"
ROUNDS = 7


def rows_of(megabytes: float) -> str:
    chance = random.Random(1)
    rows: list[str] = []
    size = 0
    while size < megabytes * 1e6:
        finding = {
            "id": f"CVE-2026-{len(rows)}",
            "severity": chance.choice(["low", "high", "critical"]),
            "epss": chance.choice([None, round(chance.random(), 4)]),
            "fixed": chance.random() < 0.5,
            "package": {"name": f"lib{chance.randrange(999)}", "versions": ["1.2.3", "1.3.0"]},
            "summary": chance.randbytes(chance.randrange(20, 60)).hex(" ", 4),
        }
        rows.append(json.dumps(finding))
        size += len(rows[-1]) + 1
    return f'{{"findings": [{",".join(rows)}]}}'


def fetch(client: Client, query: str, answer: Path) -> None:
    reply = client.call("POST", f"/v1/sessions/s/tools/up__give{query}", {"path": str(answer)})
    receipt = json.loads(reply["text"])
    if "truncated" in receipt or not receipt["rows"]:
        raise RuntimeError(receipt)


def compare(client: Client, answer: Path, megabytes: float, in_turn: bool) -> None:
    text = rows_of(megabytes)
    answer.write_text(json.dumps({"content": [{"type": "text", "text": text}]}))
    ours, theirs = [], []
    for _ in range(ROUNDS):
        client.run("bash", "rm -rf results", session="s")
        turn = client.call("POST", "/v1/sessions/s/turns")["turn"] if in_turn else None
        ours.append(milliseconds(partial(fetch, client, f"?turn={turn}" if turn else "", answer)))
        if turn:
            client.call("POST", f"/v1/sessions/s/turns/{turn}/end")
        theirs.append(milliseconds(partial(json.loads, text)))
    berth, python = statistics.median(ours), statistics.median(theirs)
    row(
        f"A {megabytes} MB result becomes a receipt{'' if in_turn else ', and is committed'}",
        f"{berth:.0f} ms ({berth / megabytes:.1f} a MB)",
        "json.loads",
        f"{python:.0f} ms",
        f"{berth / python:.2f} of its time",
    )


def main(build: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The server may be started as another user.
        scratch = Path(folder)
        scratch.chmod(0o755)
        program, config = scratch / "server.py", scratch / "mcp.json"
        program.write_bytes(SERVER.read_bytes())
        server = {"command": "/usr/bin/python3", "args": [str(program)]}
        config.write_text(json.dumps({"mcpServers": {"up": server}}))
        with service(build, SANDBOX_MCP_CONFIG=str(config)) as berth:
            client = berth.connect()
            for megabytes in (1, 2.5, 5, 10):
                compare(client, scratch / "answer", megabytes, in_turn=True)
            compare(client, scratch / "answer", 10, in_turn=False)
