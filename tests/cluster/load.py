"""Clients that keep calling, whatever goes wrong."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from clients import BLOB, SMALL, Cell, Failed, Sandbox, Session, Turn, tolerating
from harness import wait_for
from history import now

# A cell mostly sleeps, so a few a second fill the pool.
SECONDS = 0.2
CALLS_PER_SESSION = 12


class Conversations:
    """One session after another, so that none grows large. Clients may share it."""

    def __init__(self, member):
        self.member = member
        self.prefix = Session(member).name
        self.calls = 0

    @property
    def current(self):
        return Session(self.member, f"{self.prefix}-{self.calls // CALLS_PER_SESSION}")


def one_offs(member):
    return lambda _: member.run(Cell(seconds=SECONDS))


def writes(conversations):
    """A step that fails is repeated in its own session, though another client may have moved on:
    a failed commit keeps its worker, which only the next call there frees."""
    session = None

    def step(dice):
        nonlocal session
        session = session or conversations.current
        if dice.random() < 0.2:
            session.upload(BLOB)
        session.write(dice.choice((SMALL, SMALL, BLOB)), SECONDS)
        conversations.calls += 1
        if dice.random() < 0.2:
            session.store()
        session = None

    return step


def turns(conversations):
    unfinished = []

    def step(dice):
        if unfinished:
            with tolerating(404):
                unfinished[0].store(force=True)
        unfinished[:] = [conversations.current]
        turn = Turn(conversations.current)
        for size in (SMALL, dice.choice((SMALL, BLOB))):
            turn.run(Cell(size, SECONDS))
        turn.end()
        unfinished.clear()
        conversations.calls += 2

    return step


def sandboxes(member, kept):
    """Every third is left paused in `kept`, and so is one that could not be read back."""
    numbers = itertools.count()

    def step(dice):
        for one in member.request("GET", "/v2/sandboxes?state=running").json:
            if one["sandboxID"] in kept:
                kept[one["sandboxID"]].pause()
            else:
                member.request("DELETE", f"/sandboxes/{one['sandboxID']}")
        sandbox = Sandbox(member)
        for size in (SMALL, BLOB):
            sandbox.run(Cell(size, SECONDS))
        sandbox.pause(keep_memory=dice.random() < 0.5)
        kept[sandbox.id] = sandbox
        if next(numbers) % 3:
            sandbox.connect()
            sandbox.run(Cell())
            kept.pop(sandbox.id).kill()

    return step


class Load:
    """Ann has more clients than her cap lets run, and all together more than the ceiling does."""

    def __init__(self, member):
        ann, bob, cy = map(member, ("ann", "bob", "cy"))
        shared = Conversations(ann)
        self.sandboxes = {}
        self.steps = {
            "ann's first runs": one_offs(ann),
            "ann's second runs": one_offs(ann),
            "ann's first writes": writes(shared),
            "ann's second writes": writes(shared),
            "bob's writes": writes(Conversations(bob)),
            "bob's turns": turns(Conversations(bob)),
            "cy's runs": one_offs(cy),
            "cy's sandboxes": sandboxes(cy, self.sandboxes),
        }
        self.succeeded = dict.fromkeys(self.steps, 0)  # when its last good step began
        self.failures = []
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(len(self.steps))
        self._clients = [self._threads.submit(self._keep_calling, name) for name in self.steps]

    def _keep_calling(self, name):
        dice = random.Random(name)
        while not self._stopping.is_set():
            began = now()
            try:
                self.steps[name](dice)
                self.succeeded[name] = began
            except Failed as failure:
                self.failures.append((name, now(), failure))
                self._stopping.wait(SECONDS)

    def _raise_surprises(self):
        for client in self._clients:
            if client.done():
                client.result()

    def await_progress(self):
        """Returns once every client has begun a new step, and finished it."""
        since = now()

        def behind():
            self._raise_surprises()
            return [name for name, began in self.succeeded.items() if began < since]

        try:
            wait_for(lambda: not behind(), "every client to succeed")
        except AssertionError as error:
            last = {name: failure for name, _, failure in list(self.failures)}
            raise AssertionError({name: last.get(name) for name in behind()}) from error

    def stop(self):
        self._stopping.set()
        self._threads.shutdown()
        self._raise_surprises()
