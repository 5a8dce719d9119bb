"""The way out of a sandbox, with real clients and the hosts of internet.py."""

import base64
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile

import pytest

from conversations import sql
from harness import KEY, PATIENCE, ROOT, require, wait_for
from internet import LISTED, OTHER, OWN, PRIVATE, PUBLIC, small_internet
from pods import Pod, build_image
from rentals import Rental, control
from replicas import Cluster
from running import quick_service, refusal, wheel
from services import Postgres, Valkey

ALLOW = f"pypi,npm,apt,github,a.test,b.test:80,*.b.test,{LISTED},{OTHER}/32"
ALLOW += ",own.test,private.test,listed.test,loopback.test,nameless.test"
NOTHING = ["0.0.0.0/0"]

# Sends its argument to the proxy as it is, and prints the reply.
RAW = """import os, socket
link = socket.create_connection(("127.0.0.1", 49901))
link.sendall(os.environ["RAW"].encode())
print(link.makefile("rb").read().decode())
"""


@pytest.fixture(scope="module")
def world(root):
    folder = root.folder()
    folder.chmod(0o755)
    with small_internet(folder) as made:
        yield made


@pytest.fixture(scope="module")
def service(root, world):
    with quick_service(root, wrapper=world.wrapper, SANDBOX_ALLOW=ALLOW) as running:
        yield running


def curl(*urls):
    """Prints the status of each."""
    return "curl -sp -w '%{http_connect} ' " + " ".join(f"-o /dev/null {url}" for url in urls)


def statuses(service, *urls, **fields):
    return service.run(curl(*urls), "bash", **fields)["stdout"].split()


def metric(service, name):
    text = service.request("GET", "/metrics").body.decode()
    return int(re.search(rf"^berth_egress_{re.escape(name)} (\d+)$", text, re.MULTILINE)[1])


def put(world, path, data):
    (world.files / path).parent.mkdir(parents=True, exist_ok=True)
    (world.files / path).write_bytes(data)


def test_pip_installs_from_the_index_and_an_unlisted_host_is_refused(service, world):
    package = wheel("demo", "1.0", "answer = 42")
    put(world, f"simple/demo/{package['path']}", base64.b64decode(package["base64"]))
    service.output("pip install demo", "bash", session="pip")
    stored = service.request("POST", "/v1/sessions/pip/suspend", {"keep_memory": False})
    assert stored.status == 200
    assert service.output(
        "python3 -c 'import demo; print(demo.answer)'", "bash", session="pip"
    ) == ("42\n")

    reply = service.run("pip install -i https://unlisted.test/simple demo", "bash")
    remedy = "berth serve --allow unlisted.test"
    assert reply["exit_code"] == 1 and remedy in reply["stderr"]
    assert len(reply["notices"]) == 1 and remedy in reply["notices"][0]
    assert f"{reply['sandbox_id']}: Berth refused unlisted.test, port 443" in service.log
    assert not world.asked_for("unlisted.test")


def test_npm_installs_and_that_survives_a_resume(service, world):
    require(shutil.which("npm", path="/usr/bin:/usr/local/bin"), "needs npm in /usr")
    about = {"name": "demo", "version": "1.0.0"}
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(about), "index.js": "exports.n = 7"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    put(world, "demo.tgz", data.getvalue())
    about["dist"] = {"tarball": "https://registry.npmjs.org/demo.tgz"}
    index = {"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": about}}
    put(world, "demo", json.dumps(index).encode())

    # Node has a list of authorities of its own, which lacks the test's.
    trust = {"NODE_EXTRA_CA_CERTS": "/etc/ssl/certs/ca-certificates.crt"}
    service.output("npm install --no-audit demo", "bash", session="npm", env=trust)
    service.request("POST", "/v1/sessions/npm/suspend", {"keep_memory": False})
    assert service.output("node -p 'require(\"demo\").n'", "bash", session="npm") == "7\n"


def test_git_clones_over_tls(service, world):
    make = """git init -q repo; cd repo; echo cloned >file; git add file
        git -c user.name=a -c user.email=a@a.test commit -qm one; git update-server-info"""
    subprocess.run(["sh", "-ec", make], cwd=world.files, check=True)
    clone = "git clone -q https://github.com/repo/.git copy; cat copy/file"
    assert service.output(clone, "bash") == "cloned\n"


