"""Both generations of MCP's official TypeScript client, over HTTP and through `berth mcp`, with
the reference servers upstream. The folder mcp pins them all, and has the scenarios."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import KEY, PATIENCE, ROOT, Account, Service, require, wait_for
from test_e2b_sdks import HERE, NODE, REMEDY, enter_network  # noqa: F401

SERVERS = HERE / "mcp/node_modules/@modelcontextprotocol"
EVERYTHING = str(SERVERS / "server-everything/dist/index.js")
PORT = "3001"  # of a network that is ours alone


@pytest.fixture(scope="module")
def account():
    require(NODE.exists(), f"needs Node 20.18.1, or 22 or later: put one on PATH and {REMEDY}")
    require(SERVERS.is_dir(), f"needs MCP's clients and reference servers: {REMEDY}")
    made = Account("user" if os.geteuid() else "root")
    yield made
    made.remove()


@pytest.fixture(scope="module")
def enter(request):
    return request.getfixturevalue("enter_network")


@pytest.fixture(scope="module")
def data(account):
    folder = account.folder()
    rows = [{"n": n, "name": f"row {n}"} for n in range(5000)]
    (folder / "rows.json").write_text(json.dumps(rows))
    return folder


@pytest.fixture(scope="module")
def remote(account, enter):
    log = account.folder() / "log"
    command = [*enter, NODE, EVERYTHING, "streamableHttp"]
    with (
        log.open("wb") as out,
        subprocess.Popen(command, env={"PORT": PORT}, stdout=out, stderr=out) as server,
    ):
        try:
            wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{PORT}/mcp"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def service(account, enter, data, remote):
    filesystem = str(SERVERS / "server-filesystem/dist/index.js")
    servers = {
        "piped": {"command": str(NODE), "args": [EVERYTHING]},
        "remote": {"type": "http", "url": remote},
        "files": {"command": str(NODE), "args": [filesystem, str(data)]},
    }
    config = account.folder() / "upstream.json"
    config.write_text(json.dumps({"mcpServers": servers}))
    with Service(account, wrapper=enter, SANDBOX_MCP_CONFIG=config) as running:
        skill = shutil.copytree(ROOT / "examples/word-count", account.folder() / "word-count")
        added = running.berth("plugin", "add", skill, wrapper=enter)
        assert added.returncode == 0, added.stderr
        yield running


def run_scenario(account, enter, scenario, generation, entry, **env):
    """Each run has a session of its own: by its folder, or by its name in the address."""
    project = account.folder()
    example = (ROOT / "examples/mcp.json").read_text().replace("my-project", project.name)
    (project / "mcp.json").write_text(example)
    env = {
        "PATH": f"{account.home}:/usr/sbin:/usr/bin",
        "HOME": account.home,
        "MCP_JSON": "mcp.json",
        "GENERATION": generation,
        "ENTRY": entry,
        **env,
    }
    result = subprocess.run(
        [*enter, NODE, "--test-reporter=spec", HERE / "mcp" / scenario],
        cwd=project,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=5 * PATIENCE,
    )
    if result.returncode != 0 or not re.search(r"pass [1-9]\d*$", result.stdout, re.MULTILINE):
        pytest.fail(result.stdout, pytrace=False)


@pytest.mark.parametrize("entry", ["berth", "berth-http"])
@pytest.mark.parametrize("generation", ["v1", "v2"])
def test_a_host_uses_berth_and_the_servers_behind_it(
    account, enter, service, data, generation, entry
):
    over_http = {"SANDBOX_URL": service.url, "SANDBOX_API_KEY": KEY}
    env = over_http if entry == "berth-http" else {"SANDBOX_STATE_DIR": service.state}
    run_scenario(account, enter, "host.test.mjs", generation, entry, DATA=data, **env)


def test_one_line_of_configuration_gives_a_lasting_sandbox(account, enter):
    """The second generation first starts a copy of the command, only to ask for its revisions."""
    quick = {"SANDBOX_ZYGOTE": "false", "SANDBOX_PYTHON_PRELOAD": ""}
    state = account.folder()
    run_scenario(
        account, enter, "first-use.test.mjs", "v2", "berth", SANDBOX_STATE_DIR=state, **quick
    )
