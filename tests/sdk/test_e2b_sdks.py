"""Programs written for E2B, run through two generations of its published JavaScript SDKs.

Each folder e2b-* pins one generation. Each file scenarios/*.test.mjs is one case here.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import KEY, PATIENCE, ROOT, Account, Service, require

HERE = Path(__file__).parent
NODE = ROOT / "build/tools/bin/sdk-node"
GENERATIONS = {
    "e2b-2.45": {"e2b": "2.45.0", "interpreter": "2.7.1", "interpreter's e2b": "2.45.0"},
    "e2b-2.52": {"e2b": "2.52.0", "interpreter": "2.8.0", "interpreter's e2b": "2.52.0"},
}
SCENARIOS = sorted(path.name for path in HERE.glob("scenarios/*.test.mjs"))
REMEDY = "run scripts/install-deps.sh test"


@pytest.fixture(scope="module")
def enter_network():
    """A wrapper that runs a command in a network namespace with only loopback."""
    command = [HERE / "loopback-only.sh", "sh", "-c", "echo ready; exec cat"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as holder:
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        yield [shutil.which("nsenter"), f"--target={holder.pid}", "--net", *user]


@pytest.fixture(scope="module")
def service(enter_network):
    account = Account("user" if os.geteuid() else "root")
    with Service(account, wrapper=enter_network) as running:
        yield running
    account.remove()


@pytest.fixture(scope="module", params=GENERATIONS)
def generation(request):
    require(NODE.exists(), f"needs Node 20.18.1, or 22 or later: put one on PATH and {REMEDY}")
    require((HERE / request.param / "node_modules").is_dir(), f"needs E2B's SDKs: {REMEDY}")
    return request.param


@pytest.fixture(scope="module")
def node(generation, enter_network, service, tmp_path_factory):
    """Runs Node in a project that has this generation installed, and returns what it printed."""
    project = tmp_path_factory.mktemp(generation)
    shutil.copytree(HERE / "scenarios", project, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/e2b.mjs", project)
    (project / "node_modules").symlink_to(HERE / generation / "node_modules")

    def run(*args):
        result = subprocess.run(
            [*enter_network, NODE, *args],
            cwd=project,
            env={"E2B_API_URL": service.url, "E2B_SANDBOX_URL": service.url, "E2B_API_KEY": KEY},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=5 * PATIENCE,
        )
        if result.returncode != 0:
            pytest.fail(f"{result.stdout}\nThe service's log:\n{service.log}", pytrace=False)
        return result.stdout

    return run


def test_the_pinned_versions_run_with_only_loopback(generation, node):
    found = json.loads(node("surroundings.mjs"))
    assert found == {"versions": GENERATIONS[generation], "interfaces": ["lo"]}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_program_written_for_e2b_works(node, scenario):
    # After a refused call, the SDKs leave a timer that would hold Node for a minute.
    report = node("--test-reporter=spec", "--test-force-exit", scenario)
    assert re.search(r"pass [1-9]\d*$", report, re.MULTILINE), report


def test_the_example_prints_what_its_comments_say(node):
    promised = re.findall(r"; // (.*)", (ROOT / "examples/e2b.mjs").read_text())
    assert promised and node("e2b.mjs").splitlines() == promised