def test_apt_installs_under_sudo(service, world, tmp_path):
    require(shutil.which("apt-get"), "needs apt")
    about = "Package: berth-demo\nVersion: 1\nArchitecture: all\nDepends: libc6\n"
    about += "Maintainer: a <a@a.test>\nDescription: demo\n"
    for path, text in {"DEBIAN/control": about, "usr/share/berth-demo": "installed\n"}.items():
        (tmp_path / "tree" / path).parent.mkdir(parents=True)
        (tmp_path / "tree" / path).write_text(text)
    subprocess.run(["dpkg-deb", "-b", "tree", "demo.deb"], cwd=tmp_path, check=True)
    data = (tmp_path / "demo.deb").read_bytes()
    about += f"Filename: demo.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    put(world, "flat/demo.deb", data)
    put(world, "flat/Packages", about.encode())

    reply = service.run(
        """set -e; apt-get update --print-uris | grep -q InRelease
        sudo rm -f /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] http://deb.debian.org/flat ./' | sudo tee /etc/apt/sources.list
        sudo apt-get update; sudo apt-get install -y berth-demo; cat /usr/share/berth-demo""",
        "bash",
    )
    assert reply["stdout"].endswith("installed\n"), reply
    assert "warning" not in reply["stderr"]


def test_python_gets_out_and_its_own_servers_stay_its_own(service):
    code = """import http.server, threading, urllib.request
own = http.server.HTTPServer(("127.0.0.1", 8080), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
open("hello", "w").write("mine")
for site in ("http://a.test", "https://a.test", "http://localhost:8080", "http://127.0.0.1:8080"):
    print(urllib.request.urlopen(site + "/hello").read().decode().strip())"""
    assert service.output(code).split() == ["hello", "hello", "mine", "mine"]


def test_large_bodies_pass_both_ways(service, world):
    before = metric(service, 'bytes_total{direction="received"}')
    script = """set -e; head -c 3000000 /dev/urandom >data
        for url in http://a.test https://a.test; do
            curl -sS --data-binary @data $url | cmp - data
            curl -sS --data-binary @data -H 'Transfer-Encoding: chunked' $url | cmp - data
        done"""
    service.output(script, "bash")
    wait_for(lambda: metric(service, "connections") == 0)
    assert metric(service, 'bytes_total{direction="received"}') - before > 12_000_000


def test_a_listed_name_opens_neither_private_addresses_nor_the_host(service):
    cases = {
        "listed.test": "200",
        LISTED: "200",
        OTHER: "200",
        "b.test": "200",
        "b.test:8080": "403",
        PUBLIC: "403",
        "private.test": "403",
        f"own.test:{service.port}": "403",
        f"loopback.test:{service.port}": "403",
        "nameless.test": "502",
        "a.test:81": "502",
    }
    assert dict(zip(cases, statuses(service, *cases), strict=True)) == cases
    [notice] = service.run("curl private.test", "bash")["notices"]
    assert f"{PRIVATE} is a private address" in notice and f"--allow {PRIVATE}" in notice


def test_nothing_behind_a_request_reaches_the_server(service, world):
    first = "POST http://a.test/first HTTP/1.1\r\nHost: a.test\r\nConnection: keep-alive, X-Hop\r\n"
    first += "X-Hop: 1\r\nProxy-Authorization: x\r\nX-Kept: 1\r\nContent-Length: 2\r\n\r\nhi"
    second = "GET http://unlisted.test/second HTTP/1.1\r\nHost: unlisted.test\r\n\r\n"
    reply = service.output(RAW, env={"RAW": first + second})
    assert reply == "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi\n"
    fields = {"Host": "a.test", "X-Kept": "1", "Content-Length": "2", "Connection": "close"}
    assert world.asked_for("/first") == [("POST /first HTTP/1.1", fields)]
    assert not world.asked_for("/second")


def test_a_head_is_bounded_and_localhost_is_never_the_hosts(service):
    long = "GET http://a.test/ HTTP/1.1\r\nX: " + "x" * 40000
    assert re.match("HTTP/1.1 400 .*longer than 32768", service.output(RAW, env={"RAW": long}))
    local = f"CONNECT localhost:{service.port} HTTP/1.1\r\n\r\n"
    assert re.match("HTTP/1.1 403 .*the sandbox itself", service.output(RAW, env={"RAW": local}))


def test_refusals_are_all_counted_but_not_all_logged(service):
    before = metric(service, 'requests_total{outcome="refused"}')
    reply = service.run("curl -s 'http://n[1-40].test/'", "bash")
    assert metric(service, 'requests_total{outcome="refused"}') - before == 40
    assert 10 <= service.log.count(reply["sandbox_id"]) <= 20


