"""Real replicas and jails, while the Valkey that holds their pool restarts."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from harness import QUICK, wait_for
from replicas import Cluster, Replica
from services import PASSWORD, Valkey

HELLO = {"language": "bash", "code": "echo hello"}


def serves(replica):
    response = replica.request("POST", "/v1/run", HELLO)
    return response.status == 200 and response.json["stdout"] == "hello\n"


def strays(replicas):
    return sum(replica.pool()["evictions"]["stray"] for replica in replicas)


def test_a_restart_keeps_the_workers_unless_the_state_is_older(account, postgres):
    with (
        Valkey() as valkey,
        Cluster(account, valkey, postgres, SANDBOX_REPLICA_TTL_SECONDS=6) as cluster,
    ):
        a, b = replicas = cluster.replicas
        assert all(map(serves, replicas))

        # Nothing is written between the dump and the end.
        valkey.call("CLIENT", "PAUSE", 60_000, "WRITE")
        valkey.call("SAVE")
        valkey.kill()
        for replica in replicas:
            response = replica.request("POST", "/v1/run", HELLO)
            assert (response.status, "Retry-After" in response.headers) == (503, True)
            assert not replica.ready
        valkey.start()
        wait_for(lambda: all(map(serves, replicas)))
        assert strays(replicas) == 0

        # Only a knows that the dump is stale, and b must not go on without its word.
        wait_for(lambda: (pool := a.pool())["idle"] == pool["allocated"])
        b.pause()
        valkey.call("SAVE")
        assert a.request("PUT", "/v1/pool/policy", {"acquire_queue_max": 7}).status == 200
        a.pause()
        valkey.kill()
        valkey.start()
        b.resume()
        wait_for(lambda: b"confirmed" in b.request("GET", "/readyz").body or "replacing" in b.log)
        a.resume()
        wait_for(lambda: all(map(serves, replicas)))
        assert strays(replicas) > 0
        assert b.pool()["policy"]["acquire_queue_max"] == 7
        assert PASSWORD not in a.log + b.log


def test_a_service_with_its_own_controller_starts_before_valkey_and_after_a_crash(account):
    with Valkey() as valkey:
        settings = QUICK | valkey.settings() | {"SANDBOX_REPLICA_TTL_SECONDS": 2}
        valkey.stop()
        with Replica(account, **settings) as service:
            assert not service.ready
            valkey.start()
            wait_for(lambda: serves(service))
            service.kill()
        with Replica(account, **settings) as service:
            assert serves(service)


@contextmanager
def relay_to(valkey, lose):
    """The URL of a relay. Once `lose` is set, it passes on the next swap, but not its reply."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((valkey.host, valkey.port)) as server, suppress(OSError):
                other = {self.request: server, server: self.request}
                doomed = False
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    if source is server and doomed:
                        return
                    if lose.is_set() and b"EVALSHA" in data and b":pool:" in data:
                        doomed = True
                        lose.clear()
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield valkey.url.replace(f":{valkey.port}/", f":{relay.server_address[1]}/")
        finally:
            relay.shutdown()


def test_a_grant_whose_reply_is_lost_is_given_back(account, valkey):
    ann = {"Berth-Member": "ann"}
    lose = threading.Event()
    settings = QUICK | valkey.settings() | {"SANDBOX_MAX_CONCURRENT_PER_MEMBER": 1}
    settings["SANDBOX_REPLICA_TTL_SECONDS"] = 600  # so that it makes no swap of its own
    with (
        relay_to(valkey, lose) as url,
        Replica(account, **settings | {"SANDBOX_REDIS_URL": url}) as service,
    ):
        wait_for(lambda: service.pool()["idle"] == 1)
        lose.set()
        assert service.request("POST", "/v1/run", HELLO, ann).status == 503
        wait_for(lambda: service.ready)
        assert service.request("POST", "/v1/run", HELLO, ann).status == 200
        wait_for(lambda: service.pool()["leased"] == 0)
