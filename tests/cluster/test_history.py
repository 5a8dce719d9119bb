"""The checker passes a history that only just keeps each rule, and fails each doctored one."""

import pytest

from history import RULES, History, Inventory, Order, Read, Refusal, Use, Write, check


def sound():
    return History(
        ceiling=2,
        member_cap=1,
        orders=[
            Order("create", "a", 0, 1),
            Order("create", "b", 0, 1),
            Order("delete", "a", 20, 22),
            Order("create", "a", 22, 23),
            Order("delete", "b", 30, 32),
            Order("delete", "b", 31, 33),
            Order("create", "c", 32, 33),
        ],
        inventories=[Inventory(frozenset("ab"), 5)],
        uses=[
            Use("ann", "notes", "turn", "jail 1", 2, 3),
            Use("ann", "notes", "turn", "jail 1", 6, 7),
            Use("bob", "once", "call 1", "jail 2", 2, 7),
            Use("ann", "notes", "call 2", "jail 1", 7, 8),
            Use("ann", "notes", "call 3", "jail 3", 8, 9),
        ],
        writes=[Write("notes", "x", "d1", 7.5)],
        reads=[Read("notes", 7, {}), Read("notes", 8, {"x": "d1", "unacknowledged": "d2"})],
        refusals=[Refusal("run", 503, "1", ""), Refusal("run", 502, None, "")],
        orphans={"worker": []},
    )


DOCTORED = {
    "ceiling_is_kept": {
        "one more worker": ("orders", Order("create", "d", 10, 11)),
        "a name comes back": ("orders", Order("create", "b", 34, 35)),
        "a worker that nobody ordered": ("inventories", Inventory(frozenset("abd"), 6)),
    },
    "member_cap_is_kept": {
        "two calls at once": ("uses", Use("bob", "twice", "call 4", "jail 4", 6, 8)),
        "a call between a turn's cells": ("uses", Use("ann", "other", "call 4", "jail 4", 4, 5)),
    },
    "a_worker_has_one_owner": {
        "a jail is used again": ("uses", Use("cy", "other", "call 4", "jail 2", 10, 11)),
        "a second holder in a turn": ("uses", Use("ann", "notes", "call 4", "jail 1", 4, 5)),
    },
    "a_sandbox_has_one_worker": {
        "two copies run": ("uses", Use("cy", "once", "call 4", "jail 4", 3, 4)),
    },
    "no_acknowledged_write_is_lost": {
        "a file is missing": ("reads", Read("notes", 7.6, {})),
        "a file goes missing later": ("reads", Read("notes", 9, {})),
        "a file has changed": ("reads", Read("notes", 9, {"x": "d3"})),
        "nobody looked": ("writes", Write("notes", "y", "d4", 9)),
    },
    "refusals_are_orderly": {
        "an internal error": ("refusals", Refusal("run", 500, None, "")),
        "no time to come back": ("refusals", Refusal("run", 503, None, "")),
    },
}


def test_a_sound_history_passes():
    assert check(sound()) == {}


@pytest.mark.parametrize(
    ("rule", "kind", "event"),
    [
        pytest.param(rule, *change, id=name)
        for rule, changes in DOCTORED.items()
        for name, change in changes.items()
    ],
)
def test_one_event_more_breaks_just_its_rule(rule, kind, event):
    history = sound()
    getattr(history, kind).append(event)
    assert list(check(history)) == [rule]


def test_a_worker_counts_until_its_delete_is_confirmed():
    history = sound()
    history.orders[-1] = Order("create", "c", 31, 33)
    assert list(check(history)) == ["ceiling_is_kept"]


def test_an_orphan_is_named():
    history = sound()
    history.orphans["blob"] = ["8d41"]
    assert check(history) == {"nothing_is_orphaned": ["blob left behind: ['8d41']"]}


def test_every_rule_has_a_history_that_breaks_it():
    assert {rule.__name__ for rule in RULES} == {*DOCTORED, "nothing_is_orphaned"}