def test_a_call_narrows_the_list_and_cannot_widen_it(service):
    assert statuses(service, "a.test", "b.test", allow=["b.test"]) == ["403", "200"]
    assert statuses(service, "a.test", allow=[]) == ["403"]
    assert statuses(service, "a.test", "unlisted.test", allow=["*.test"]) == ["200", "403"]
    for allow, why in (["unlisted.test"], "SANDBOX_ALLOW"), (["http://a"], "URL"), ([1], "string"):
        response = service.request("POST", "/v1/run", {"code": "", "allow": allow})
        assert why in refusal(response, 400, "invalid_request")


def test_a_sessions_list_holds_for_later_calls_tools_and_forks(service):
    both = "a.test", "b.test"
    assert statuses(service, *both, session="one", allow=["b.test"]) == ["403", "200"]
    assert statuses(service, *both, session="one") == ["403", "200"]
    service.request("POST", "/v1/sessions/one/suspend", {"keep_memory": False})
    arguments = {"language": "bash", "code": curl(*both)}
    assert (
        "403 200"
        in service.request("POST", "/v1/sessions/one/tools/run_code", arguments).json["text"]
    )
    assert service.request("POST", "/v1/sessions/one/fork", {"name": "two"}).status == 201
    assert statuses(service, *both, session="two") == ["403", "200"]
    assert statuses(service, *both, session="two", allow=["*"]) == ["200", "200"]


def test_a_fork_never_exists_without_the_list_of_its_source(service):
    assert statuses(service, "a.test", session="strict", allow=[]) == ["403"]
    # An outage, in which a fork that was half made could not be taken back either.
    faults = {"first": "INSERT ON ledger", "second": "DELETE ON sessions"}
    for name, event in faults.items():
        sql(
            service, f"CREATE TRIGGER {name} BEFORE {event} BEGIN SELECT RAISE(ABORT, 'fault'); END"
        )
    response = service.request("POST", "/v1/sessions/strict/fork", {"name": "half"})
    for name in faults:
        sql(service, f"DROP TRIGGER {name}")
    assert response.status >= 500
    assert service.request("GET", "/v1/sessions/half").status == 404


def test_a_terminal_gets_out(service):
    shell = service.berth("shell", "-s", "typed", stdin=b"curl -s a.test/hello | tr h j\nexit\n")
    assert "jello" in shell.stdout


def test_a_live_update_ends_only_the_connections_that_it_refuses(service):
    with Rental(service) as box:
        box.output(
            """for url in http://a.test https://a.test http://b.test; do
                name=${url//[:\\/]}
                (curl -sN $url/hold >$name; touch $name.ended) >/dev/null 2>&1 &
                until grep -qs held $name; do sleep 0.02; done
            done"""
        )
        network = {"allowOut": ["b.test"], "denyOut": NOTHING}
        assert box.control("PUT", "network", network).status == 204
        wait_for(lambda: box.output("echo *.ended") == "httpa.test.ended httpsa.test.ended\n")
        wait_for(lambda: metric(service, "connections") == 1)

        assert box.control("POST", "pause", {}).status == 204
        assert metric(service, "connections") == 0
        assert box.control("POST", "connect", {}).status == 201
        assert box.output(curl("a.test", "b.test") + "; true").split() == ["403", "200"]


def test_e2b_denies_by_address_and_an_allow_list_needs_a_denial(service):
    with Rental(service, network={"denyOut": [PUBLIC]}) as box:
        assert box.output(curl("a.test", "b.test") + "; true").split() == ["403", "200"]
        assert box.request("GET", "/", port=49901).status == 502
    with Rental(service, allow_internet_access=False, network={"allowOut": ["b.test"]}) as box:
        assert box.output(curl("a.test", "b.test") + "; true").split() == ["403", "200"]
    response = control(service, "POST", "/v2/sandboxes", {"network": {"allowOut": ["a.test"]}})
    assert response.status == 400 and "ALL_TRAFFIC" in response.json["message"]


@pytest.mark.parametrize("generation", ["e2b-2.45", "e2b-2.52"])
def test_a_program_written_for_e2b_sets_its_network(service, generation, tmp_path):
    node, sdk = ROOT / "build/tools/bin/sdk-node", ROOT / "tests/sdk"
    require(node.exists() and (sdk / generation / "node_modules").is_dir(), "needs E2B's SDKs")
    shutil.copy(sdk / "scenarios/support.mjs", tmp_path)
    shutil.copy(sdk / "scenarios/egress.mjs", tmp_path)
    (tmp_path / "node_modules").symlink_to(sdk / generation / "node_modules")
    env = {"E2B_API_URL": service.url, "E2B_SANDBOX_URL": service.url, "E2B_API_KEY": KEY}
    command = [node, "--test-force-exit", "egress.mjs"]
    result = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=5 * PATIENCE
    )
    assert result.returncode == 0 and re.search(r"pass [1-9]", result.stdout), result.stdout


