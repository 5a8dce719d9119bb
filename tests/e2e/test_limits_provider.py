"""Past the limits on what another provider may answer."""

import pytest

from conversations import Session
from providers import provider_service, service_on
from relay import Relay, reply

KIB, MIB = 1 << 10, 1 << 20
LIST = "GET /v2/sandboxes"


@pytest.fixture(scope="module")
def relay(user):
    with provider_service(user) as provider, Relay(provider.port) as running:
        yield running


@pytest.fixture(scope="module")
def service(user, relay):
    with service_on(relay.url, user) as running:
        yield running


def sweep(service):
    return service.request("POST", "/v1/reap", {}).body.decode()


def test_a_providers_reply_is_bounded(service, relay):
    session = Session(service)
    relay.answer("POST /sandboxes$", reply(201, b" " * (MIB + 1)))
    assert b"larger reply" in session.attempt("true").body
    session.output("true")
    relay.answer("ListDir$", reply(200, b" " * (32 * MIB + 1)))
    assert b"larger reply" in session.file("GET", "").body
    relay.answer(LIST, reply(200, b" " * (8 * MIB + 1)))
    assert "larger reply" in sweep(service)
    relay.answer(LIST, *[reply(200, [], X_A="x" * 33 * KIB, X_B="x" * 33 * KIB)] * 5)
    assert "head is larger than 64 KiB" in sweep(service)
    relay.script.clear()
    assert session.output("echo alive") == "alive\n"


def test_a_providers_endless_list_is_given_up(service, relay):
    relay.answer(LIST, *[reply(200, [], X_Next_Token="more")] * 1001)
    assert "more than 1000 pages" in sweep(service)
    assert len(relay.script) == 1
    relay.script.clear()
    assert service.output("echo alive", "bash") == "alive\n"
