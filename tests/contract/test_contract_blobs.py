"""The contract of the blobs on real servers. tests/test_c_programs.py runs it on files."""

from harness import BUILD, assert_succeeds

SUITE = BUILD / "tests/unit/test_blobs"


def test_an_object_store_keeps_the_contract(object_store):
    url = f"{object_store.url}/some/prefix"
    assert_succeeds(SUITE, env={**object_store.settings(), "SANDBOX_OBJECT_STORE_URL": url})
    keys = object_store.keys()
    assert {key[:12] for key in keys} == {"some/prefix/"}


def test_valkey_keeps_the_contract(valkey):
    assert_succeeds(
        SUITE, env={"SANDBOX_WORKSPACE_BACKEND": "redis", "SANDBOX_REDIS_URL": valkey.url}
    )
    keys = valkey.keys()
    assert {key.split(":")[0] for key in keys} == {"berth-blobs"}
