"""The routes behind the admin page. tests/sdk/test_admin_page.py has the page in a browser."""

import uuid
from urllib.parse import quote, urlencode

import pytest

from conversations import Session, await_no_leases
from harness import KEY, ROOT, wait_for
from providers import service_on
from replicas import Cluster
from running import new_key, quick_service, refusal
from services import Postgres, Valkey


@pytest.fixture(scope="module")
def api(user):
    with quick_service(user) as running:
        yield running


@pytest.fixture(scope="module")
def cluster(user, shared_server):
    with Cluster(user, shared_server(Valkey), shared_server(Postgres)) as running:
        yield running


@pytest.fixture(params=["alone", "replicas"])
def pair(request):
    """The service that is used, and the one that is looked at."""
    if request.param == "alone":
        return [request.getfixturevalue("api")] * 2
    return request.getfixturevalue("cluster").replicas


def look(service, path, **query):
    response = service.request("GET", f"/v1/admin/{path}?{urlencode(query, quote_via=quote)}")
    assert response.status == 200, response.body
    return response


def address_of(service, session):
    (found,) = look(service, "sessions", name=session.name).json["sessions"]
    return f"sessions/{found['owner']}/{quote(session.name)}"


def without_a_sandbox(session):
    session.end(session.begin()["turn"])


@pytest.mark.parametrize("path", ["overview", "sessions", "sessions/o/n", "sessions/o/n/files/f"])
def test_only_an_admin_key_may_look(api, path):
    refusal(api.request("GET", f"/v1/admin/{path}", key=None), 401, "unauthorized")
    refusal(api.request("GET", f"/v1/admin/{path}", key=new_key(api)), 403, "forbidden")


def test_the_binary_serves_every_file_of_the_page_under_a_strict_policy(api):
    for file in (ROOT / "src/server/admin/page").iterdir():
        path = "/admin" if file.name == "index.html" else f"/admin/{file.name}"
        response = api.request("GET", path, key=None)
        if file.suffix in (".ts", ".json"):
            refusal(response, 404, "not_found")
            continue
        assert response.body == file.read_bytes()
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        if file.name == "frame.html":
            assert policy.startswith("sandbox ") and "script" not in policy
        else:
            assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert api.request("GET", "/admin/", key=None).headers["Location"] == "../admin"


def test_pages_hold_each_session_of_every_owner_once_and_the_last_used_first(pair):
    service, other = pair
    mark, account = uuid.uuid4().hex, uuid.uuid4().hex
    key = new_key(service, account=account)
    owners = [{}, {"key": key}, {"key": key, "member": "ann"}, {"member": "ann"}, {}]
    for number, owner in enumerate(owners):
        without_a_sandbox(Session(service, f"{number} 100%_'é {mark}", **owner))

    seen, after = [], ""
    while after is not None:
        page = look(other, "sessions", name=mark, limit=2, after=after).json
        assert 1 <= len(page["sessions"]) <= 2
        seen, after = seen + page["sessions"], page["next"]
    assert seen == sorted(seen, key=lambda one: -one["updated_at"])
    by_name = sorted(seen, key=lambda one: one["name"])
    assert [one["account"] for one in by_name] == ["default", account, None, None, "default"]

    def found(**query):
        return [one["name"][0] for one in look(other, "sessions", **query).json["sessions"]]

    assert found(account=account) == ["1"]
    assert found(account=account, member="ann") == ["2"]
    assert found(member="ann", name=mark) == ["3"]
    assert found(name=f"4 100%_'é {mark}") == ["4"]
    assert found(name=f"%{mark}") == []
    assert len(found()) >= len(owners)


def test_looking_is_no_use_of_the_session_and_takes_no_worker(pair):
    service, other = pair
    session = Session(service, member="bo")
    session.output("mkdir d; echo kept > d/f")
    session.store()
    await_no_leases(service)
    before = session.ok("GET"), other.pool()["wait_seconds"]["count"]

    address = address_of(other, session)
    assert look(other, address).json["session"]["state"] == "stored"
    assert [one["name"] for one in look(other, f"{address}/files/d").json["entries"]] == ["f"]
    assert look(other, f"{address}/files/d/f").body == b"kept\n"
    assert (session.ok("GET"), other.pool()["wait_seconds"]["count"]) == before

    with session.busy("echo changed > d/f"):
        assert look(other, address).json["session"]["state"] == "running"
        assert look(other, f"{address}/files/d/f").body == b"kept\n"


@pytest.mark.parametrize(
    "path, status, code, words",
    [
        ("sessions?after=1-x", 400, "invalid_request", '"after"'),
        ("sessions?limit=0", 400, "invalid_request", '"limit"'),
        (f"sessions?member={'m' * 129}", 400, "invalid_request", '"member"'),
        ("sessions/nobody/nothing", 404, "not_found", "no session named nothing"),
        ("sessions/nobody/nothing/files/", 404, "not_found", "no session named nothing"),
    ],
    ids=range(5),
)
def test_a_bad_request_is_explained(api, path, status, code, words):
    assert words in refusal(api.request("GET", f"/v1/admin/{path}"), status, code)


def test_the_history_counts_each_call_once(api):
    api.output("sleep 0.05", "bash")
    await_no_leases(api)

    # The next sample may have been begun already.
    taken = len(look(api, "overview").json["history"])
    wait_for(lambda: len(look(api, "overview").json["history"]) > taken + 1, "two more samples")
    overview = look(api, "overview").json
    history = overview["history"]
    assert sum(one["arrivals"] for one in history) == overview["pool"]["wait_seconds"]["count"]
    assert any((one["execution_seconds"] or {"p95": 0})["p95"] >= 0.05 for one in history)
    assert overview["replica"] is None

    schemas = api.request("GET", "/openapi.json").json["components"]["schemas"]
    assert set(overview) == set(schemas["Overview"]["properties"])
    assert set(history[0]) == set(schemas["History"]["items"]["properties"])


def test_a_replica_says_whose_figures_it_gives(cluster):
    for replica in cluster.replicas:
        assert look(replica, "overview").json["replica"] == replica.url


def test_with_another_provider_it_says_why_there_is_no_pool(api, user):
    with service_on(api.url, user, SANDBOX_PROVIDER_API_KEY=KEY) as service:
        overview = look(service, "overview").json
        assert overview["pool"] is None and "SANDBOX_PROVIDER" in overview["pool_error"]
        session = Session(service)
        without_a_sandbox(session)
        files = service.request("GET", f"/v1/admin/{address_of(service, session)}/files/")
        assert "SANDBOX_PROVIDER" in refusal(files, 400, "invalid_request")
