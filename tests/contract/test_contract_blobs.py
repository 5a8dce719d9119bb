"""The contract of the blobs on real servers. tests/test_c_programs.py runs it on files."""

import subprocess

from harness import BUILD


def keeps_the_contract(settings):
    program = BUILD / "tests/unit/test_blobs"
    result = subprocess.run([program], env=settings, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_object_store_keeps_the_contract(object_store):
    url = f"{object_store.url}/some/prefix"
    keeps_the_contract({**object_store.settings(), "SANDBOX_OBJECT_STORE_URL": url})
    keys = object_store.keys()
    assert {key[:12] for key in keys} == {"some/prefix/"}


def test_valkey_keeps_the_contract(valkey):
    keeps_the_contract({"SANDBOX_WORKSPACE_BACKEND": "redis", "SANDBOX_REDIS_URL": valkey.url})
    keys = valkey.keys()
    assert {key.split(":")[0] for key in keys} == {"berth-blobs"}
