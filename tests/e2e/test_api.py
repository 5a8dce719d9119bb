"""What the HTTP API refuses, and how."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import KEY, Response
from running import quick_service, refusal, seeded

BODY_LIMIT = 5 << 20
FILE = {"path": "a", "text": ""}
GUARDED = [
    ("POST", "/v1/run"),
    ("GET", "/v1/pool"),
    ("GET", "/v1/pool/policy"),
    ("PUT", "/v1/pool/policy"),
    ("GET", "/metrics"),
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["path", "text", "base64", "A"]), inner, max_size=3)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def api(user):
    with quick_service(user, SANDBOX_REQUEST_MAX_BYTES=BODY_LIMIT) as running:
        yield running


def post(api, body, **options):
    return api.request("POST", "/v1/run", body, **options)


def padded(size):
    return b'{"language": "bash", "code": "echo ok"}'.ljust(size)


def in_chunks(data):
    """http.client sends an iterator with no Content-Length."""
    return (data[at : at + 65536] for at in range(0, len(data), 65536))


def test_a_reply_has_every_field_whatever_happened(api):
    reply = api.run("true", "bash")
    assert reply.pop("sandbox_id")
    expected = {"status": "ok", "stdout": "", "stderr": "", "truncated": False, "exit_code": 0}
    expected |= {"results": [], "error": None, "files": [], "notices": [], "lost": []}
    assert reply == {**expected, "committed": False}


@pytest.mark.parametrize("method, path", GUARDED)
@pytest.mark.parametrize("key", [None, KEY[:-1], KEY + "0", KEY.upper()])
def test_a_missing_or_wrong_key_is_refused(api, method, path, key):
    response = api.request(method, path, {"code": "1"}, key=key)
    assert KEY[:-1] not in refusal(response, 401, "unauthorized")
    assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("header, status", [(f"bearer  {KEY}", 200), (KEY, 401), ("Bearer ", 401)])
def test_the_key_goes_after_the_word_bearer(api, header, status):
    assert api.request("GET", "/v1/pool", headers={"Authorization": header}).status == status


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json"])
def test_probes_and_the_description_need_no_key(api, path):
    response = api.request("GET", path, key=None)
    assert response.status == 200 and isinstance(response.json, dict)
    assert api.request("HEAD", path, key=None).status == 200


def test_a_wrong_method_or_path_is_told_the_right_ones(api):
    response = api.request("DELETE", "/v1/pool/policy")
    refusal(response, 405, "method_not_allowed")
    assert response.headers["Allow"] == "GET, PUT"
    assert "POST" in refusal(api.request("GET", "/v1/run"), 405, "method_not_allowed")
    assert "/openapi.json" in refusal(api.request("GET", "/v1/runs"), 404, "not_found")


@pytest.mark.parametrize(
    "body, words",
    [
        (b"", '"code" is missing'),
        (b'{"code":\n"1",}', "line 2"),
        (b'{"code": "1"} x', "invalid JSON"),
        (b'{"code": "\xff"}', "invalid JSON"),
        (b'{"code": "\\ud800"}', "invalid JSON"),
        (b"code=1", "invalid JSON"),
        pytest.param(b"[" * 100_000, "invalid JSON", id="deep"),
        (b"[]", "JSON object"),
        (b"{}", '"code" is missing'),
    ],
)
def test_a_body_that_is_no_request_is_explained(api, body, words):
    assert words in refusal(post(api, body), 400, "invalid_request")


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"timeout": 1}, "timeout_seconds"),
        ({"language": "cobol"}, "python, javascript, typescript or bash"),
        ({"language": 1}, '"language" must be a string'),
        ({"code": ["a"]}, '"code" must be a string'),
        ({"language": "bash", "code": "a\0b"}, "NUL"),
        ({"timeout_seconds": 0}, "timeout_seconds"),
        ({"timeout_seconds": "5"}, "timeout_seconds"),
        ({"timeout_seconds": 3601}, "SANDBOX_CELL_TIMEOUT_MAX_SECONDS"),
        ({"env": {"A": 1}}, "A must be a string"),
        ({"env": {"A=B": ""}}, "A=B"),
        ({"args": [1]}, "args"),
        ({"filename": "d/a.py"}, "filename"),
        ({"filename": ""}, "filename"),
        ({"put": ["a"]}, "put[0]"),
        ({"put": [FILE, {"path": "../a", "text": ""}]}, "put[1]"),
        ({"put": [{"path": "/tmp/a", "text": ""}]}, "/home/user"),
        ({"put": [{"path": "a", "base64": "!!!!"}]}, "base64"),
        ({"put": [{**FILE, "base64": ""}]}, "either"),
        ({"get": ["../a"]}, "get[0]"),
    ],
)
def test_a_bad_field_is_named_before_a_worker_is_used(api, fields, words):
    before = api.pool()["wait_seconds"]["count"]
    assert words in refusal(post(api, {"code": "1", **fields}), 400, "invalid_request")
    assert api.pool()["wait_seconds"]["count"] == before


def test_a_refusal_is_an_ordinary_one_also_when_events_were_asked_for(api):
    refusal(post(api, b"{", headers={"Accept": "application/x-ndjson"}), 400, "invalid_request")


def test_a_bom_null_fields_and_other_names_for_a_language_are_accepted(api):
    body = {"language": "Shell", "code": "echo ok", "env": None, "timeout_seconds": None}
    assert post(api, json.dumps(body).encode("utf-8-sig")).json["stdout"] == "ok\n"


@pytest.mark.parametrize(
    "field, make, most",
    [
        ("code", lambda size: "#" * size, 4 << 20),
        ("env", lambda size: {"A": "a" * (size - 3)}, 120 << 10),
        ("args", lambda size: ["a" * (size - 1)], 120 << 10),
        ("put", lambda size: [FILE] * size, 10_000),
        ("get", lambda size: ["a"] * size, 100),
    ],
)
def test_each_field_may_reach_its_limit_and_not_pass_it(api, field, make, most):
    body = {"language": "bash", "code": "true"}
    assert post(api, {**body, field: make(most)}).json["status"] == "ok"
    assert field in refusal(post(api, {**body, field: make(most + 1)}), 413, "too_large")


@pytest.mark.parametrize("form", [bytes, in_chunks])
def test_a_body_may_reach_its_limit_and_not_pass_it(api, form):
    assert post(api, form(padded(BODY_LIMIT))).json["stdout"] == "ok\n"
    response = post(api, form(padded(BODY_LIMIT + 1)))
    assert "SANDBOX_REQUEST_MAX_BYTES" in refusal(response, 413, "too_large")


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(api):
    with closing(api.send("POST", "/v1/run", headers={"Content-Length": 1 << 40})) as connection:
        response = connection.getresponse()
        refusal(Response(response.status, response.headers, response.read()), 413, "too_large")


def test_a_members_name_has_a_limit(api):
    response = post(api, {"code": "1"}, headers={"Berth-Member": "m" * 1000})
    assert "Berth-Member" in refusal(response, 400, "invalid_request")


def test_one_connection_serves_calls_streams_and_refusals_in_turn(api):
    body = json.dumps({"language": "bash", "code": "echo ok"})
    with closing(api.send("GET", "/healthz")) as connection:
        connection.getresponse().read()
        first = connection.sock
        for text, accept, status in [(body, "application/x-ndjson", 200), ("{", "*/*", 400)] * 2:
            headers = {"Authorization": f"Bearer {KEY}", "Accept": accept}
            connection.request("POST", "/v1/run", text, headers)
            response = connection.getresponse()
            assert response.status == status and response.read()
        assert connection.sock is first


@seeded(150)
@given(field=st.sampled_from(["env", "args", "put", "get", "filename"]), value=VALUES)
def test_any_value_in_a_field_is_run_or_refused_as_the_callers_fault(api, field, value):
    response = post(api, {"language": "bash", "code": "true", field: value})
    assert response.status in (200, 400), response.body


def test_a_service_that_is_switched_off_refuses_code_and_still_reports(user):
    with quick_service(user, SANDBOX_ENABLED="false") as service:
        response = post(service, {"code": "1"})
        assert "SANDBOX_ENABLED" in refusal(response, 503, "unavailable")
        assert response.headers["Retry-After"] and service.pool()["leased"] == 0
