"""The admin page in Chromium. The folder browser pins its driver, and has the scenarios."""

import os

from harness import BUILD, KEY, Service
from sdk_node import HERE, assert_tests_pass, require_packages
from services import find_program

MODEL_PORT = "3002"  # of a network that is ours alone


def test_an_operator_uses_the_admin_page(admin, enter_network, tmp_path):
    chromium = find_program("chromium")
    require_packages("browser")
    model = {
        "SANDBOX_LLM_PROVIDER": "openai",
        "SANDBOX_LLM_BASE_URL": f"http://127.0.0.1:{MODEL_PORT}/v1",
        "SANDBOX_LLM_MODEL": "scripted",
        "SANDBOX_LLM_API_KEY": "unused",
    }
    with Service(admin, wrapper=enter_network, **model) as service:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": tmp_path,
            "CHROMIUM": chromium,
            "MODEL_PORT": MODEL_PORT,
            "SANDBOX_URL": service.url,
            "SANDBOX_API_KEY": KEY,
            "SCREENSHOTS": BUILD / "screenshots",
        }
        assert_tests_pass(enter_network, HERE / "browser/admin.test.mjs", env=env)
