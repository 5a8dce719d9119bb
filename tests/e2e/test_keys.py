"""Keys, their roles, and whose sessions they see."""

import hashlib
import re
import uuid

import pytest

from conversations import Session, sql
from harness import KEY
from running import quick_service, refusal


def create(service, **fields):
    response = service.request("POST", "/v1/keys", {"name": uuid.uuid4().hex, **fields})
    assert response.status == 201, response.body
    return response.json


def test_a_key_is_shown_once_and_stored_hashed(quick):
    made = create(quick, tools=["github_*"])
    key = made.pop("key")
    assert re.fullmatch("e2b_[0-9a-f]{40}", key)
    assert made in quick.request("GET", "/v1/keys").json["keys"]
    (row,) = sql(quick, "SELECT digest FROM keys WHERE name = ?", made["name"])
    assert row["digest"] == hashlib.sha256(key.encode()).digest()
    stored = b"".join(path.read_bytes() for path in quick.state.glob("data/records.db*"))
    assert key[4:].encode() not in stored and key[4:] not in quick.log


@pytest.mark.parametrize("admin", [False, True])
@pytest.mark.parametrize("run", [False, True])
def test_a_key_may_do_what_its_role_says(quick, admin, run):
    key = create(quick, admin=admin, run=run)["key"]
    for method, path, body, allowed in [
        ("GET", "/v1/pool", None, True),
        ("POST", "/v1/run", {"language": "bash", "code": "true"}, run),
        ("GET", "/v1/sessions", None, run),
        ("PUT", "/v1/sessions/s/files/a", b"1", run),
        ("GET", "/v1/keys", None, admin),
        ("POST", "/v1/keys", {"name": uuid.uuid4().hex}, admin),
        ("DELETE", f"/v1/keys/{create(quick)['name']}", None, admin),
        ("POST", "/v1/reap", {"dry_run": True}, admin),
    ]:
        status = quick.request(method, path, body, key=key).status
        assert status in ((200, 201) if allowed else (403,)), path


def test_a_new_key_of_the_account_takes_over_from_a_revoked_one(user):
    with quick_service(user) as first:
        old, new = create(first, account="team"), create(first, account="team")
        Session(first, "s", old["key"]).run("echo 1 >a")
        assert first.request("DELETE", f"/v1/keys/{old['name']}").status == 200
        refusal(Session(first, "s", old["key"]).attempt("true"), 401, "unauthorized")
        first.kill()
    with quick_service(user, state=first.state) as second:
        refusal(Session(second, "s", old["key"]).attempt("true"), 401, "unauthorized")
        assert Session(second, "s", new["key"]).output("cat a") == "1\n"
        refusal(second.request("DELETE", f"/v1/keys/{old['name']}"), 404, "not_found")


def test_no_other_key_or_member_can_see_a_session(quick):
    ours, theirs = create(quick)["key"], create(quick, admin=True)["key"]
    session = Session(quick, key=ours, member="ann")
    session.run("echo secret >a")
    turn = session.begin(open=True)["turn"]
    for key, member in [(ours, "bob"), (ours, None), (theirs, "ann"), (KEY, "ann")]:
        other = Session(quick, session.name, key, member)
        assert quick.request("GET", "/v1/sessions", None, other.headers, key).json["sessions"] == []
        for refused in (
            other.request("GET"),
            other.file("GET", "a"),
            other.file("DELETE", "a"),
            other.attempt("cat a", turn=turn),
            other.request("POST", f"/turns/{turn}/end"),
            other.request("POST", "/interrupt"),
            other.request("POST", "/suspend", {"force": True}),
            other.request("POST", "/fork", {"name": "copy"}),
            other.request("DELETE"),
        ):
            refusal(refused, 404, "not_found")
        assert other.output("ls") == ""
        other.ok("DELETE")
    assert session.output("cat a", turn=turn) == "secret\n"


@pytest.mark.parametrize(
    "fields",
    [{}, {"name": ".."}, {"name": "a/b"}, {"name": "x" * 65}]
    + [
        {"name": "a", **bad}
        for bad in ({"account": ""}, {"admin": 1}, {"tools": [1]}, {"key": "k"})
    ],
)
def test_a_malformed_key_is_not_stored(quick, fields):
    before = sql(quick, "SELECT * FROM keys")
    refusal(quick.request("POST", "/v1/keys", fields), 400, "invalid_request")
    assert sql(quick, "SELECT * FROM keys") == before


def test_a_name_in_use_leaves_its_key_as_it_was(quick):
    made = create(quick)
    refusal(
        quick.request("POST", "/v1/keys", {"name": made["name"], "admin": True}), 409, "conflict"
    )
    refusal(quick.request("GET", "/v1/keys", key=made["key"]), 403, "forbidden")
