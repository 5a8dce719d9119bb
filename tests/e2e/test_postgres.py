"""A service whose records are in PostgreSQL, and what it does when the server fails it."""

import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from conversations import Session
from harness import PATIENCE, QUICK, wait_for
from rentals import Rental, control
from replicas import Cluster
from running import quick_service, refusal
from services import PASSWORD, free_port


class Relay:
    """Stands between a service and its server. `trap(word, fault)` spoils the last flight of
    the next transaction that has the word: "unanswered" delivers it and hangs up without the
    answer, and "stalled" keeps its end back, as a replica that froze while sending would."""

    def __init__(self, postgres):
        self.server = (postgres.host, postgres.port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        self.url = postgres.url.replace(f":{postgres.port}/", f":{port}/")
        self.word = self.fault = None
        self.sprung = threading.Event()
        self.silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def trap(self, word, fault):
        self.fault, self.word = fault, word

    def _accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        seen = False
        with suppress(OSError), client, socket.create_connection(self.server) as server:
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                seen = seen or (source is client and self.word and self.word in data)
                if seen and source is client and b"COMMIT" in data:
                    self.word = None
                    self._spoil(server, data)
                    return
                if not self.silent:
                    (server if source is client else client).sendall(data)

    def _spoil(self, server, data):
        stalled = self.fault == "stalled"
        server.sendall(data[: data.index(b"COMMIT")] if stalled else data)
        self.sprung.set()
        while (answer := server.recv(1 << 20)) and b"COMMIT" not in answer:
            pass


@pytest.fixture
def account(admin):
    return admin


def refused_start(account, url):
    env = {**QUICK, "SANDBOX_STATE_DIR": account.folder(), "SANDBOX_DATABASE_URL": url}
    result = account.berth("serve", "--listen=127.0.0.1:0", env=env)
    assert result.returncode != 0
    return result.stderr


def test_a_session_outlives_the_service_and_every_outage_of_the_server(account, postgres):
    with quick_service(account, **postgres.settings()) as first:
        Session(first, "kept").output("echo one > f; head -c 99999 /dev/urandom > large")
    assert not (first.state / "data/records.db").exists()
    with quick_service(account, state=first.state, **postgres.settings()) as second:
        session = Session(second, "kept")
        assert session.output("echo two >> f; wc -c < large") == "99999\n"

        postgres.stop()
        response = session.attempt("echo lost >> f")
        message = refusal(response, 503, "unavailable")
        assert "PostgreSQL" in message and response.headers["Retry-After"]
        postgres.start()
        assert session.run("echo three >> f")["committed"]

        postgres.restart()
        assert session.read("f") == b"one\ntwo\nthree\n"
    assert PASSWORD not in message + first.log + second.log


def test_a_server_that_hangs_gives_503_until_it_answers_again(account, postgres):
    with Relay(postgres) as relay, quick_service(account, SANDBOX_DATABASE_URL=relay.url) as one:
        relay.silent = True
        assert "PostgreSQL" in refusal(one.request("GET", "/v1/sessions"), 503, "unavailable")
        relay.silent = False
        assert one.request("GET", "/v1/sessions").status == 200


def test_a_write_whose_answer_is_lost_is_looked_up_or_else_reported_as_in_doubt(account, postgres):
    with Relay(postgres) as relay, quick_service(account, SANDBOX_DATABASE_URL=relay.url) as one:
        session = Session(one)
        relay.trap(b"sandbox_commit", "unanswered")
        assert session.run("echo kept > f")["committed"] and relay.sprung.is_set()
        assert session.run("true")["committed"]

        relay.trap(b"session_insert", "unanswered")
        response = session.request("POST", "/fork", {"name": "copy"})
        assert "may or may not have been stored" in refusal(response, 503, "unavailable")
        assert Session(one, "copy").read("f") == b"kept\n"


def test_a_deletion_whose_answer_is_lost_leaves_no_worker_or_sandbox(account, postgres):
    with Relay(postgres) as relay, quick_service(account, SANDBOX_DATABASE_URL=relay.url) as one:

        def check(statement, delete):
            relay.sprung.clear()
            relay.trap(statement, "unanswered")
            assert delete().status < 300 and relay.sprung.is_set()
            wait_for(lambda: one.pool()["parked"] == one.pool()["leased"] == 0)
            assert postgres.query("SELECT id FROM sandboxes") == []

        for statement in (b"session_delete", b"sandbox_delete"):
            session = Session(one)
            session.run("touch f")
            check(statement, partial(session.request, "DELETE"))
        check(b"rental_delete", partial(Rental(one).control, "DELETE"))
        with Rental(one) as rental:
            seed = rental.control("POST", "snapshots", {}).json["snapshotID"]
        check(b"seed_delete", partial(control, one, "DELETE", f"/templates/{seed}"))


def test_a_commit_that_stalls_halfway_loses_its_locks_and_the_next_one_stores_the_work(
    account, postgres
):
    with Relay(postgres) as relay, quick_service(account, SANDBOX_DATABASE_URL=relay.url) as one:
        stalled, other = Session(one), Session(one)
        relay.trap(b"sandbox_commit", "stalled")
        with ThreadPoolExecutor() as threads:
            reply = threads.submit(stalled.run, "echo kept > f")
            assert relay.sprung.wait(PATIENCE)
            assert other.run("touch f")["committed"]
            assert not reply.result()["committed"]
        assert stalled.run("true")["committed"]
        assert stalled.read("f") == b"kept\n"


def test_replicas_start_together_on_an_empty_database_but_not_on_a_newer_one(
    account, valkey, postgres
):
    with ThreadPoolExecutor() as threads, Cluster(account, valkey, postgres, replicas=0) as cluster:
        starts = [threads.submit(cluster.add_replica, ready=False) for _ in range(3)]
        assert [start.exception() for start in starts] == [None] * 3
        assert [one.request("GET", "/v1/sessions").status for one in cluster.replicas] == [200] * 3
    postgres.query("INSERT INTO berth_format VALUES (99)")
    assert "has format 99, from a newer Berth" in refused_start(account, postgres.url)


@pytest.mark.parametrize(
    ("password", "words"),
    [
        ("secret", "Connection refused"),
        ("a@secret", "%40"),
        ("secret/a", "%2F"),
        ("secret%zz", "%25"),
    ],
)
def test_a_url_that_does_not_work_is_refused_without_its_password(account, password, words):
    said = refused_start(account, f"postgresql://berth:{password}@127.0.0.1:{free_port()}/berth")
    assert "SANDBOX_DATABASE_URL" in said and words in said and "secret" not in said
