"""The service under the soak, and the summary."""

import pytest

from harness import Account, Service
from jails import Cgroup
from mcp_server import HttpServer, write_config
from soak import SETTINGS, Soak

SOAK = pytest.StashKey[Soak]()


@pytest.fixture
def soak(request):
    account = Account("root")
    with HttpServer() as upstream, Cgroup(account) as cgroup:
        config = write_config(account, up={"url": upstream.url})
        # What malloc caches for each thread counts as in use, and takes long to fill.
        settings = {**SETTINGS, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
        with Service(account, wrapper=cgroup.wrapper, SANDBOX_MCP_CONFIG=config, **settings) as it:
            soak = request.config.stash[SOAK] = Soak(it, cgroup)
            yield soak
    account.remove()


def pytest_terminal_summary(terminalreporter, config):
    if SOAK in config.stash:
        terminalreporter.write_line("\n".join(config.stash[SOAK].summary()))
