"""Real replicas and jails, while the Valkey that holds their pool restarts."""

from harness import wait_for
from replicas import QUICK, Cluster, Replica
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
        Cluster(account, valkey, postgres, SANDBOX_REPLICA_TTL_SECONDS=4) as cluster,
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
