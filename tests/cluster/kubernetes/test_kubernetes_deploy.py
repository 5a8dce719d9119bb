"""What deploy.sh and the chart refuse, before any cluster is asked."""

import json
import re

import pytest

from harness import ROOT
from images import REPOSITORY
from one_node import network, registry, require_programs, run

VALUES = {
    "image": "example/service:1",
    "workers": {"image": "example/worker:1"},
    "valkey": {"url": "redis://valkey"},
    "postgres": {"url": "postgresql://postgres/berth"},
    "objectStore": {"url": "http://store/bucket"},
}


def render(values):
    require_programs("helm")
    return run(
        *("helm", "template", "berth", ROOT / "deploy/chart", "--namespace=berth"),
        *("--kube-version=1.34.0", "--values=-"),
        input=json.dumps(values),
        check=False,
    )


@pytest.mark.parametrize("option", ["--service-only", "--no-build"])
def test_a_rollout_without_the_companion_image_is_refused_before_anything_is_pushed(images, option):
    with network(), registry(images.registry_folder):
        done = images.deploy(option, REPOSITORY, "unpublished", check=False)
    assert done.returncode == 1
    assert f"{REPOSITORY}/worker:unpublished is not in the registry" in done.stderr
    assert "unpublished" not in images.digests("service")


def test_a_registry_that_is_down_is_not_taken_for_a_missing_image(images):
    with network():
        done = images.deploy("--service-only", REPOSITORY, "1", check=False)
    assert done.returncode == 1
    assert "could not ask the registry" in done.stderr and "connection refused" in done.stderr


def test_every_missing_value_is_named_at_once():
    done = render({})
    assert done.returncode == 1
    for name in ("image", "workers.image", "valkey.url", "postgres.url", "objectStore.url"):
        assert f"- set {name}" in done.stderr


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"replica": {"count": 2}}, "replica"),
        ({"controllerToken": "short"}, "16 characters"),
        ({"existingSecret": "mine"}, "valkey.url would be ignored"),
        ({"settings": {"SANDBOX_LEASE_BACKEND": "memory"}}, "the chart's to decide"),
        ({"workers": {"image": "w", "namespace": "berth"}}, "can read its secrets"),
        ({"workers": {"image": "w", "pod": {"hostNetwork": True}}}, "hostNetwork"),
    ],
)
def test_a_value_that_would_be_ignored_or_unsafe_is_refused(change, complaint):
    done = render(VALUES | change)
    assert done.returncode == 1 and complaint in done.stderr


def test_with_an_existing_secret_the_chart_makes_none():
    done = render(VALUES | {"existingSecret": "mine", "valkey": {}, "postgres": {}})
    assert done.returncode == 0, done.stderr
    assert "kind: Secret" not in done.stdout
    assert set(re.findall(r'secret(?:Key)?Ref: {name: "(\w+)"', done.stdout)) == {"mine"}


def test_the_controller_logs_as_the_replicas_do():
    done = render(VALUES | {"settings": {"SANDBOX_LOG_FORMAT": "json"}})
    deployments = [one for one in done.stdout.split("\n---\n") if "kind: Deployment" in one]
    assert ["SANDBOX_LOG_FORMAT" in one for one in deployments] == [True, True]
