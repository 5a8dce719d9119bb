"""Every kind of call at once on a few sessions, to find hangs and whatever is leaked."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from conversations import Session, await_no_leases, sandbox_ids, sql
from harness import wait_for
from running import quick_service

EXPECTED = {200, 201, 404, 409, 410, 429}


def whole_turn(session, chance):
    begun = session.request("POST", "/turns", {"open": chance.random() < 0.5})
    if begun.status != 201:
        return [begun]
    turn, step = begun.json["turn"], begun.json["step"]
    return [
        session.attempt("echo 1 >>a", turn=step),
        session.attempt("echo 1 >>a", turn=turn),
        session.request("POST", f"/turns/{turn}/end", {"outcome": chance.choice(["ok", "failed"])}),
    ]


def walk_away(session, _):
    with closing(session.start("sleep 600")):
        return [session.request("GET")]


ACTIONS = [
    whole_turn,
    walk_away,
    lambda session, _: [session.attempt("echo 1 >>a; sleep 0.01")],
    lambda session, _: [session.file("GET", "a")],
    lambda session, _: [session.file("DELETE", "a")],
    lambda session, _: [session.request("DELETE")],
    lambda session, _: [session.request("POST", "/interrupt")],
    lambda session, _: [session.request("POST", "/suspend", {"keep_memory": False})],
    lambda session, _: [session.request("POST", "/suspend", {"force": True})],
    lambda session, chance: [session.request("POST", "/fork", {"name": chance.choice("abc")})],
]


def test_no_mixture_of_calls_hangs_or_leaves_a_lease_or_a_sandbox_behind(user):
    def client(seed):
        chance = random.Random(seed)
        for _ in range(80):
            for response in chance.choice(ACTIONS)(Session(service, chance.choice("abc")), chance):
                assert response.status in EXPECTED, response.body

    with quick_service(user, SANDBOX_POOL_MAX_ALLOCATED=2) as service:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(client, range(8)))
        for name in "abc":
            assert Session(service, name).run("true")["committed"]
        await_no_leases(service)
        owned = {row["sandbox_id"] for row in sql(service, "SELECT sandbox_id FROM sessions")}
        wait_for(lambda: sandbox_ids(service) == owned, "every sandbox to have a session")
