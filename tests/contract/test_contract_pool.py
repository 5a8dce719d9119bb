"""The pool on a real Valkey. tests/test_c_programs.py runs its contract on the memory store."""

import subprocess

from harness import BUILD


def passes(name, valkey):
    program = BUILD / "tests/unit" / name
    result = subprocess.run(
        [program], env=valkey.settings(), capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert valkey.keys()


def test_valkey_keeps_the_contract(valkey):
    passes("test_pool_driver", valkey)


def test_replicas_share_one_pool(valkey):
    passes("test_pool_replicas", valkey)
