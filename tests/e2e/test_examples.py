"""The examples that call a service. Each prints what the comments beside its prints promise."""

import json
import os
import re
import subprocess
import sys

import pytest

from harness import KEY, PATIENCE, ROOT, Service
from running import PNG


@pytest.fixture(scope="module")
def service(user):
    with Service(user) as running:
        yield running


def run(service, folder, *command):
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT / "clients/python"),
        "SANDBOX_URL": service.url,
        "SANDBOX_API_KEY": KEY,
    }
    done = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("name", ["plain_http.py", "plain_http.mjs", "client.py", "two_turns.py"])
def test_it_prints_what_it_promises(service, tmp_path, name):
    path = ROOT / "examples" / name
    promised = re.findall(r"\)(?:  #|; //) (.*)", path.read_text())
    program = sys.executable if path.suffix == ".py" else "node"
    assert promised and run(service, tmp_path, program, path) == promised
    if name == "two_turns.py":
        assert (tmp_path / "units.png").read_bytes().startswith(PNG)


def test_curl_uploads_runs_streams_and_deletes(service, tmp_path):
    lines = run(service, tmp_path, ROOT / "examples/curl.sh")
    stored, cell, *events, deleted = map(json.loads, lines)
    assert (stored["size"], cell["stdout"], deleted) == (5, "hello-world", {"deleted": True})
    assert {"type": "stdout", "text": "streamed\n"} in events and events[-1]["status"] == "ok"
