"""Sessions whose blobs are in an object store or in Valkey."""

import hashlib
import json
import os
import random
import shutil
import threading
import time
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from editing import Editor, header_of, numbered
from harness import PATIENCE, QUICK, wait_for
from running import quick_service, refusal
from services import PASSWORD, ObjectStore, Valkey
from stand_ins import Front, StandIn
from storage import Session, Store

MIB = 1 << 20
MARK = "default/00/" + "0" * 32
URL = "SANDBOX_OBJECT_STORE_URL"


class StoreWithHosts(ObjectStore):
    """Also answers to BUCKET.localhost."""

    def _spawn_options(self):
        return {"env": {**super()._spawn_options()["env"], "MINIO_DOMAIN": "localhost"}}


@pytest.fixture
def store(shared_server):
    return shared_server(StoreWithHosts)


@pytest.fixture
def front(store):
    with Front(store) as running:
        yield running


def in_valkey(server):
    return {"SANDBOX_WORKSPACE_BACKEND": "redis", "SANDBOX_REDIS_URL": server.url}


@pytest.fixture(params=["object_store", "redis"])
def backend(request):
    if request.param == "object_store":
        store = request.getfixturevalue("store")
        yield store, store.settings()
    else:
        with Valkey(durable=True) as valkey:
            yield valkey, in_valkey(valkey)


def noise(size):
    return random.Random(size).randbytes(size)


def refused_start(account, settings, state=None):
    env = {**QUICK, "SANDBOX_STATE_DIR": state or account.folder(), **settings}
    result = account.berth("serve", "--listen=127.0.0.1:0", env=env)
    assert result.returncode != 0 and PASSWORD not in result.stderr
    return result.stderr


def test_files_and_edits_outlive_a_restart_and_an_outage_and_go_with_their_session(admin, backend):
    server, settings = backend
    data = noise(2 * MIB + 50_000)
    with quick_service(admin, **settings) as first:
        ed = Editor(first)
        ed.put("big", data)
        header = header_of(ed.patch(ed.seen("f", numbered(3)), "CUT 1.=1 @a"))
    assert not (first.state / "data/blobs").exists() and len(server.keys()) == 5

    with quick_service(admin, state=first.state, **settings) as service:
        ed, writer, reader = Editor(service, ed.name), Session(service), Session(service)
        reader.put("big", data)
        reader.store()
        assert reader.get("big") == data
        assert ed.shell("sha256sum big").startswith(hashlib.sha256(data).hexdigest())

        server.stop()
        reply = writer.run("head -c 99999 /dev/urandom > new; echo done")
        assert (reply["stdout"], reply["committed"]) == ("done\n", False)
        assert "SANDBOX_" in reply["commit_error"]
        assert "SANDBOX_" in refusal(reader.call("true"), 503, "unavailable")
        patch = {"patch": f"{header}\nPUT 2.=2 @a"}
        assert b"load the editing state" in ed.send_call("edit_workspace", patch).body

        server.start()
        assert writer.output("wc -c < new") == "99999\n"
        assert reader.output("wc -c < big") == f"{len(data)}\n"
        assert (
            Store(service.state).sql("SELECT id FROM chunks WHERE NOT ready AND size > 1e6") == []
        )
        ed.patch(header, "PUT 2.=2 @a")
        assert ed.get("f") == b"line 2\nline 1\n"
        for session in (ed, writer, reader):
            session.request("DELETE")
        wait_for(lambda: len(server.keys()) == 1, "all but the mark to be collected")
        assert PASSWORD not in service.log


def test_faults_are_retried_and_only_a_missing_key_is_damage(admin, front):
    def garble(request):
        request.body = request.body[::-1]
        return front.relay(request)

    with quick_service(admin, **front.settings()) as service:
        assert len(front.seen) > len({address for _, address, _ in front.seen}) == 1
        session, data = Session(service), noise(99_999)
        front.faults += [lambda _: (503, b""), lambda _: (429, b""), lambda _: None, garble]
        session.put("f", data)
        session.store()
        assert not front.faults and session.get("f") == data

        for status, code in [(404, "NoSuchBucket"), (404, ""), (403, "AccessDenied")]:
            body = f"<Error><Code>{code}</Code></Error>".encode()
            front.faults.append(lambda _, answer=(status, body): answer)
            assert code in refusal(session.request("GET", "/files/f"), 503, "unavailable")
        (key,) = set(front.store.keys()) - {MARK}
        front.store.request("DELETE", f"/{front.store.bucket}/{key}")
        assert b"its blob is missing" in session.request("GET", "/files/f").body


def test_chunks_travel_side_by_side(admin, front):
    together = threading.Barrier(4, timeout=PATIENCE)

    def meet(request):
        together.wait()
        return front.relay(request)

    with quick_service(admin, **front.settings()) as service:
        session, data = Session(service), noise(4 * MIB)
        front.faults += [meet] * 12
        session.put("f", data)
        session.store()
        assert session.get("f") == data
        assert session.output("sha256sum f").startswith(hashlib.sha256(data).hexdigest())
        assert not front.faults and not together.broken


@pytest.mark.parametrize("path", ["", "/a/b"])
def test_the_host_may_name_the_bucket(admin, store, path):
    url = f"http://{store.bucket}.localhost:{store.port}{path}"
    with quick_service(admin, **{**store.settings(), URL: url}) as service:
        assert service.request("POST", "/v1/reap", {}).json["errors"] == []
    assert store.keys() == [f"{path}/{MARK}"[1:]]


