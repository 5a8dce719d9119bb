"""Programs written for E2B, run through two generations of its published JavaScript SDKs.

Each folder e2b-* pins one generation. Each file scenarios/*.test.mjs is one case here.
"""

import json
import re
import shutil

import pytest

from harness import KEY, ROOT, Service
from sdk_node import HERE, assert_tests_pass, require_packages, run_node

GENERATIONS = {
    "e2b-2.45": {"e2b": "2.45.0", "interpreter": "2.7.1", "interpreter's e2b": "2.45.0"},
    "e2b-2.52": {"e2b": "2.52.0", "interpreter": "2.8.0", "interpreter's e2b": "2.52.0"},
}
SCENARIOS = sorted(path.name for path in HERE.glob("scenarios/*.test.mjs"))


@pytest.fixture(scope="module")
def service(admin, enter_network):
    with Service(admin, wrapper=enter_network) as running:
        yield running


@pytest.fixture(scope="module", params=GENERATIONS)
def generation(request):
    require_packages(request.param)
    return request.param


@pytest.fixture(scope="module")
def project(generation, service, tmp_path_factory):
    """The options for running Node in a project that has this generation installed."""
    project = tmp_path_factory.mktemp(generation)
    shutil.copytree(HERE / "scenarios", project, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/e2b.mjs", project)
    (project / "node_modules").symlink_to(HERE / generation / "node_modules")
    env = {"E2B_API_URL": service.url, "E2B_SANDBOX_URL": service.url, "E2B_API_KEY": KEY}
    return {"cwd": project, "env": env, "service": service}


def test_the_pinned_versions_run_with_only_loopback(generation, enter_network, project):
    found = json.loads(run_node(enter_network, "surroundings.mjs", **project))
    assert found == {"versions": GENERATIONS[generation], "interfaces": ["lo"]}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_program_written_for_e2b_works(enter_network, project, scenario):
    # After a refused call, the SDKs leave a timer that would hold Node for a minute.
    assert_tests_pass(enter_network, "--test-force-exit", scenario, **project)


def test_the_example_prints_what_its_comments_say(enter_network, project):
    promised = re.findall(r"; // (.*)", (ROOT / "examples/e2b.mjs").read_text())
    assert promised and run_node(enter_network, "e2b.mjs", **project).splitlines() == promised
