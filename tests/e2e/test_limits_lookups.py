"""Past the limits on the proxy's lookups of names."""

import pytest

from harness import wait_for
from name_server import name_server, refused_connections
from rentals import Rental
from running import quick_service

EACH = 128  # the most connections that a sandbox can be allowed
ASK = r"""ask() {
    exec {link}<>/dev/tcp/127.0.0.1/49901
    printf 'CONNECT %s:80 HTTP/1.1\r\nHost: %s\r\n\r\n' $1 $1 >&$link
}
"""


@pytest.fixture(scope="module")
def names(root):
    with name_server(root.folder()) as running:
        yield running


@pytest.fixture(scope="module")
def service(root, names):
    settings = {"SANDBOX_ALLOW_INTERNET": 1, "SANDBOX_EGRESS_CONNECTIONS_PER_SANDBOX": EACH}
    with quick_service(root, wrapper=names.wrapper, **settings) as running:
        yield running


def reply_for(service, name):
    return service.output(f"{ASK} ask {name}; cat <&$link", "bash")


@pytest.mark.parametrize(("addresses", "tried"), [(15, 15), (17, 16)])
def test_only_sixteen_addresses_of_a_name_are_tried(service, addresses, tried):
    before = refused_connections()
    assert "Connection refused" in reply_for(service, f"{addresses}.test")
    assert refused_connections() - before == tried


def test_lookups_that_outlast_their_sandboxes_are_bounded(service, names):
    for first in range(0, 1024, EACH):
        with Rental(service) as rental:
            ask = f"for n in {{{first}..{first + EACH - 1}}}; do ask slow$n.test; done"
            rental.output(f"{ASK} {ask}; setsid sleep 600 &>/dev/null &")
            wait_for(lambda first=first: len(names.waiting) == first + EACH, "the queries")
    reply = reply_for(service, "1.test")
    assert reply.startswith("HTTP/1.1 503") and "1024 other names are being looked up" in reply
    names.release()
    wait_for(lambda: "Connection refused" in reply_for(service, "1.test"), "room for a lookup")
