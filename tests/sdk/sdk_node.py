"""Running scripts in the Node that scripts/install-deps.sh chose for the SDKs."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, require
from services import REMEDY

HERE = Path(__file__).parent
NODE = ROOT / "build/tools/bin/sdk-node"


def require_packages(folder):
    """Those that the lock file in that folder pins, and a Node for them."""
    require(NODE.exists(), f"needs Node 20.18.1, or 22 or later: put one on PATH and {REMEDY}")
    require((HERE / folder / "node_modules").is_dir(), f"needs the packages of {folder}: {REMEDY}")


def run_node(enter_network, *args, service=None, **options):
    """What a script that must succeed prints. A failure also shows the log of `service`."""
    result = subprocess.run(
        [*enter_network, NODE, *args],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=10 * PATIENCE,
        **options,
    )
    if result.returncode != 0:
        log = f"\nThe service's log:\n{service.log}" if service else ""
        pytest.fail(result.stdout + log, pytrace=False)
    return result.stdout


def assert_tests_pass(enter_network, *args, **options):
    """For a script of node:test, which also exits with 0 when it has run nothing."""
    report = run_node(enter_network, "--test-reporter=spec", *args, **options)
    assert re.search(r"pass [1-9]\d*$", report, re.MULTILINE), report
