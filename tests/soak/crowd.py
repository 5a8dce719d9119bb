"""Clients, each a thread that plays its stories over and over until the round ends."""

import random
import threading
import time
import traceback
import uuid
from collections import Counter
from dataclasses import dataclass

from harness import KEY, PATIENCE, Service


@dataclass
class Part:
    stories: list  # functions that take a Visit
    pause: float  # the usual seconds between two


class Visit(Service):
    """The service as one story sees it. Each is a new member, so whatever the service keeps for a
    member piles up."""

    def __init__(self, crowd, kind, seed):
        vars(self).update(vars(crowd.service))
        self.crowd, self.kind = crowd, kind
        self.random = random.Random(seed)
        self.member = f"{kind}-{uuid.uuid4().hex[:12]}"

    def send(self, method, path, body=None, headers=None, key=KEY):
        self.count()
        headers = {"Berth-Member": self.member, **(headers or {})}
        return super().send(method, path, body, headers, key)

    def count(self):
        with self.crowd.lock:
            self.crowd.calls[self.kind] += 1

    def linger(self, seconds):
        """Returns False, and at once, when the round is over."""
        return not self.crowd.over.wait(seconds)


class Crowd:
    def __init__(self, service, parts):
        self.service, self.parts = service, parts
        self.lock = threading.Lock()
        self.over = threading.Event()
        self.calls = Counter()
        self.failures = []  # (kind, traceback)
        self.played = [0] * len(parts)
        self.litter = []  # sessions whose clients have gone

    def _play(self, index):
        part = self.parts[index]
        while not self.over.is_set():
            turn = self.played[index]
            self.played[index] += 1
            story = part.stories[turn % len(part.stories)]
            visit = Visit(self, story.__name__, f"{index}/{turn}")
            try:
                story(visit)
            except Exception:
                self.failures.append((visit.kind, traceback.format_exc()[-2000:]))
            visit.linger(visit.random.uniform(0, 2 * part.pause))

    def play_round(self, seconds, each_second):
        self.over.clear()
        threads = [
            threading.Thread(target=self._play, args=(index,), daemon=True)
            for index in range(len(self.parts))
        ]
        for thread in threads:
            thread.start()
        try:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                assert self.service.process.poll() is None, self.service.log[-2000:]
                each_second()
                time.sleep(1)
        finally:
            self.over.set()
        for thread in threads:
            thread.join(3 * PATIENCE)
            assert not thread.is_alive(), "a client is stuck"