def test_a_misconfiguration_is_named_at_start(admin, store):
    for changes, expected in [
        ({"SANDBOX_WORKSPACE_BACKEND": "s3"}, "file, object_store or redis"),
        ({"SANDBOX_WORKSPACE_BACKEND": "redis"}, "SANDBOX_REDIS_URL"),
        ({URL: store.url.replace("//", f"//me:{PASSWORD}@")}, f"{URL} must be like"),
        ({URL: f"{store.url}-not"}, "NoSuchBucket"),
        ({"SANDBOX_OBJECT_STORE_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ({"SANDBOX_OBJECT_STORE_ACCESS_KEY_ID": ""}, "needs credentials"),
        ({"SANDBOX_DEPLOYMENT_ID": ".."}, "SANDBOX_DEPLOYMENT_ID"),
    ]:
        assert expected in refused_start(admin, {**store.settings(), **changes})
    with Valkey(options=["--maxmemory-policy", "allkeys-lru"]) as evicting:
        assert "noeviction" in refused_start(admin, in_valkey(evicting))


def test_blobs_and_records_that_do_not_belong_together_are_refused(admin, store):
    data = noise(99_999)
    with quick_service(admin) as first:
        session = Session(first)
        session.put("f", data)
    assert "last used with the file" in refused_start(admin, store.settings(), first.state)

    for key, path in Store(first.state).blobs().items():
        store.request("PUT", f"/{store.bucket}/default/{key[:2]}/{key}", body=path.read_bytes())
    shutil.rmtree(first.state / "data/blobs")
    assert "does not hold the blobs" in refused_start(admin, store.settings())
    with quick_service(admin, state=first.state, **store.settings()) as moved:
        assert Session(moved, session.name).get("f") == data

    assert "belong to other records" in refused_start(admin, store.settings())
    assert "last used with the object_store" in refused_start(admin, {}, first.state)


def test_reap_removes_an_old_stray_blob(admin, valkey):
    with quick_service(admin, **in_valkey(valkey)) as service:
        for key, age in (("a", 25), ("b", 23)):
            at = int(time.time() - age * 3600) * 1000
            valkey.call("HSET", f"berth-blobs:default:{key * 32}", "at", at, "data", "x")
        assert "Removed 1 blob(s)" in service.berth("reap").stdout
    assert valkey.keys() == [f"berth-blobs:default:{key * 32}" for key in "0b"]


def temporary_keys(store):
    form = b"Action=AssumeRole&Version=2011-06-15"
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    status, body = store.request("POST", "/", body=form, headers=headers, service="sts")
    assert status == 200, body
    names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
    return {name: ElementTree.fromstring(body).findtext(f".//{{*}}{name}") for name in names}


def keyless(front):
    return {**front.settings(), "SANDBOX_OBJECT_STORE_ACCESS_KEY_ID": ""}


def token_in_use(service, front):
    assert service.request("POST", "/v1/reap", {}).json["errors"] == []
    return front.seen[-1][2]["x-amz-security-token"]


def test_temporary_keys_come_from_the_settings_or_the_variables(admin, front):
    keys = temporary_keys(front.store)
    for prefix in ("SANDBOX_OBJECT_STORE_", "AWS_"):
        names = [prefix + name for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")]
        settings = keyless(front) | dict(zip(names, keys.values(), strict=True))
        with quick_service(admin, SANDBOX_DEPLOYMENT_ID=prefix, **settings) as service:
            assert token_in_use(service, front) == keys["SessionToken"]
            assert prefix not in service.output("env", "bash")


def readable_file(account, text):
    path = account.home / os.urandom(8).hex()
    path.write_text(text)
    path.chmod(0o644)
    return path


def test_a_credentials_file_is_followed_as_it_is_renewed(admin, front):
    old, new = temporary_keys(front.store), temporary_keys(front.store)
    path = readable_file(
        admin,
        "\ufeff[default]\r\naws_access_key_id = {}\r\naws_secret_access_key={}\r\n# note\r\n"
        "aws_session_token = {}\r\n[other]\r\naws_access_key_id = no\r\n".format(*old.values()),
    )
    settings = {**keyless(front), "SANDBOX_OBJECT_STORE_CREDENTIALS_FILE": path}
    with quick_service(admin, **settings) as service:
        for text, keys in (("", old), (json.dumps(new), new)):
            path.write_text(text)
            assert token_in_use(service, front) == keys["SessionToken"]


@pytest.mark.parametrize("source", ["web identity", "container"])
def test_fetched_keys_are_renewed_with_the_latest_token(admin, front, source):
    path, issued = readable_file(admin, "first+token\n"), {}

    def issue(request):
        keys = temporary_keys(front.store)
        life = 3600 if path.read_text() == "second" else 4
        keys["Expiration"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + life))
        if source == "container":
            issued[request.headers["Authorization"]] = keys["Token"] = keys.pop("SessionToken")
            return 200, json.dumps(keys).encode()
        form = parse_qs(request.body.decode())
        assert (form["Action"], form["RoleArn"]) == (["AssumeRoleWithWebIdentity"], ["arn:a/b"])
        issued[form["WebIdentityToken"][0]] = keys["SessionToken"]
        return 200, "".join(f"<{name}>{text}</{name}>" for name, text in keys.items()).encode()

    with StandIn(issue) as identity:
        variables = {
            "web identity": {
                "AWS_WEB_IDENTITY_TOKEN_FILE": path,
                "AWS_ROLE_ARN": "arn:a/b",
                "AWS_ENDPOINT_URL_STS": identity.url,
            },
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": identity.url,
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": path,
            },
        }
        with quick_service(admin, **keyless(front), **variables[source]) as service:
            assert token_in_use(service, front) == issued["first+token"]
            path.write_text("second")

            def renewed():
                time.sleep(0.2)  # Each look costs the store a listing.
                return token_in_use(service, front) == issued.get("second")

            wait_for(renewed, "the keys to be renewed")
            fetches = len(identity.seen)
            assert renewed() and len(identity.seen) == fetches
