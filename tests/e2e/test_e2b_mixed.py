"""Every kind of call at once on two rentals, while an operator looks on and changes things."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import IncompleteRead

from conversations import await_no_leases
from rentals import Rental, control, frame
from running import quick_service

EXPECTED = {200, 201, 204, 404, 409, 429, 502}  # E2B's 502 says that a sandbox is not running
STREAM = {"Content-Type": "application/connect+json"}


def starting(command):
    process = {"cmd": "/bin/sh", "args": ["-c", command]}
    return "POST", "/process.Process/Start", frame({"process": process, "tag": "it"}), STREAM


def streamed(rental, *request):
    try:
        return [rental.request(*request)]
    except (IncompleteRead, ConnectionError):  # A pause cuts calls off, even before their head.
        return []


def walk_away(rental):
    with closing(rental.send(*starting("sleep 600"))):
        return [
            rental.call("process.Process/List", {}),
            rental.call(
                "process.Process/SendSignal", {"process": {"tag": "it"}, "signal": "SIGNAL_SIGKILL"}
            ),
        ]


def watch(rental):
    made = rental.call("filesystem.Filesystem/CreateWatcher", {"path": "."})
    if made.status != 200:
        return [made]
    return [
        rental.request("POST", "/files?path=a", b"1", {"Content-Type": "application/octet-stream"}),
        rental.call("filesystem.Filesystem/GetWatcherEvents", made.json),
        rental.call("filesystem.Filesystem/RemoveWatcher", made.json),
    ]


def use_a_new_key(rental):
    service, name = rental.service, uuid.uuid4().hex
    made = service.request("POST", "/v1/keys", {"name": name})
    return [
        made,
        control(service, "GET", "/v2/sandboxes", key=made.json["key"]),
        service.request("DELETE", f"/v1/keys/{name}"),
    ]


def edit_the_policy(rental):
    policy = rental.service.request("GET", "/v1/pool/policy").json
    edit = {"version": policy["version"], "warm_pool_min": policy["version"] % 2}
    return [rental.service.request("PUT", "/v1/pool/policy", edit)]


def look_on(rental):
    paths = ["/metrics", "/v1/pool", "/v1/admin/overview", "/v1/admin/sessions", "/readyz"]
    return [rental.service.request("GET", path) for path in paths]


ACTIONS = [
    walk_away,
    watch,
    use_a_new_key,
    edit_the_policy,
    look_on,
    lambda rental: streamed(rental, *starting("echo 1 >>a")),
    lambda rental: streamed(rental, "GET", "/files?path=a"),
    lambda rental: [rental.control("GET"), rental.control("GET", "metrics")],
    lambda rental: [rental.control("POST", "timeout", {"timeout": 600})],
    lambda rental: [rental.control("PUT", "network", {})],
    lambda rental: [rental.control("POST", "snapshots", {})],
    lambda rental: [rental.control("POST", "pause"), rental.control("POST", "connect")],
    lambda rental: [rental.service.request("POST", "/v1/reap", {})],
]


def test_no_mixture_of_calls_hangs_or_loses_a_rentals_files(admin):
    def client(seed):
        chance = random.Random(seed)
        for action in chance.sample(ACTIONS * 2, len(ACTIONS) * 2):
            for response in action(chance.choice(rentals)):
                assert response.status in EXPECTED, response.body

    with quick_service(admin) as service:
        with Rental(service, timeout=600) as one, Rental(service, timeout=600) as other:
            rentals = [one, other]
            for rental in rentals:
                rental.output(f"echo {rental.id} >name")
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(client, range(8)))
            for rental in rentals:
                assert rental.control("POST", "connect").status in (200, 201)
                assert rental.output("cat name") == f"{rental.id}\n"
        await_no_leases(service)
