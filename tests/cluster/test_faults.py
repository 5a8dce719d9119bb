"""Three replicas under load meet one fault after another. The last test judges the whole run."""

import pytest

from clients import BLOB, SMALL, Cell, Failed, Sandbox, Session, Turn, tolerating
from deployment import CEILING, MEMBER_CAP, Deployment, insist
from harness import wait_for
from history import check, most_held_by_member, most_workers, now


@pytest.fixture(scope="module")
def deployment():
    with Deployment() as running:
        yield running


@pytest.fixture
def cluster(deployment):
    """Whatever a test did, every client must get on again afterwards."""
    yield deployment
    try:
        deployment.heal()
        deployment.load.await_progress()
    finally:
        print(deployment.news())


def refused(action, statuses=(503,)):
    """Tries until it is refused. The checker sees to Retry-After."""

    def attempt():
        try:
            action()
        except Failed as failure:
            return failure.status in statuses and failure

    return str(wait_for(attempt, "a refusal"))


def assert_closed(cluster):
    for replica in cluster.serving:
        member = cluster.member().at(replica)
        refused(lambda member=member: member.run(Cell()))
        wait_for(lambda replica=replica: not replica.ready, "/readyz to fail")
    for replica in cluster.serving:
        with pytest.raises(Failed) as refusal:
            cluster.member().at(replica).run(Cell())
        assert refusal.value.status == 503


def test_with_no_fault_both_bounds_are_reached_and_no_call_fails(deployment):
    def bound():
        held = most_held_by_member(deployment.history).get("ann", (0, ()))[1]
        return len(most_workers(deployment.history)[1]) >= CEILING and len(held) >= MEMBER_CAP

    wait_for(lambda: all(deployment.load.succeeded.values()), "every client to succeed")
    wait_for(bound, "the ceiling and the member cap to be reached")
    wait_for(lambda: deployment.serving[0].pool()["queued"], "a call to wait")
    assert deployment.load.failures == []


def test_others_go_on_with_the_turn_and_the_sandbox_of_a_killed_replica(cluster):
    victim, heir, third = cluster.serving
    member = cluster.member()
    turn, sandbox = Turn(Session(member.at(victim))), Sandbox(member.at(victim))
    before = [turn.run(Cell(BLOB)), sandbox.run(Cell(BLOB))]
    with cluster.holding(cluster.member().at(victim).run) as abandoned:
        victim.kill()
        sandbox.member = member.at(third)
        after = [turn.run(Cell(), heir), sandbox.run(Cell())]
        assert after == before
        turn.end(third)
        sandbox.pause()
        cluster.load.sandboxes[sandbox.id] = sandbox
        wait_for(lambda: not abandoned.running, "the dead replica's worker to be deleted")
        with pytest.raises(Failed):
            abandoned.finish()


def test_a_replica_that_was_paused_past_its_lease_commits_nothing(cluster):
    sleeper, other, _ = cluster.serving
    session = Session(cluster.member())
    first = session.at(sleeper).write()
    with cluster.holding(session.at(sleeper).run, SMALL) as stale:
        cluster.pause(sleeper)
        wait_for(lambda: not stale.running, "the expired lease's worker to be deleted")
        second = insist(session.at(other).write)
        assert second.jail != first.jail and stale.cell.file not in second.digests
        sleeper.resume()
        with pytest.raises(Failed):
            stale.finish()
    assert insist(lambda: session.at(sleeper).run(Cell())).digests == second.digests


def test_while_valkey_is_down_nothing_is_admitted_and_running_work_commits(cluster):
    session = Session(cluster.member())
    with cluster.holding(session.run, BLOB) as running:
        cluster.valkey.stop()
        assert_closed(cluster)
        assert running.finish().committed
    cluster.valkey.start()
    assert cluster.valkey.keys()