def test_the_internet_is_every_public_address_within_the_limits(user, world):
    limits = {"SANDBOX_EGRESS_CONNECTIONS_PER_SANDBOX": 4, "SANDBOX_EGRESS_CONNECTIONS": 6}
    hold = """for i in 1 2 3 4 5; do
        curl -sN a.test/hold >$i 2>&1 & until [ -s $i ]; do sleep 0.02; done
    done; cat 1 2 3 4 5"""
    with quick_service(user, wrapper=world.wrapper, SANDBOX_ALLOW_INTERNET=1, **limits) as service:
        found = [statuses(service, url)[0] for url in ("unlisted.test", PUBLIC, PRIVATE, OWN)]
        assert found == ["200", "200", "403", "403"]
        with Rental(service) as first, Rental(service) as second:
            *held, last = first.output(hold).splitlines()
            assert held == ["held"] * 4 and "(SANDBOX_EGRESS_CONNECTIONS_PER_SANDBOX)" in last
            lines = second.output(hold).splitlines()
            assert lines[:2] == ["held"] * 2 and "(SANDBOX_EGRESS_CONNECTIONS)" in lines[2]
        assert metric(service, "connections") == 0


def test_a_silent_connection_is_closed(user, world):
    settings = {"SANDBOX_ALLOW": "a.test", "SANDBOX_EGRESS_IDLE_SECONDS": 1}
    with quick_service(user, wrapper=world.wrapper, **settings) as service:
        script = "for s in http https; do curl -sfo $s $s://a.test/hold || echo cut; done"
        assert service.output(script, "bash") == "cut\ncut\n"


def test_by_default_there_is_no_way_out_and_the_reply_names_the_option(user, world):
    with quick_service(user, wrapper=world.wrapper) as service:
        reply = service.run("curl -s a.test/off; curl -sS https://a.test/off", "bash")
        assert "berth serve --allow" in reply["stdout"] and "403" in reply["stderr"]
        [notice] = reply["notices"]
        assert "SANDBOX_ALLOW_INTERNET" in notice
        assert service.run(f"curl --noproxy '*' {PUBLIC}/off", "bash")["exit_code"] == 7
    assert not world.asked_for("/off")


def test_a_malformed_list_stops_the_service_from_starting(user, world):
    quick = {"SANDBOX_ZYGOTE": "false", "SANDBOX_STATE_DIR": user.folder()}
    result = user.berth("serve", "--listen=127.0.0.1:0", "--allow", "pypi,10.0.0.0/33", env=quick)
    assert result.returncode and 'SANDBOX_ALLOW: "10.0.0.0/33"' in result.stderr


def test_a_replica_that_takes_over_keeps_the_way_out_and_its_rules(user, world):
    settings = {"SANDBOX_ALLOW": "a.test,b.test", "SANDBOX_REPLICA_TTL_SECONDS": 4}
    both = curl("a.test", "b.test") + "; true"
    with (
        Valkey() as valkey,
        Postgres() as postgres,
        Cluster(user, valkey, postgres, replicas=0, **settings) as cluster,
    ):
        home, heir = (cluster.add_replica(wrapper=world.wrapper) for _ in range(2))
        turn = {"session": "moved"}
        turn["turn"] = home.request("POST", "/v1/sessions/moved/turns", {}).json["turn"]
        assert home.output(both, "bash", allow=["b.test"], **turn).split() == ["403", "200"]
        box = Rental(home, network={"allowOut": ["a.test"], "denyOut": NOTHING})
        box.output("curl -sN a.test/hold >held 2>&1 & until [ -s held ]; do sleep 0.02; done")
        home.kill()
        assert heir.output(both, "bash", **turn).split() == ["403", "200"]
        assert Rental(heir, box.access).output(both).split() == ["200", "403"]


def test_a_pods_guest_carries_connections_and_a_reset_forgets_the_service(root):
    with Pod(build_image(root.folder())) as pod:
        with pod.dial() as guest:
            guest.send("egress", {})
            assert guest.receive()[0] == "event"
            guest.output("curl -s http://a.test/from-a-pod >got 2>&1 &", "bash")
            guest.send("egress", {})
            assert [guest.receive()[0] for _ in range(2)] == ["event", "event"]
            assert guest.receive()[1].startswith(b"GET http://a.test/from-a-pod HTTP/1.1")
        with pod.reset() as guest:
            assert "SANDBOX_ALLOW_INTERNET" in guest.output("curl -s http://a.test/", "bash")
