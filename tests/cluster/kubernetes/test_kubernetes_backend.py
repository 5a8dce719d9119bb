"""`berth controller --backend kubernetes`, through its API, against a real node."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import Account
from images import REPOSITORY
from one_node import ADDRESS, REGISTRY, eventually, name_of, run
from replicas import TOKEN, Controller

NAMESPACE = "workers"
WORKER = f"{REPOSITORY}/worker:1"
PAUSE = f"{REGISTRY}/pause:1"


class PodController(Controller):
    stamp = ""

    def ask(self, method, name="", **body):
        while True:
            path = f"/v1/workers{name and '/'}{name}?deployment=default&stamp={self.stamp}"
            response = self.request(method, path, json.dumps(body) if method == "PUT" else None)
            if response.json.get("error", {}).get("code") != "stale_stamp":
                return response
            self.stamp = response.json["stamp"]

    def workers(self):
        return set(self.ask("GET").json["workers"])

    def refusal(self, name, image=WORKER):
        response = self.ask("PUT", name, image=image)
        assert response.status == 503, response.body
        return response.json["error"]["message"]


@pytest.fixture(scope="module")
def account(node):
    """Its home is a service account's folder, with the rights that the chart gives."""
    node.make_restricted_namespace(NAMESPACE)
    for words in (
        "role pods --resource=pods --verb=create,delete,get,list",
        f"rolebinding pods --role=pods --serviceaccount={NAMESPACE}:default",
    ):
        node.kubectl("create", *words.split(), "--namespace", NAMESPACE)
    user = Account("user")
    token = node.kubectl("create", "token", "default", "--namespace", NAMESPACE).stdout
    (user.home / "token").write_text(token)
    (user.home / "namespace").write_text(NAMESPACE)
    shutil.copy(node.state / "ca.crt", user.home)
    yield user
    user.remove()


def settings_of(account, placement=None, **changes):
    if placement:
        (account.home / "pod.json").write_text(json.dumps(placement), encoding="utf-8-sig")
        changes["SANDBOX_WORKER_POD_FILE"] = account.home / "pod.json"
    return {
        "SANDBOX_KUBERNETES_URL": f"https://{ADDRESS}:6443",
        "SANDBOX_KUBERNETES_ACCOUNT_DIR": account.home,
        "SANDBOX_PYTHON_PRELOAD": "",
        **changes,
    }


def start(account, **changes):
    return PodController(account, "kubernetes", **settings_of(account, **changes))


def pods(node):
    return {name_of(pod): pod for pod in node.items("pods", NAMESPACE)}


def bystander(name, deployment, command=None):
    """A pod that the controller did not make. Without a command it is never scheduled."""
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    container = {"name": "c", "image": PAUSE, "command": command, "securityContext": security}
    labels = {"berth/deployment": deployment}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {
            "schedulerName": "default-scheduler" if command else "none",
            "restartPolicy": "Never",
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        },
    }


@contextmanager
def replaced(file, text):
    before = file.read_text()
    file.write_text(text)
    try:
        yield
    finally:
        file.write_text(before)


@pytest.fixture(autouse=True)
def no_pods_left(node):
    yield
    # In one request. kubectl would delete them one by one, five a second.
    node.kubectl("delete", f"--raw=/api/v1/namespaces/{NAMESPACE}/pods")
    eventually(lambda: not pods(node), "the pods to go")


def test_a_worker_is_a_confined_pod_of_its_name_and_is_gone_when_the_delete_returns(node, account):
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}
    node.create({"apiVersion": "node.k8s.io/v1", **runtime})
    placement = {"nodeSelector": {"kubernetes.io/os": "linux"}}
    with start(account, placement=placement, SANDBOX_WORKER_RUNTIME_CLASS="plain") as controller:
        created = controller.ask("PUT", "w-1", image=WORKER)
        assert created.status == 200, created.body
        pod = pods(node)["w-1"]
        spec = pod["spec"]
        assert created.json["address"] == f"{pod['status']['podIP']}:49900"
        assert spec["containers"][0]["resources"] == {
            "limits": {"cpu": "2", "memory": str(4 << 30)},
            "requests": {"cpu": "50m", "memory": str(256 << 20)},
        }
        scratch = {"medium": "Memory", "sizeLimit": str(2 << 30)}
        assert spec["volumes"] == [{"name": "scratch", "emptyDir": scratch}]
        assert spec["runtimeClassName"] == "plain"
        assert spec["nodeSelector"] == placement["nodeSelector"]
        assert TOKEN not in json.dumps(pod)
        assert controller.workers() == {"w-1"}
        assert controller.ask("PUT", "w-1", image=WORKER).status == 409

        assert controller.ask("DELETE", "w-1").status == 200
        assert not pods(node)
        assert controller.ask("DELETE", "w-1").status == 200


