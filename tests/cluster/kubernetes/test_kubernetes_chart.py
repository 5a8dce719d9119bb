"""Berth on Kubernetes, installed by deploy.sh into a namespace that enforces `restricted`."""

import base64
import http.client
import json
import re
from contextlib import ExitStack

import pytest

from harness import PATIENCE, ROOT, Service
from images import FULL, REPOSITORY
from one_node import ADDRESS, eventually, name_of, run
from services import ObjectStore, Postgres, Valkey

NAMESPACE = "berth"
WORKERS = "berth-workers"
REPLICAS = "--selector=app.kubernetes.io/component=replica"
PLACES = "/home/user /tmp /var/tmp /dev/shm"
LEAVE_TRACES = f"""
for place in {PLACES}; do echo x > $place/trace; done
setsid -f bash -c 'exec -a trace sleep 600' >/dev/null 2>&1
until grep -qsa ^trace /proc/[0-9]*/cmdline; do :; done
"""
FIND_TRACES = f"find {PLACES} -name trace; grep -lsa ^trace /proc/[0-9]*/cmdline; true"


class Client(Service):
    """The requests of harness.Service, to an address in the cluster."""

    def __init__(self, host, key, member="ann"):
        self.host, self.key, self.member = host, key, member

    def send(self, method, path, body=None):
        connection = http.client.HTTPConnection(self.host, 7710, timeout=PATIENCE)
        headers = {"Authorization": f"Bearer {self.key}", "Berth-Member": self.member}
        connection.request(method, path, body if body is None else json.dumps(body), headers)
        return connection

    def bash(self, code, **fields):
        return self.output(code, "bash", **fields).strip()


class Release:
    def __init__(self, node, images, values):
        self.node, self.images = node, images
        self.values = node.state / "values.json"
        self.values.write_text(json.dumps(values))
        node.make_restricted_namespace(NAMESPACE)
        self.deploy("1")
        self.address = node.publish_services(NAMESPACE)["berth"]
        self.await_rollout()
        self.key = self.secrets()["SANDBOX_API_KEY"]

    def deploy(self, tag, *options):
        helm_options = ("--", "--values", self.values)
        self.images.deploy(*options, REPOSITORY, tag, *helm_options, env=self.node.env)

    def helm_set(self, assignment):
        run(
            *("helm", "upgrade", "berth", ROOT / "deploy/chart", "--namespace", NAMESPACE),
            *("--reuse-values", "--set", assignment),
            env=self.node.env,
        )

    def kubectl(self, *args):
        return self.node.kubectl("--namespace", NAMESPACE, *args)

    def await_rollout(self):
        """Until the old replicas are gone, and the Service leads to the new ones alone."""
        self.kubectl("rollout", "status", "deployment", f"--timeout={PATIENCE}s")
        eventually(lambda: len(self.replicas()) == 2, "the old replicas to end")

    def secrets(self):
        (secret,) = self.node.items("secrets", NAMESPACE, REPLICAS)
        return {name: base64.b64decode(value).decode() for name, value in secret["data"].items()}

    def replicas(self):
        return self.node.items("pods", NAMESPACE, REPLICAS)

    def workers(self):
        return self.node.items("pods", WORKERS)

    def client(self, member="ann", replica=None):
        return Client(replica["status"]["podIP"] if replica else self.address, self.key, member)

    def rights(self, account, namespace):
        who = f"--as=system:serviceaccount:{NAMESPACE}:{account}"
        table = self.node.kubectl("auth", "can-i", "--list", who, "--namespace", namespace).stdout
        return {" ".join(line.split()) for line in table.splitlines()}


@pytest.fixture(scope="module")
def berth(node, images):
    with ExitStack() as stack:
        valkey, postgres, store = (
            stack.enter_context(kind(ADDRESS)) for kind in (Valkey, Postgres, ObjectStore)
        )
        keys = store.settings()
        values = {
            "valkey": {"url": valkey.url},
            "postgres": {"url": postgres.url},
            "objectStore": {
                "url": store.url,
                "accessKeyId": keys["SANDBOX_OBJECT_STORE_ACCESS_KEY_ID"],
                "secretAccessKey": keys["SANDBOX_OBJECT_STORE_SECRET_ACCESS_KEY"],
            },
            "replicas": {"count": 2, "lingerSeconds": 1},
            # With one worker, the next member is sure to get the same pod.
            "settings": {
                "SANDBOX_WARM_POOL_MIN": 1,
                "SANDBOX_POOL_MAX_ALLOCATED": 1,
                "SANDBOX_POOL_TARGET_IDLE": 0,
                "SANDBOX_ACQUIRE_WAIT_SECONDS": PATIENCE - 10,
                "SANDBOX_WORKSPACE_MAX_BYTES": 100_000_000,
            },
        }
        yield Release(node, images, values)


@pytest.fixture(autouse=True)
def logs(berth):
    """pytest shows them if the test fails."""
    yield
    print(berth.kubectl("logs", "--selector=app.kubernetes.io/name=berth", "--prefix").stdout)


def test_the_first_cell_of_the_notes_runs(berth):
    command = ("exec", "deployment/berth", "--", "berth", "run", "-c", "print(6 * 7)")
    assert berth.kubectl(*command).stdout == "42\n"
    if FULL:
        assert berth.client().output("import pandas; print(pandas.Series([2]).sum())") == "2\n"
        assert berth.client().output("console.log(6 * 7)", "javascript") == "42\n"


