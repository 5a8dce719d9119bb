"""Both generations of MCP's official TypeScript client, over HTTP and through `berth mcp`, with
the reference servers upstream. The folder mcp pins them all, and has the scenarios."""

import json
import shutil
import subprocess

import pytest

from harness import KEY, QUICK, ROOT, Service, wait_for
from sdk_node import HERE, NODE, assert_tests_pass, require_packages

SERVERS = HERE / "mcp/node_modules/@modelcontextprotocol"
EVERYTHING = str(SERVERS / "server-everything/dist/index.js")
PORT = "3001"  # of a network that is ours alone


@pytest.fixture(scope="module")
def account(admin):
    require_packages("mcp")
    return admin


@pytest.fixture(scope="module")
def data(account):
    folder = account.folder()
    rows = [{"n": n, "name": f"row {n}"} for n in range(5000)]
    (folder / "rows.json").write_text(json.dumps(rows))
    return folder


@pytest.fixture(scope="module")
def remote(account, enter_network):
    log = account.folder() / "log"
    command = [*enter_network, NODE, EVERYTHING, "streamableHttp"]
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
def service(account, enter_network, data, remote):
    filesystem = str(SERVERS / "server-filesystem/dist/index.js")
    servers = {
        "piped": {"command": str(NODE), "args": [EVERYTHING]},
        "remote": {"type": "http", "url": remote},
        "files": {"command": str(NODE), "args": [filesystem, str(data)]},
    }
    config = account.folder() / "upstream.json"
    config.write_text(json.dumps({"mcpServers": servers}))
    with Service(account, wrapper=enter_network, SANDBOX_MCP_CONFIG=config) as running:
        skill = shutil.copytree(ROOT / "examples/word-count", account.folder() / "word-count")
        added = running.berth("plugin", "add", skill, wrapper=enter_network)
        assert added.returncode == 0, added.stderr
        yield running


def run_scenario(account, enter_network, scenario, generation, entry, **env):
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
        **{name: str(value) for name, value in env.items()},
    }
    assert_tests_pass(enter_network, HERE / "mcp" / scenario, cwd=project, env=env)


@pytest.mark.parametrize("entry", ["berth", "berth-http"])
@pytest.mark.parametrize("generation", ["v1", "v2"])
def test_a_host_uses_berth_and_the_servers_behind_it(
    account, enter_network, service, data, generation, entry
):
    over_http = {"SANDBOX_URL": service.url, "SANDBOX_API_KEY": KEY}
    env = over_http if entry == "berth-http" else {"SANDBOX_STATE_DIR": service.state}
    run_scenario(account, enter_network, "host.test.mjs", generation, entry, DATA=data, **env)


def test_one_line_of_configuration_gives_a_lasting_sandbox(account, enter_network):
    """The second generation first starts a copy of the command, only to ask for its revisions."""
    state = account.folder()
    run_scenario(
        account,
        enter_network,
        "first-use.test.mjs",
        "v2",
        "berth",
        SANDBOX_STATE_DIR=state,
        **QUICK,
    )
