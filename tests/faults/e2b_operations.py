"""The operations on an E2B sandbox, in the manner of operations.py."""

from jails import unique
from operations import STATE, Operation, answer, succeeded, write
from rentals import Rental, control, refusal

FILES_ONLY = {"memory": False}
BACKGROUND = "setsid sleep 600 &>/dev/null &"


def output_unless_lost(rental, command, fault):
    """None if the fault has cost the sandbox its worker, which may show only after the reply."""
    try:
        return rental.output(command)
    except AssertionError:
        assert fault.call and not rental.is_running()
        return None


class E2bOperation(Operation):
    def __init__(self, rig):
        self.rig = rig
        with Rental(rig.service) as rental:
            self.confinement = rental.output(self.probe)
            self.old = rental.output(f"{write(1)}; {STATE}")
            self.new = rental.output(f"{write(2)}; {STATE}")
        rig.await_rest()

    def listed(self):
        return [one["sandboxID"] for one in control(self.rig.service, "GET", "/v2/sandboxes").json]

    def paused(self, how):
        rental = Rental(self.rig.service)
        rental.output(f"{write(1)}; {BACKGROUND}")
        assert rental.control("POST", "pause", how).status == 204
        return rental

    def connect(self, rental, how, fault):
        """Returns whether it was first told of lost work."""
        response = rental.control("POST", "connect", how)
        if lost := response.status == 409:
            assert fault.call and "lost its worker" in refusal(response, 409)
            response = rental.control("POST", "connect", how)
        assert response.status in (200, 201), response
        return lost

    def check_and_kill(self, rental, *states):
        assert rental.output(STATE) in states
        assert rental.output(self.probe) == self.confinement
        assert rental.control("DELETE").status == 204
        assert self.listed() == []


class E2bCreate(E2bOperation):
    involves = (*Operation.involves, "controller", "postgres")

    def attempt(self, inject):
        service, key = self.rig.service, {"Idempotency-Key": unique()}

        def create():
            return control(service, "POST", "/v2/sandboxes", {}, headers=key)

        with inject() as fault:
            response = answer(create)
        if not succeeded(response, fault):
            assert response is None or self.listed() == []
            response = create()
            assert response.status == 201, response
            assert self.listed() == [response.json["sandboxID"]]
        rental = Rental(service, response.json)
        seen = output_unless_lost(rental, self.probe, fault)
        assert seen in (self.confinement, None)
        assert rental.control("DELETE").status == (204 if seen else 404)
        assert self.listed() == []


class E2bPause(E2bOperation):
    involves = (*Operation.involves, "postgres", "s3")

    def attempt(self, inject):
        rental = self.paused({})
        assert rental.control("POST", "connect", {}).status == 201
        rental.output(write(2))
        with inject() as fault:
            response = answer(rental.control, "POST", "pause", {})
        if done := succeeded(response, fault):
            assert rental.state() == "paused"
        elif rental.is_running() and (seen := output_unless_lost(rental, STATE, fault)):
            assert seen == self.new
            assert rental.control("POST", "pause", {}).status == 204
            done = True
        # From the snapshot, and not from a parked worker. Nothing may roll back unseen.
        lost = self.connect(rental, FILES_ONLY, fault)
        assert not (done and lost)
        self.check_and_kill(rental, self.new, *[self.old] * lost)


class E2bResume(E2bOperation):
    """From the store."""

    involves, how = E2bPause.involves, FILES_ONLY

    def prepare(self):
        rental = self.paused(self.how)
        self.rig.await_pool(allocated=0)
        self.warm(1)
        return rental

    def attempt(self, inject):
        rental = self.prepare()
        with inject() as fault:
            response = answer(rental.control, "POST", "connect", {})
        assert self.rig.keep_warm(0).status == 200
        if succeeded(response, fault):
            assert output_unless_lost(rental, STATE, fault) in (self.old, None)
        elif response:
            assert rental.state() == "paused"
        self.connect(rental, {}, fault)
        self.check_and_kill(rental, self.old)


class E2bUnpark(E2bResume):
    """A resume of one whose worker is parked."""

    involves = (*Operation.involves, "postgres")

    def prepare(self):
        rental = self.paused({})
        self.rig.await_pool(parked=1, allocated=1)
        return rental


class E2bKill(E2bOperation):
    involves = ("service", "controller", "postgres")

    def attempt(self, inject):
        rental = self.paused({})
        assert rental.control("POST", "connect", {}).status == 201
        (fork,) = rental.control("POST", "fork", {}).json
        copy = Rental(self.rig.service, fork["sandbox"])
        assert copy.control("POST", "pause", FILES_ONLY).status == 204
        self.rig.await_pool(leased=1, allocated=1)
        with inject() as fault:
            response = answer(rental.control, "DELETE")
            if response and response.status == 204:
                self.rig.await_pool(allocated=0)
        if not succeeded(response, fault):
            assert rental.control("DELETE").status in (204, 404)
        assert rental.state() == 404 and not rental.is_running()
        assert not self.connect(copy, {}, fault)
        self.check_and_kill(copy, self.old)
