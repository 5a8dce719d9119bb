"""What a delegation sends to its model, with the guards on and off.

The model is a script. It is the same in both arms and remembers nothing: it writes its running
count into each reply, and reads it back from the next request. Both arms must reach the right
answer. The figures are counts of bytes, so they do not depend on the machine or its load."""

import json
import random
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from measure import Service, row, service
from receipts import SERVER

sys.path.append(str(SERVER.parent))
from model_server import ModelServer, call, say  # type: ignore[import]

UNGUARDED = {
    "SANDBOX_LLM_CONTEXT_MAX_TOKENS": "0",
    "SANDBOX_INLINE_RESULT_BUDGET_TOKENS": "0",
    "SANDBOX_LLM_REPEAT_GUARD": "false",
    "SANDBOX_TOOL_RESULT_MAX_ROWS": "50000",
    "SANDBOX_MAX_OUTPUT_BYTES": "16M",
}
BOTH_ARMS = {
    # Either limit would end an arm before it had done the same work as the other.
    "SANDBOX_LLM_TOKEN_BUDGET": "0",
    "SANDBOX_DELEGATE_TIMEOUT_SECONDS": "86400",
    "SANDBOX_ZYGOTE": "false",
    "SANDBOX_PYTHON_PRELOAD": "",
}
ROWS_IN_3_KB = 20
ATTEMPTS = 30
COUNT_SAVED = """\
import glob, json
pages = [json.load(open(path))["items"] for path in glob.glob("results/*.json")]
print(sum(item["severity"] == "high" for page in pages for item in page))
"""


def last_words(request: Any) -> str:
    return next((m["text"] for m in reversed(request.messages) if m["role"] == "assistant"), "")


def count_high(items: list[dict[str, str]]) -> int:
    return sum(item["severity"] == "high" for item in items)


def reader(folder: Path, pages: int, request: Any) -> Any:
    """Fetches each page. It counts what comes inline, and leaves what was saved to one cell."""
    notes = json.loads(last_words(request) or '{"page": 0, "high": 0, "saved": 0}')
    if notes["page"] > pages:
        return f"{notes['high'] + int(request.results[0]['text'].split()[0])} are high"
    if notes["page"]:
        result = json.loads(request.results[0]["text"])
        notes["high"] += count_high(result.get("items", []))
        notes["saved"] += "saved_to" in result
    notes["page"] += 1
    if notes["page"] <= pages:
        return say(json.dumps(notes), call("up__give", path=str(folder / str(notes["page"]))))
    if notes["saved"]:
        return say(json.dumps(notes), call("run_python", code=COUNT_SAVED))
    return f"{notes['high']} are high"


def insister(request: Any) -> Any:
    """Repeats a call that is rejected. It heeds no advice, only a request that allows no calls."""
    attempts = int(last_words(request) or 0)
    if attempts == ATTEMPTS or request.no_calls:
        return "The search is rejected"
    return say(str(attempts + 1), call("up__refuse", words="parameter sort is not a string"))


@dataclass
class Cost:
    sizes: list[int]  # of each request
    repeated: int

    @property
    def sent(self) -> int:
        return sum(self.sizes)

    def __str__(self) -> str:
        return (
            f"{self.sent / 1e6:,.2f} MB in {len(self.sizes)} calls, "
            f"{self.repeated / self.sent:.0%} repeated"
        )


@dataclass
class Arm:
    berth: Service
    model: Any
    folder: Path

    def replay(self, script: Callable[[Any], Any], task: str, tool: str, answer: str) -> Cost:
        self.model.play(script)
        path = f"/v1/sessions/{uuid.uuid4().hex}/tools/delegate"
        reply = self.berth.connect().call("POST", path, {"task": task, "tools": [tool]})
        if self.model.violations or f" {answer}" not in " " + " ".join(reply["text"].split()):
            raise RuntimeError(answer, reply, self.model.violations)
        requests = self.model.requests
        return Cost([r.size for r in requests], sum(r.repeated for r in requests))

    def read_pages(self, pages: int, rows: int = ROWS_IN_3_KB) -> Cost:
        chance, high = random.Random(1), 0
        for page in range(1, pages + 1):
            items = [
                {
                    "id": f"CVE-{page}-{number}",
                    "severity": chance.choice(["low", "medium", "high"]),
                    "summary": chance.randbytes(42).hex(" ", 4),
                }
                for number in range(rows)
            ]
            high += count_high(items)
            content = [{"type": "text", "text": json.dumps({"items": items})}]
            (self.folder / str(page)).write_text(json.dumps({"content": content}))
        task = f"How many findings on pages 1 to {pages} have a high severity?"
        return self.replay(
            partial(reader, self.folder, pages), task, "up__give", f"{high} are high"
        )

    def insist(self) -> Cost:
        return self.replay(insister, "Search for findings.", "up__refuse", "The search is rejected")


@contextmanager
def arm(build: Path, settings: dict[str, str]) -> Iterator[Arm]:
    with tempfile.TemporaryDirectory() as name, ModelServer("openai", keep=False) as model:
        folder = Path(name)
        folder.chmod(0o755)  # The upstream server may be started as another user.
        upstream = {"command": "/usr/bin/python3", "args": [shutil.copy(SERVER, name)]}
        config = folder / "mcp.json"
        config.write_text(json.dumps({"mcpServers": {"up": upstream}}))
        settings = {**BOTH_ARMS, **model.settings, **settings, "SANDBOX_MCP_CONFIG": str(config)}
        with service(build, **settings) as berth:
            yield Arm(berth, model, folder)


def main(build: Path) -> None:
    workloads: dict[str, Callable[[Arm], Cost]] = {
        **{f"{n} results of 3 KB": partial(Arm.read_pages, pages=n) for n in (90, 300, 900)},
        "one result of 5,000 rows": partial(Arm.read_pages, pages=1, rows=5000),
        f"a rejected call, tried up to {ATTEMPTS} times": Arm.insist,
    }
    with arm(build, {}) as guarded, arm(build, UNGUARDED) as unguarded:
        for title, workload in workloads.items():
            on, off = workload(guarded), workload(unguarded)
            ratio = f"{off.sent / on.sent:.1f} x"
            row(f"A delegation's input: {title}", str(on), "guards off", str(off), ratio)