@pytest.mark.parametrize(
    ("image", "changes", "cause"),
    [
        (f"{REPOSITORY}/worker:missing", {}, "worker:missing cannot be pulled"),
        ("Not:A:Name", {}, "InvalidImageName"),
        (PAUSE, {}, "/opt/berth/guest"),
        (WORKER, {"placement": {"nodeSelector": {"no": "such"}}}, "Unschedulable"),
        (WORKER, {"placement": {"tolerations": [{"kye": "a"}]}}, "tolerations[0].kye"),
        (WORKER, {"SANDBOX_WORKER_RUNTIME_CLASS": "kata"}, 'RuntimeClass "kata" not found'),
    ],
)
def test_a_pod_that_cannot_start_is_reported_as_that_and_removed(
    node, account, image, changes, cause
):
    with start(account, **changes) as controller:
        assert cause in controller.refusal("w-2", image)
        assert not pods(node)


def test_a_full_quota_is_reported_as_that(node, account):
    node.kubectl("create", "quota", "none", "--hard=pods=0", "--namespace", NAMESPACE)
    try:
        eventually(lambda: node.items("quota", NAMESPACE)[0]["status"], "the quota to count")
        with start(account) as controller:
            assert "exceeded quota: none" in controller.refusal("w-3")
    finally:
        node.kubectl("delete", "quota", "none", "--namespace", NAMESPACE)


def test_a_delete_calls_off_a_create_that_is_waiting(node, account):
    with start(account) as controller, ThreadPoolExecutor() as threads:
        creating = threads.submit(controller.ask, "PUT", "w-4", image=WORKER)
        eventually(lambda: pods(node), "the pod")
        assert controller.ask("DELETE", "w-4").status == 200
        assert creating.result().status in (200, 503)
        assert not pods(node) and not controller.workers()


def test_a_list_spans_pages_and_another_deployments_pod_is_left_alone(node, account):
    ours = {f"w-{number}" for number in range(105)}
    node.create(bystander("theirs", "other"), *(bystander(name, "default") for name in ours))
    with start(account) as controller:
        assert controller.workers() == ours
        assert controller.ask("DELETE", "theirs").status == 200
    assert "theirs" in pods(node)


def test_a_finished_pod_is_no_worker_and_is_removed(node, account):
    node.create(bystander("w-5", "default", ["false"]))
    eventually(lambda: pods(node)["w-5"]["status"]["phase"] == "Failed", "the pod to fail")
    with start(account) as controller:
        assert not controller.workers()
    eventually(lambda: not pods(node), "the pod to go")


def test_the_token_is_read_anew_and_a_refusal_is_not_an_empty_list(account):
    with start(account) as controller:
        with replaced(account.home / "token", "expired"):
            refused = controller.ask("GET")
            assert refused.status == 503 and "401" in refused.json["error"]["message"]
            assert controller.ask("DELETE", "w-6").status == 503
        assert controller.workers() == set()


def test_a_server_that_the_accounts_authority_did_not_sign_is_not_trusted(account):
    another = run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=another"),
        *("-keyout", account.home / "another.key"),
    ).stdout
    with replaced(account.home / "ca.crt", another), start(account) as controller:
        assert "certificate" in controller.ask("GET").json["error"]["message"]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"placement": {"hostNetwork": True}}, "hostNetwork"),
        ({"placement": {"tolerations": {}}}, "tolerations"),
        ({"SANDBOX_DEPLOYMENT_ID": "a,b"}, "SANDBOX_DEPLOYMENT_ID"),
        ({"SANDBOX_KUBERNETES_URL": f"http://{ADDRESS}"}, "https://"),
        ({"SANDBOX_KUBERNETES_URL": ""}, "this is not a pod"),
        ({"SANDBOX_KUBERNETES_ACCOUNT_DIR": "/nonexistent"}, "/nonexistent/token"),
    ],
)
def test_a_bad_setting_is_refused_at_start(account, changes, complaint):
    env = settings_of(account, SANDBOX_CONTROLLER_TOKEN=TOKEN, **changes)
    done = account.berth("controller", "--backend=kubernetes", env=env)
    assert done.returncode != 0 and complaint in done.stderr
