"""The pool on a real Valkey. tests/test_c_programs.py runs its contract on the memory store."""

from harness import BUILD, assert_succeeds


def passes(name, valkey):
    assert_succeeds(BUILD / "tests/unit" / name, env=valkey.settings())
    assert valkey.keys()


def test_valkey_keeps_the_contract(valkey):
    passes("test_pool_driver", valkey)


def test_replicas_share_one_pool(valkey):
    passes("test_pool_replicas", valkey)
