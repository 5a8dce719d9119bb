"""E2B's control plane: a sandbox's life, its copies, listings, and what is refused."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

import pytest

from harness import wait_for
from rentals import Rental, control, refusal
from running import quick_service

ENDS_SOON = {"timeout": 0}


@pytest.fixture(scope="module")
def service(user):
    with quick_service(user, SANDBOX_E2B_TEMPLATE_ALIASES="mine, theirs") as running:
        yield running


@pytest.fixture
def rental(service):
    with Rental(service) as made:
        yield made


def end_of(rental):
    return datetime.fromisoformat(rental.control("GET").json["endAt"].replace("Z", "+00:00"))


def listed(service, headers=None, **query):
    response = control(service, "GET", f"/v2/sandboxes?{urlencode(query)}", headers=headers)
    assert response.status == 200, response.body
    return [entry["sandboxID"] for entry in response.json], response.headers["X-Next-Token"]


def test_a_running_sandbox_holds_a_lease_until_it_is_killed(service):
    wait_for(lambda: service.pool()["leased"] == 0)
    rental = Rental(service)
    assert service.pool()["leased"] == 1
    assert rental.is_running()
    assert rental.control("DELETE").status == 204
    assert service.pool()["leased"] == 0
    assert rental.request("GET", "/health").json == {
        "code": 502,
        "message": "The sandbox was not found",
        "sandboxId": rental.id,
    }
    for method, action in [("DELETE", ""), ("GET", ""), ("POST", "connect"), ("POST", "fork")]:
        refusal(rental.control(method, action), 404)


def test_a_sandbox_is_killed_at_its_deadline(service, rental):
    assert rental.control("POST", "timeout", ENDS_SOON).status == 204
    wait_for(lambda: rental.state() == 404)
    wait_for(lambda: service.pool()["leased"] == 0)


def test_connect_only_lengthens_the_time_to_live(rental):
    first = end_of(rental)
    assert rental.control("POST", "connect", {"timeout": 5}).status == 200
    assert end_of(rental) == first
    rental.control("POST", "connect", {"timeout": 900})
    assert end_of(rental) > first
    rental.control("POST", "timeout", {"timeout": 100})
    assert end_of(rental) < first


def test_a_paused_sandbox_is_never_taken_for_gone_and_keeps_its_tokens(rental):
    assert rental.control("POST", "pause").status == 204
    assert (rental.state(), rental.is_running()) == ("paused", False)
    refusal(rental.control("POST", "pause"), 409)
    refusal(rental.control("POST", "timeout", {"timeout": 9}), 409)
    resumed = rental.control("POST", "connect")
    assert resumed.status == 201
    assert resumed.json == rental.access | {"notices": []}
    assert rental.is_running()


def test_only_a_request_with_the_token_wakes_a_sandbox_that_resumes_itself(service):
    with Rental(service, autoPause=True, autoResume={"enabled": True}, **ENDS_SOON) as rental:
        wait_for(lambda: rental.state() == "paused")
        assert rental.request("GET", "/health", headers={"X-Access-Token": "x"}).status == 502
        assert rental.state() == "paused"
        assert rental.is_running()
        assert rental.state() == "running"


def test_requests_with_one_idempotency_key_make_one_sandbox(service):
    def create(body):
        return control(service, "POST", "/sandboxes", body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as threads:
        replies = [response.json for response in threads.map(create, [{"timeout": 99}] * 4)]
    with Rental(service, replies[0]) as rental:
        assert replies == [replies[0]] * 4
        assert listed(service)[0] == [rental.id]
        assert service.pool()["leased"] == 1
        assert "another request" in refusal(create({"timeout": 98}), 409)


def test_a_member_sees_and_ends_only_their_own_sandboxes(service, rental):
    other = {"Berth-Member": "other"}
    assert listed(service, other)[0] == []
    for action in ["connect", "pause", "fork", "snapshots"]:
        refusal(rental.control("POST", action, headers=other), 404)
    for method, action in [("GET", ""), ("GET", "metrics"), ("DELETE", "")]:
        refusal(rental.control(method, action, headers=other), 404)
    refusal(rental.control("DELETE", key="e2b_0"), 401)
    assert rental.is_running()


def test_the_id_of_a_sessions_sandbox_reaches_nothing(service):
    sandbox = service.run("echo kept > f", "bash", session="s")["sandbox_id"]
    for method, action in [("DELETE", ""), ("POST", "/connect")]:
        refusal(control(service, method, f"/sandboxes/{sandbox}{action}"), 404)
    assert service.output("cat f", "bash", session="s") == "kept\n"


def test_listings_filter_and_page(service):
    awkward = {"a b": "c&d=%41+é"}
    with (
        Rental(service, metadata=awkward) as first,
        Rental(service, templateID="mine", metadata=awkward | {"n": "2"}) as second,
        Rental(service) as third,
    ):
        second.control("POST", "pause")
        pairs = {quote(name): quote(value, safe="") for name, value in awkward.items()}
        assert listed(service, metadata=urlencode(pairs)) == ([second.id, first.id], None)
        assert listed(service, state="paused")[0] == [second.id]
        assert listed(service, template="mine", state="running,paused")[0] == [second.id]
        started = third.control("GET").json["startedAt"]
        assert listed(service, startedAfter=started)[0] == [third.id]
        assert listed(service, startedAfter=started.replace("Z", "-01:00"))[0] == []

        page, token = listed(service, order="asc", limit=2)
        assert page == [first.id, second.id]
        assert listed(service, order="asc", limit=1, nextToken=token) == ([third.id], None)


@pytest.mark.parametrize(
    "query",
    ["state=x", "order=x", "limit=0", "limit=101", "nextToken=x", "startedAfter=1", "metadata=a"],
)
def test_a_bad_filter_is_refused_by_name(service, query):
    message = refusal(control(service, "GET", f"/v2/sandboxes?{query}"), 400)
    assert query.partition("=")[0] in message


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"network": {"allowOut": ["example.test"]}}, "allowOut"),
        ({"network": {"rules": {"example.test": []}}}, "rules"),
        ({"network": {"egressProxy": {"address": "example.test:1"}}}, "egressProxy"),
        ({"network": {"httpsPorts": [443]}}, "httpsPorts"),
        ({"network": {"maskRequestHost": "a\r\nb: c"}}, "maskRequestHost"),
        ({"network": {"denyIn": ["all"]}}, "denyIn"),
        ({"volumeMounts": [{"name": "v", "path": "/v"}]}, "volumes"),
        ({"iam": {"tokens": {"t": {}}}}, "iam"),
        ({"iam": {"role": "reader"}}, "role"),
        ({"gpu": 1}, "gpu"),
        ({"allowSudo": False}, "allowSudo"),
        ({"autoPause": True, "autoResume": {"enabled": True, "ports": [80]}}, "ports"),
        ({"envVars": {"LONG": "x" * 131_067}}, "LONG"),
        ({"timeout": 86401}, "SANDBOX_E2B_TIMEOUT_MAX_SECONDS"),
        ({"autoResume": {"enabled": True}}, "autoPause"),
        ({"envVars": {"A=B": "c"}}, "A=B"),
        ({"metadata": {"n": 1}}, "metadata"),
        ({"metadata": {"n": "x" * 70_000}}, "65536"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(service, options, named):
    assert named in refusal(control(service, "POST", "/sandboxes", options), 400)
    assert listed(service)[0] == []


@pytest.mark.parametrize("action", ["connect", "timeout", "pause", "fork", "snapshots", "network"])
def test_no_call_drops_an_option_that_it_does_not_know(rental, action):
    method = "PUT" if action == "network" else "POST"
    response = rental.control(method, action, {"allowPublicTraffic": False})
    assert "allowPublicTraffic" in refusal(response, 400)


def test_a_snapshots_variables_count_toward_the_limit(service):
    large = "x" * 100_000
    with Rental(service, envVars={"A": large, "B": large}) as source:
        source.control("POST", "snapshots", {"name": "large"})
    order = {"templateID": "large", "envVars": {"C": large}}
    assert "262144" in refusal(control(service, "POST", "/sandboxes", order), 400)
    assert control(service, "DELETE", "/templates/large").status == 204


def test_an_unknown_template_is_answered_with_the_known_ones(service):
    message = refusal(control(service, "POST", "/sandboxes", {"templateID": "nope"}), 404)
    assert all(name in message for name in ["nope", "base", "code-interpreter-v1", "theirs"])


@pytest.mark.parametrize(
    ("method", "path", "named"),
    [
        ("POST", "/v3/templates", "template builds"),
        ("DELETE", "/templates/tags", "template builds"),
        ("GET", "/volumes", "volumes"),
        ("POST", "/secrets", "secrets"),
    ],
)
def test_what_is_not_served_says_so(service, method, path, named):
    assert named in refusal(control(service, method, path), 501)


def test_denials_of_egress_are_kept_and_grants_are_refused(rental):
    assert rental.control("PUT", "network", {"denyOut": ["0.0.0.0/0"]}).status == 204
    refusal(rental.control("PUT", "network", {"allowOut": ["example.test"]}), 400)
    assert rental.control("GET").json["network"] == {
        "denyOut": ["0.0.0.0/0"],
        "allowPublicTraffic": False,
    }


@pytest.mark.parametrize(
    ("host", "domain"),
    [("127.0.0.1:7", "localhost:7"), ("api.example.test", "example.test"), ("box:80", "box:80")],
)
def test_the_domain_follows_the_name_by_which_the_service_was_reached(rental, host, domain):
    assert rental.control("GET", headers={"Host": host}).json["domain"] == domain


def test_a_full_pool_is_busy_and_never_gone(user):
    limits = {"SANDBOX_POOL_MAX_ALLOCATED": 4, "SANDBOX_ACQUIRE_WAIT_SECONDS": 0}
    with quick_service(user, SANDBOX_WARM_POOL_MIN=4, **limits) as service:
        paused, first = Rental(service), Rental(service)
        paused.control("POST", "pause")
        forks = first.control("POST", "fork", {"count": 3}).json
        assert ["sandbox" in fork for fork in forks] == [True, False, False]
        assert forks[2]["error"]["code"] == 429

        assert "SANDBOX_POOL_MAX_ALLOCATED" in refusal(paused.control("POST", "connect"), 429)
        assert service.output("echo calls still run", "bash") == "calls still run\n"
        first.control("DELETE")
        wait_for(lambda: paused.control("POST", "connect").status == 201)


def test_a_wait_for_a_worker_does_not_use_up_the_time_to_live(user):
    with quick_service(user, SANDBOX_POOL_MAX_ALLOCATED=3) as service:
        paused = Rental(service)
        paused.control("POST", "pause")
        Rental(service, timeout=1)
        began = datetime.now(UTC)
        assert paused.control("POST", "connect", {"timeout": 60}).status == 201
        assert (end_of(paused) - began).total_seconds() > 60.5
