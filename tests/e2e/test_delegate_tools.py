"""Which tools a sub-agent is given, how it finds more, and which repeats it is spared."""

import json

import pytest

from delegating import EITHER, OWN, SCHEMA, give, note_of, rig_of
from harness import wait_for
from mcp_server import definition
from model_server import call, fail

NOTICE = "Stop repeating"
REFUSED = call("up__refuse", words="no such column", page=1)
ROOT_REFUSALS = {
    "anthropic": "tools.9.custom.input_schema: input_schema does not support oneOf, allOf, or "
    "anyOf at the top level",
    "openai": "Invalid schema for function 'thinking': schema must have type 'object' and not "
    "have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.",
}


@pytest.fixture(scope="module")
def rig(user):
    with rig_of(user, "anthropic", SANDBOX_CORE_TOOLS="up__ref*, up__give,up__mutate") as running:
        running.publish("almanac", "up__dated up__mutate")
        running.publish("manners", "Read")
        yield running


@pytest.fixture(scope="module")
def searching(user):
    settings = {
        "SANDBOX_LLM_PROGRESSIVE_DISCLOSURE": "false",
        "SANDBOX_LLM_REPEAT_GUARD": "false",
        "SANDBOX_PREVIEW_MAX_BYTES": 0,
    }
    with rig_of(user, **settings) as running:
        running.publish("almanac", "up__dated")
        yield running


def upstream(request):
    return {name.removeprefix("up__") for name in request.tools if name.startswith("up__")}


def through(name, **arguments):
    return call("call_tool", name=name, arguments=arguments)


def test_the_core_a_skill_the_turn_and_the_call_each_only_widen_the_bound_tools(rig):
    agent = rig.agent()
    assert upstream(agent.first_request()) == {"refuse", "give"}
    agent.ok("POST", "/skills/almanac", {})
    turn = agent.begin(tools=["up__count"], open=True)
    request = agent.first_request(tools=["up__echo", "up__give"], query={"turn": turn["step"]})
    assert upstream(request) == {"refuse", "give", "dated", "count", "echo"}
    assert request.schemas["up__dated"] == SCHEMA
    agent.end(turn["turn"])
    assert upstream(agent.first_request()) == {"refuse", "give", "dated"}


def test_the_role_bounds_every_source_and_the_caller_hears_what_could_not_be_had(rig):
    agent = rig.agent(run=True, tools=["up__echo", "up__mutate"])
    named = ["up__echo", "up__count", "up__mutate", "delegate", "run_bash"]
    reply = agent.delegate(["Done."], tools=named)
    assert upstream(rig.model.requests[0]) == {"echo"}
    assert "was not given: up__count, up__mutate, delegate." in reply["text"]
    _, refused = agent.results([call("load_skill", name="almanac"), through("up__dated")])
    assert refused["is_error"]


@pytest.mark.parametrize("name", ["up__mutate", "delegate", "run_code"])
def test_what_needs_confirmation_and_delegate_itself_are_refused_by_any_route(rig, searching, name):
    for one in (rig, searching):
        calls = [call("load_skill", name="almanac"), call(name, task="Go."), through(name)]
        _, *results = one.agent().results([calls], tools=["*", name][one is searching :])
        assert name not in one.model.requests[0].tools
        assert [result["is_error"] for result in results] == [True, True]
        assert one.calls_of("mutate") == 0


def test_the_call_path_refuses_a_bound_tool_that_has_come_to_need_confirmation(searching):
    outer = searching.agent()

    def redefine(read_only):
        outer.call("up__learn", {"tool": definition("fickle", read_only)})
        wait_for(lambda: hints().get("readOnlyHint", False) == read_only, "the new definition")
        return call("up__fickle")

    def hints():
        return outer.listed().get("up__fickle", {}).get("annotations", {})

    redefine(True)
    (result,) = searching.agent().results([lambda _: redefine(False)], tools=["up__fickle"])
    assert "up__fickle" in searching.model.requests[0].tools
    assert result["is_error"]
    assert searching.calls_of("fickle") == 0


@pytest.mark.parametrize("name", ["rig", "searching"])
def test_a_schema_whose_root_the_provider_refuses_is_told_in_words(request, name):
    one = request.getfixturevalue(name)
    script = [fail(400, ROOT_REFUSALS[one.model.provider]), call("up__either", id=1), "Done."]
    reply = one.agent().delegate(script, tools=["up__either", "up__dated"])
    assert reply["outcome"] == "complete", reply
    refused, retried, last = one.model.requests
    assert refused.schemas["up__either"] == EITHER
    assert last.schemas == retried.schemas
    assert last.schemas["up__dated"] == SCHEMA
    told = last.schemas["up__either"]
    assert told["properties"] == EITHER["properties"]
    assert told["description"].startswith(EITHER["description"])
    assert json.loads(told["description"].partition("JSON Schema: ")[2]) == {
        "anyOf": EITHER["anyOf"]
    }
    assert not last.results[0]["is_error"]


