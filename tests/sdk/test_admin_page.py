"""The admin page in Chromium. The folder browser pins its driver, and has the scenarios."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, KEY, PATIENCE, Account, Service, require
from test_e2b_sdks import HERE, NODE, REMEDY, enter_network  # noqa: F401

MODEL_PORT = "3002"  # of a network that is ours alone


@pytest.fixture
def account():
    require(shutil.which("chromium"), f"needs chromium on PATH: {REMEDY}")
    require(NODE.exists(), f"needs Node 20.18.1, or 22 or later: put one on PATH and {REMEDY}")
    require((HERE / "browser/node_modules").is_dir(), f"needs playwright-core: {REMEDY}")
    made = Account("user" if os.geteuid() else "root")
    yield made
    made.remove()


def test_an_operator_uses_the_admin_page(account, request, tmp_path):
    enter = request.getfixturevalue("enter_network")
    model = {
        "SANDBOX_LLM_PROVIDER": "openai",
        "SANDBOX_LLM_BASE_URL": f"http://127.0.0.1:{MODEL_PORT}/v1",
        "SANDBOX_LLM_MODEL": "scripted",
        "SANDBOX_LLM_API_KEY": "unused",
    }
    with Service(account, wrapper=enter, **model) as service:
        result = subprocess.run(
            [*enter, NODE, "--test-reporter=spec", HERE / "browser/admin.test.mjs"],
            env={
                "PATH": os.environ["PATH"],
                "HOME": tmp_path,
                "CHROMIUM": shutil.which("chromium"),
                "MODEL_PORT": MODEL_PORT,
                "SANDBOX_URL": service.url,
                "SANDBOX_API_KEY": KEY,
                "SCREENSHOTS": BUILD / "screenshots",
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=10 * PATIENCE,
        )
    if result.returncode != 0 or not re.search(r"pass [1-9]\d*$", result.stdout, re.MULTILINE):
        pytest.fail(result.stdout, pytrace=False)