def test_a_lost_keyspace_costs_this_deployment_its_workers_and_no_other(cluster):
    session = Session(cluster.member())
    before = session.write(BLOB)
    with (
        cluster.neighbour() as neighbour,
        cluster.holding(neighbour.run) as spared,
        cluster.holding(cluster.member().run) as fenced,
    ):
        jails = cluster.jails()
        cluster.flush()
        wait_for(lambda: not jails & cluster.jails(), "every old worker to be deleted")
        with tolerating(200, 502, 503):
            assert not fenced.finish()
        after = insist(lambda: session.run(Cell()))
        assert after.digests == before.digests and after.jail != before.jail
        assert spared.running and spared.finish()


def test_without_the_controller_nothing_is_admitted_and_running_work_commits(cluster):
    session = Session(cluster.member())
    with cluster.holding(session.run, BLOB) as running:
        cluster.proxy.cut = True
        assert_closed(cluster)
        assert running.finish().committed


def test_a_worker_whose_create_went_unanswered_is_deleted(cluster):
    cluster.proxy.drop_next_create_reply()
    create = wait_for(lambda: cluster.proxy.dropped, "a create")

    def deleted():
        orders = [order for order in list(cluster.history.orders) if order.worker == create.worker]
        return any(order.verb == "delete" and order.received > create.received for order in orders)

    wait_for(deleted, "its worker to be deleted")


def test_without_postgresql_output_is_returned_but_nothing_is_acknowledged(cluster):
    session = Session(cluster.member())
    session.write()
    with cluster.holding(session.run, SMALL) as running:
        cluster.postgres.stop()
        for replica in cluster.serving:
            refused(Session(cluster.member().at(replica)).write)
            wait_for(lambda replica=replica: not replica.ready, "/readyz to fail")
        assert not running.finish().committed
    cluster.postgres.start()
    insist(session.write)


def test_without_the_object_store_large_files_are_neither_acknowledged_nor_lost(cluster):
    stored, writing = Session(cluster.member()), Session(cluster.member())
    before = stored.write(BLOB)
    stored.store()
    with cluster.holding(writing.run, BLOB) as running:
        cluster.object_store.kill()
        # Now and then the load's failed commits have kept every worker first.
        refused(lambda: stored.run(Cell()), (503, 429))
        assert not running.finish().committed
    cluster.object_store.start()
    assert running.cell.file in insist(writing.write).digests
    assert insist(lambda: stored.run(Cell())).digests == before.digests


def test_a_rollout_converges_on_the_new_image_though_an_old_replica_restarts_late(cluster):
    old = cluster.serving
    session = Session(cluster.member())
    turn = Turn(session.at(old[0]))
    before = turn.run(Cell(BLOB))
    assert cluster.images() == {"worker:1"}

    cluster.image = "worker:2"
    newest = cluster.add_replica()
    with cluster.holding(cluster.member().at(newest).run) as running:
        for replica in old:
            cluster.retire(replica)
            cluster.heal()
        wait_for(lambda: "worker:2" in cluster.images(), "a worker of the new image")
        assert running.finish()
    with tolerating(409):
        turn.end(newest)
    assert session.run(Cell()).digests == before.digests

    wait_for(lambda: cluster.images() == {"worker:2"}, "the old image's workers to be replaced")
    late = cluster.add_replica(SANDBOX_WORKER_IMAGE="worker:1")
    wait_for(lambda: "worker:1" in cluster.images(), "the old replica to select its image")
    cluster.retire(late)
    wait_for(lambda: cluster.images() == {"worker:2"}, "the pool to converge again")
    converged = now()

    def ordered_since():
        orders = [order for order in list(cluster.history.orders) if order.received > converged]
        return [order.image for order in orders if order.verb == "create"]

    wait_for(lambda: len(ordered_since()) >= 2 * CEILING, "further workers")
    assert set(ordered_since()) == {"worker:2"}


def test_the_history_keeps_every_rule(deployment):
    wait_for(lambda: all(deployment.load.succeeded.values()), "every client to succeed")
    try:
        deployment.wind_down()
    finally:
        print(deployment.news())
    history = deployment.history
    assert history.orders and history.inventories and history.uses and history.writes
    breaches = check(history)
    assert not breaches, "\n".join(line for lines in breaches.values() for line in lines[:10])