def test_a_session_survives_its_pod_and_the_next_member_finds_nothing_of_it(berth):
    ann, bob = berth.client("ann"), berth.client("bob")
    ann.output("import os; total = 41; open('big', 'wb').write(os.urandom(1 << 20))", session="a")
    ann.bash(LEAVE_TRACES, session="a")
    pod, digest = ann.bash("echo $HOSTNAME; sha256sum big", session="a").splitlines()
    (before,) = berth.workers()
    assert name_of(before) == pod

    berth.node.kubectl("delete", "pod", pod, "--namespace", WORKERS)

    assert ann.output("print(total + 1)", session="a") == "42\n"
    assert ann.bash("sha256sum big", session="a") == digest
    assert berth.workers()[0]["metadata"]["uid"] != before["metadata"]["uid"]
    assert bob.bash(FIND_TRACES, session="a") == ""
    assert bob.output("print('total' in dir())", session="a") == "False\n"


def test_a_pod_is_wiped_in_place_for_the_next_member(berth):
    ann, bob = berth.client("ann"), berth.client("bob")
    assert len(ann.bash(LEAVE_TRACES + FIND_TRACES, session="b").splitlines()) == 5
    (before,) = berth.workers()
    assert bob.bash(f"echo $HOSTNAME; {FIND_TRACES}") == name_of(before)
    assert berth.workers()[0]["metadata"]["uid"] == before["metadata"]["uid"]
    assert ann.bash("cat trace", session="b") == "x"


def test_code_in_a_pod_has_no_token_and_a_read_only_root(berth):
    seen = berth.client().bash(
        "id -u; grep -E 'CapEff|NoNewPrivs' /proc/self/status; touch /opt/berth/x 2>&1;"
        "ls /var/run/secrets 2>&1; env"
    )
    assert re.match(r"1000\nCapEff:\t0+\nNoNewPrivs:\t1\n.*Read-only.*\n.*No such file", seen)
    assert "KUBERNETES" not in seen and "SANDBOX_" not in seen


def test_only_the_controller_has_rights_and_only_over_pods_of_the_workers_namespace(berth):
    def granted(account, namespace):
        return berth.rights(account, namespace) - berth.rights("nobody", namespace)

    assert granted("berth-controller", WORKERS) == {"pods [] [] [create delete get list]"}
    assert not granted("berth-controller", NAMESPACE)
    assert not granted("berth", WORKERS) and not granted("berth", NAMESPACE)
    assert not berth.node.items("secrets", WORKERS)
    for replica in berth.replicas():
        assert not any("projected" in volume for volume in replica["spec"]["volumes"])
    enforcing = "--selector=pod-security.kubernetes.io/enforce=restricted"
    assert WORKERS in map(name_of, berth.node.items("namespaces", WORKERS, enforcing))


def test_the_network_policies_name_the_replicas_and_the_ports_in_use(berth):
    """This node enforces no policy, so they are only held against the pods that run."""

    def selected(namespace, selector):
        labels = ",".join(f"{k}={v}" for k, v in selector.get("matchLabels", {}).items())
        return berth.node.items("pods", namespace, f"--selector={labels}")

    berth.client().bash("true")
    for namespace, types in ((WORKERS, ["Ingress", "Egress"]), (NAMESPACE, ["Ingress"])):
        (policy,) = (one["spec"] for one in berth.node.items("networkpolicies", namespace))
        (rule,) = policy["ingress"]
        (peer,) = rule["from"]
        (guarded,) = selected(namespace, policy["podSelector"])
        (port,) = guarded["spec"]["containers"][0]["ports"]
        assert policy["policyTypes"] == types and "egress" not in policy
        assert rule["ports"] == [{"port": port["containerPort"], "protocol": "TCP"}]
        admitted = selected(NAMESPACE, peer["podSelector"])
        assert list(map(name_of, admitted)) == list(map(name_of, berth.replicas()))


def test_deleting_a_replica_commits_its_open_turn(berth):
    leaving, staying = berth.replicas()
    first, second = berth.client(replica=leaving), berth.client(replica=staying)
    turn = first.request("POST", "/v1/sessions/c/turns", {}).json["turn"]
    pod = first.bash("echo provisional > note; echo $HOSTNAME", session="c", turn=turn)

    berth.kubectl("delete", "pod", name_of(leaving))
    # So that the file can only come from a commit.
    berth.node.kubectl("delete", "pod", pod, "--namespace", WORKERS, "--ignore-not-found")

    assert second.bash("cat note", session="c") == "provisional"
    berth.await_rollout()


def test_a_missing_image_is_reported_as_that_and_a_roll_then_converges_on_a_digest(berth, images):
    ann = berth.client()
    ann.output("kept = 7", session="d")
    secrets = berth.secrets()
    missing = f"{REPOSITORY}/worker:missing"
    berth.helm_set(f"workers.image={missing}")
    berth.await_rollout()

    def refusal():
        response = ann.request("POST", "/v1/run", {"language": "bash", "code": "true"})
        assert response.status in (200, 503), response.body  # A wait that runs out is 429.
        return response.json["error"]["message"] if response.status == 503 else ""

    eventually(lambda: f"{missing} cannot be pulled" in refusal(), "the cause to be named")

    berth.deploy("2", "--service-only")
    berth.await_rollout()

    def images_in_use():
        return [pod["spec"]["containers"][0]["image"] for pod in berth.workers()]

    digests = images.digests("worker")
    assert digests["2"] != digests["1"]
    eventually(lambda: images_in_use() == [digests["2"]], "the new worker")
    eventually(lambda: not refusal(), "calls to be admitted again")
    assert ann.output("print(kept)", session="d") == "7\n"
    assert berth.secrets() == secrets