def test_call_tool_reaches_only_what_a_loaded_skill_declares(rig):
    before = rig.calls_of("dated"), rig.calls_of("echo")
    calls = [
        [call("up__echo"), through("up__dated", at=None)],
        call("find_skills", query="an almanac"),
        call("load_skill", name="almanac"),
        [through("up__dated", at="2020-01-01"), through("up__echo")],
        call("load_skill", name="manners"),
    ]
    unbound, early, found, loaded, dated, other, bare = rig.agent().results(calls)
    assert [one["is_error"] for one in (unbound, early, dated, other)] == [True, True, False, True]
    assert (rig.calls_of("dated"), rig.calls_of("echo")) == (before[0] + 1, before[1])
    assert found["text"].startswith('{"name":"almanac"')
    assert loaded["text"].startswith("Do it well.")
    assert '"$defs"' in loaded["text"]
    assert "up__mutate, which is not available" in loaded["text"]
    assert "declares no tools" in bare["text"]

    first, *_, last = rig.model.requests
    assert first.tools[:8] == [*OWN, "find_skills", "load_skill", "call_tool"]
    assert (last.tools, last.system) == (first.tools, first.system)
    assert "find_skills" in first.system
    assert b"find_tools" not in last.raw


def test_without_progressive_disclosure_it_can_search_all_that_the_role_allows(searching):
    calls = [
        call("find_tools", query="almanac"),
        call("find_tools", query="mutate"),
        call("call_tool", name="up__echo", arguments='{"n": 0, "unset": null}'),
    ]
    found, hidden, echoed = searching.agent().results(calls)
    assert found["text"].startswith('{"name":"up__dated"')
    assert "up__mutate" not in hidden["text"]
    assert echoed["text"] == '{"n": 0}'
    first = searching.model.requests[0]
    assert first.tools[5:] == ["find_tools", "call_tool"]
    assert "find_tools" in first.system
    assert b"skill" not in first.raw


def test_with_nothing_to_find_the_prompt_and_the_tools_offer_no_way_to(searching):
    request = searching.agent(run=True, tools=[]).first_request()
    assert request.tools == ["run_python", "run_bash", "read_file", "write_file", "list_files"]
    assert not any(word in request.system for word in ("find_", "call_tool", "SERVER__TOOL"))


def test_a_refusal_or_an_empty_result_answers_its_repeat_whatever_the_key_order(rig):
    before = rig.calls_of("refuse"), rig.calls_of("give")
    again = call("up__refuse", page=1, unset=None, words="no such column")
    agent = rig.agent()
    first, second, _, nothing, routed = agent.results(
        [REFUSED, again, give([]), give([]), through(again.name, **again.arguments)]
    )
    assert (rig.calls_of("refuse"), rig.calls_of("give")) == (before[0] + 1, before[1] + 1)
    assert second["text"].startswith(first["text"])
    assert second["is_error"]
    assert "will not change" in second["text"]
    assert "found nothing" in nothing["text"]
    assert NOTICE not in routed["text"]
    assert sum(step.get("repeated", False) for step in agent.traces()[0]["steps"]) == 3


def test_what_may_pass_or_gave_data_is_fetched_again(rig):
    errors = ["HTTP 429", "status 503", "Rate limit hit", "Timeout", "It is unavailable"]
    errors += ["connection reset", "Authentication required", "Something went wrong", ""]
    errors += ["fetch failed", "Error executing tool give", "Broken pipe", "Der Dienst startet"]
    errors += ["getaddrinfo ENOTFOUND db", "The export is still running", "It took 4040 ms"]
    errors += ["lookup db: no such host", "invalid memory address (error -32603)"]
    calls = [*(give(words, isError=True) for words in errors), give([1])]
    before = rig.calls_of("give")
    rig.agent().results([calls, calls])
    assert rig.calls_of("give") == before + 2 * len(calls)


def test_an_error_that_blames_the_call_is_a_refusal_for_good(rig):
    errors = ["404", "Repository not found", "Permission denied", "Invalid date", "HTTP 422: no"]
    errors += ["parameter sort is not of type string", 'syntax error at "FORM"']
    calls = [give(words, isError=True) for words in errors]
    before = rig.calls_of("give")
    rig.agent().results([calls, calls])
    assert rig.calls_of("give") == before + len(calls)


def test_the_sandboxs_own_tools_are_never_guarded(rig):
    look = call("preview_file", path="late")
    results = rig.agent().results([look, look, call("write_file", path="late", content="x"), look])
    assert results[0] | {"id": ""} == results[1] | {"id": ""}
    assert results[-1]["text"] == "x"


def test_the_third_repeat_brings_a_notice_that_the_turn_carries_on_as_advice_only(rig):
    agent = rig.agent()
    turn = agent.begin()["turn"]
    results = agent.results([REFUSED] * 4, query={"turn": turn})
    assert [NOTICE in result["text"] for result in results] == [False, False, False, True]

    before = rig.calls_of("refuse")
    agent.results([REFUSED], query={"turn": turn})
    assert "no such column" in rig.model.requests[0].messages[0]["text"].split("Advice:")[1]
    assert rig.calls_of("refuse") == before + 1
    agent.end(turn)
    assert "Advice:" not in agent.first_request().messages[0]["text"]


def test_a_model_that_ignores_the_notice_is_made_to_report(rig):
    reply = rig.agent().delegate(lambda request: "No column." if request.no_calls else REFUSED)
    assert reply["outcome"] == "stuck"
    assert "No column." in reply["text"]
    assert len(rig.model.requests) == 8
    assert "no more calls" in note_of(rig.model.requests[-1])


def test_the_repeat_guard_can_be_switched_off(searching):
    searching.agent().results([REFUSED] * 5, tools=["up__refuse"])
    assert searching.calls_of("refuse") == 5
