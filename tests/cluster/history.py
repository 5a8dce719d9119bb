"""What a run of the cluster was seen to do, and the rules that it must have kept.

Nothing here comes from the pool's own account of itself. The controller's traffic is noted by a
proxy, uses by the cells as they ran, and the rest by the clients. All share the kernel's clock.
"""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations


def now():
    """The clock of /proc/uptime."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass(frozen=True)
class Order:
    """A create or a delete that the controller carried out."""

    verb: str
    worker: str
    received: float
    answered: float
    image: str = ""


@dataclass(frozen=True)
class Inventory:
    workers: frozenset
    answered: float


@dataclass(frozen=True)
class Use:
    """A cell ran. Those of one `hold` (a call, a turn, a rental's run) shared a lease."""

    member: str
    sandbox: str
    hold: str
    jail: str
    began: float
    ended: float


@dataclass(frozen=True)
class Write:
    """A file, written once and never changed, that a reply said was committed."""

    subject: str
    name: str
    digest: str
    acknowledged: float


@dataclass(frozen=True)
class Read:
    subject: str
    asked: float
    digests: dict


@dataclass(frozen=True)
class Refusal:
    request: str
    status: int
    retry_after: str | None
    body: str
    answered: float = 0


@dataclass
class History:
    """Any thread may append. `orphans` has what was left, by kind, once all had been deleted."""

    ceiling: int
    member_cap: int
    orders: list = field(default_factory=list)
    inventories: list = field(default_factory=list)
    uses: list = field(default_factory=list)
    writes: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    refusals: list = field(default_factory=list)
    orphans: dict = field(default_factory=dict)


def _grouped(items, key):
    groups = defaultdict(list)
    for item in list(items):
        groups[key(item)].append(item)
    return groups


def _fullest(spans):
    """The first moment that the most names share, and those names. A span is (name, from, to)."""
    edges = sorted(edge for name, a, b in spans if a < b for edge in ((a, +1, name), (b, -1, name)))
    depth, best = defaultdict(int), (0, set())
    for moment, step, name in edges:
        depth[name] += step
        if not depth[name]:
            del depth[name]
        if len(depth) > len(best[1]):
            best = (moment, set(depth))
    return best


def _lives(history):
    """A worker counts from the receipt of its create to the confirmation of its delete."""
    for worker, orders in _grouped(history.orders, lambda order: order.worker).items():
        ends = [order.answered for order in orders if order.verb == "delete"]
        for born in (order.received for order in orders if order.verb == "create"):
            yield worker, born, min((end for end in ends if end > born), default=math.inf)


def _holds(history):
    """Each hold on a jail as one use, since it has the jail between its cells too."""
    for (hold, jail), uses in _grouped(history.uses, lambda use: (use.hold, use.jail)).items():
        began, ended = min(use.began for use in uses), max(use.ended for use in uses)
        yield Use(uses[0].member, uses[0].sandbox, hold, jail, began, ended)


def most_workers(history):
    return _fullest(_lives(history))


def most_held_by_member(history):
    return {
        member: _fullest((use.jail, use.began, use.ended) for use in uses)
        for member, uses in _grouped(_holds(history), lambda use: use.member).items()
    }


def ceiling_is_kept(history):
    listed = ((inventory.answered, inventory.workers) for inventory in history.inventories)
    for moment, workers in (most_workers(history), *listed):
        if len(workers) > history.ceiling:
            yield f"at {moment:.3f} there were {len(workers)} workers: {sorted(workers)}"


def member_cap_is_kept(history):
    for member, (moment, jails) in most_held_by_member(history).items():
        if len(jails) > history.member_cap:
            yield f"at {moment:.2f} {member} held {len(jails)} workers: {sorted(jails)}"


def _overlaps(uses):
    return [(a, b) for a, b in combinations(uses, 2) if a.began < b.ended and b.began < a.ended]


def a_worker_has_one_owner(history):
    """A reset builds a new jail, so no jail may ever serve a second sandbox."""
    for jail, uses in _grouped(_holds(history), lambda use: use.jail).items():
        if len(sandboxes := {use.sandbox for use in uses}) > 1:
            yield f"the jail {jail} served {sorted(sandboxes)}"
        for a, b in _overlaps(uses):
            yield f"the jail {jail} was held twice at once: {a} and {b}"


def a_sandbox_has_one_worker(history):
    for sandbox, uses in _grouped(history.uses, lambda use: use.sandbox).items():
        for a, b in _overlaps(uses):
            if a.jail != b.jail:
                yield f"{sandbox} ran in two jails at once: {a} and {b}"


def no_acknowledged_write_is_lost(history):
    reads = _grouped(history.reads, lambda read: read.subject)
    for write in history.writes:
        later = [read for read in reads[write.subject] if read.asked > write.acknowledged]
        if not later:
            yield f"{write} was never read back"
        for read in later:
            if (found := read.digests.get(write.name)) != write.digest:
                yield f"{write} read as {found} at {read.asked:.3f}"
                break


def refusals_are_orderly(history):
    for refusal in history.refusals:
        if refusal.status == 500:
            yield f"an outage was taken for an internal error: {refusal}"
        if refusal.status in (429, 503) and not (refusal.retry_after or "").isdigit():
            yield f"no Retry-After: {refusal}"


def nothing_is_orphaned(history):
    for kind, names in history.orphans.items():
        if names:
            yield f"{kind} left behind: {sorted(names)}"


RULES = (
    ceiling_is_kept,
    member_cap_is_kept,
    a_worker_has_one_owner,
    a_sandbox_has_one_worker,
    no_acknowledged_write_is_lost,
    refusals_are_orderly,
    nothing_is_orphaned,
)


def check(history):
    """The breaches of each rule that was broken, by its name."""
    return {rule.__name__: found for rule in RULES if (found := list(rule(history)))}
