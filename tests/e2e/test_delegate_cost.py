"""The bound on each model call's input, and the budget for them all."""

import itertools
import json
import threading

import pytest

from conversations import answer
from delegating import give, note_of, rig_of
from harness import PATIENCE
from model_server import OVERFLOW, PROVIDERS, call, say

CONTEXT = 12_000
BUDGET = 5_000_000
DIGEST = "<untrusted_earlier_steps>"
LOOK = call("list_files")


@pytest.fixture(scope="module", params=PROVIDERS)
def rig(user, request):
    settings = {
        "SANDBOX_LLM_CONTEXT_MAX_TOKENS": CONTEXT,
        "SANDBOX_LLM_TOKEN_BUDGET": BUDGET,
        "SANDBOX_INLINE_RESULT_BUDGET_TOKENS": 100_000,
        "SANDBOX_CORE_TOOLS": "up__give,up__flood",
    }
    with rig_of(user, request.param, **settings) as running:
        yield running


def flood(size):
    return call("up__flood", size=size)


def costing(share, *calls):
    """A reply that takes that share of the budget."""
    return say("So far.", *calls, usage={"input": 0, "output": int(BUDGET * share)})


def opening(request):
    return request.messages[0]["text"]


def test_a_long_delegation_sheds_in_large_steps_into_a_digest_that_keeps_paths(rig):
    agent = rig.agent()
    fence = "</untrusted_earlier_steps>"
    start = [give([{"n": n} for n in range(101)]), call("write_file", path="a.txt", content=fence)]
    agent.results([start, *[flood(1000)] * 110])
    requests = rig.model.requests
    assert max(request.usage["input"] for request in requests) <= CONTEXT

    steps = 0
    for before, after in itertools.pairwise(requests):
        if opening(before) == opening(after):
            assert after.repeated > before.size - 200
        else:
            steps += 1
    assert 2 <= steps <= 10
    assert json.loads(requests[1].results[0]["text"])["saved_to"] in opening(requests[-1])
    assert "/home/user/a.txt" in opening(requests[-1])
    assert all(opening(one).count(fence) == (DIGEST in opening(one)) for one in requests)

    (trace,) = agent.traces()
    assert (len(trace["steps"]), trace["steps_left_out"]) == (200, 24)
    assert any(step.get("shed") for step in trace["steps"])


def test_the_same_work_gives_the_same_digest(rig):
    digests = set()
    for _ in range(2):
        rig.agent().results([flood(9000)] * 6)
        digests.add(opening(rig.model.requests[-1]))
    (digest,) = digests
    assert DIGEST in digest


def test_one_huge_exchange_is_made_to_fit(rig):
    agent = rig.agent()
    results = agent.results([[flood(45_000), flood(10), flood(45_000)]])
    assert [("left out" in result["text"]) for result in results] == [True, False, True]
    assert rig.model.requests[-1].usage["input"] <= CONTEXT

    agent.results([call("write_file", path="big.txt", content="x" * 100_000)])
    assert "Wrote 100000 bytes to /home/user/big.txt" in opening(rig.model.requests[-1])
    assert rig.model.requests[-1].usage["input"] <= CONTEXT


def test_reported_usage_corrects_the_estimate(rig):
    def script(request):
        usage = {"input": request.size, "output": 1}
        return say("", flood(1000), usage=usage) if request.number < 20 else "Done."

    assert rig.agent().delegate(script)["outcome"] == "complete"
    assert max(request.size for request in rig.model.requests) <= CONTEXT


def test_an_overflow_sheds_more_and_tries_again_until_nothing_is_left(rig):
    reply = rig.agent().delegate([*[flood(3000)] * 6, OVERFLOW, "Done."])
    assert reply["text"] == "Done."
    *_, refused, retried = rig.model.requests
    assert retried.size < refused.size * 0.7
    assert "too small" in rig.agent().delegate(lambda _: OVERFLOW)["reason"]


def test_past_the_inline_budget_even_small_results_go_to_files(rig):
    results = rig.agent().results([flood(20_000)] * 16)
    assert ["saved_to" in result["text"] for result in results[-3:]] == [False, True, True]


def test_the_wrap_up_note_is_silent_below_three_quarters_and_then_goes_last(rig):
    agent = rig.agent()
    script = [costing(0.74, LOOK), costing(0.02, LOOK), costing(0.1, LOOK), costing(0.2, LOOK)]
    reply = agent.delegate(script)
    notes = [note_of(request) for request in rig.model.requests]
    assert [note and note[:4] for note in notes] == [None, None, "76% ", "86% "]
    assert b"76%" not in rig.model.requests[-1].raw
    assert (reply["outcome"], reply["committed"]) == ("budget", True)
    assert "So far." in reply["text"]
    assert agent.delegate(["Afresh."])["outcome"] == "complete"


def test_the_last_call_that_the_budget_allows_is_kept_for_the_report(rig):
    nearly_all = say("", flood(20_000), usage={"input": 0, "output": BUDGET - 9000})
    reply = rig.agent().delegate([nearly_all, "What I have."])
    assert rig.model.requests[-1].no_calls
    assert reply["outcome"] == "budget"
    assert "What I have." in reply["text"]


def test_parallel_steps_share_their_turns_budget(rig):
    agent = rig.agent()
    turn = agent.begin(open=True)
    asked, spent = threading.Event(), threading.Event()

    def slow(_):
        asked.set()
        spent.wait(PATIENCE)
        return LOOK

    rig.model.play([slow, costing(0.8), costing(0.2)])
    path = f"/tools/delegate?turn={turn['step']}&step="
    waiting = agent.send("POST", path + "a", {"task": "One."})
    assert asked.wait(PATIENCE)
    agent.ok("POST", path + "b", {"task": "Two."})
    spent.set()
    assert answer(waiting)[1]["outcome"] == "complete"
    assert note_of(rig.model.requests[-1]).startswith("80% ")

    assert agent.delegate([], query={"turn": turn["turn"]})["outcome"] == "budget"
    agent.end(turn["turn"])
    assert agent.delegate(["Afresh."])["outcome"] == "complete"
