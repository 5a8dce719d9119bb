"""Rounds of mixed traffic, with a short rest after each, in which the service is weighed."""

import os
import time
from collections import Counter

import pytest

import nuisances
import well_behaved
from crowd import Crowd
from gauges import ALLOWANCES, Gauges, growth
from harness import wait_for

MINUTES = float(os.environ.get("BERTH_SOAK_MINUTES", 20))
ROUNDS = 10
WARMING_ROUNDS = 3  # Their sizes are not judged, since caches fill in them.
# Between rounds the pool shrinks to its three warm workers.
SETTINGS = {**nuisances.SETTINGS, "SANDBOX_BURST_IDLE_TTL_SECONDS": 2}
AT_REST = {"allocated": 3, "idle": 3, "queued": 0}
QUIET_SECONDS = 6  # Within five, spare threads end and freed memory goes back to the system.


class Soak:
    def __init__(self, service, cgroup):
        self.service = service
        self.crowd = Crowd(service, well_behaved.PARTS + nuisances.PARTS)
        self.settle()
        self.gauges = Gauges(service, cgroup)
        self.baseline = self.gauges.counts()
        self.first = self.baseline | self.gauges.sizes()
        self.peaks = Counter()
        self.rests = []

    def await_pool(self, counts):
        try:
            wait_for(lambda: counts.items() <= self.service.pool().items())
        except AssertionError:
            pytest.fail(f"the pool does not come to rest: {self.service.pool()}")

    def settle(self):
        self.await_pool(AT_REST)
        time.sleep(QUIET_SECONDS)

    def note_peaks(self):
        self.peaks |= Counter(self.gauges.counts() | self.gauges.sizes())

    def rest(self):
        # Deleting a session ends its calls, which would hide a lease that a client's going did not.
        self.await_pool({"leased": 0, "queued": 0})
        while self.crowd.litter:
            assert self.crowd.litter.pop().request("DELETE").status in (200, 404)
        self.settle()
        try:
            wait_for(lambda: not self.leftovers())
        except AssertionError:
            pytest.fail(f"left after round {len(self.rests) + 1}: {dict(self.leftovers())}")
        self.rests.append(self.gauges.counts() | self.gauges.sizes())

    def leftovers(self):
        return Counter(self.gauges.counts()) - Counter(self.baseline)

    def play_round(self):
        self.crowd.play_round(MINUTES * 60 / ROUNDS, self.note_peaks)
        if self.crowd.failures:
            first_of_each = dict(reversed(self.crowd.failures))
            pytest.fail("\n".join(first_of_each.values()), pytrace=False)
        self.rest()
        sizes = ", ".join(f"{name} {self.rests[-1][name]}" for name in ALLOWANCES)
        print(f"rest {len(self.rests)}, after {self.crowd.calls.total()} calls: {sizes} KiB")

    def growths(self):
        judged = self.rests[WARMING_ROUNDS - 1 :]
        return {name: growth([rest[name] for rest in judged]) for name in ALLOWANCES}

    def summary(self):
        calls, failed = self.crowd.calls, Counter(kind for kind, _ in self.crowd.failures)
        yield f"{'':24}{'calls':>9}{'failed':>9}"
        for kind in sorted(calls, key=lambda kind: not hasattr(well_behaved, kind)):
            yield f"{kind:24}{calls[kind]:9}{failed[kind]:9}"
        yield f"{'all':24}{calls.total():9}{failed.total():9}"
        if len(self.rests) < ROUNDS:
            return
        heads = ("first", "warm", "last", "peak", "growth", "allowed")
        yield f"\n{'sizes in KiB':24}" + "".join(f"{head:>9}" for head in heads)
        columns = (self.first, self.rests[WARMING_ROUNDS - 1], self.rests[-1], self.peaks)
        columns += (self.growths(), ALLOWANCES)
        for name in self.first:
            yield f"{name:24}" + "".join(f"{column.get(name, ''):>9}" for column in columns)
