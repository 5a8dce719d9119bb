"""What a model server is sent, and what Berth makes of its replies, seen through `delegate`."""

import http.client
import json
import time
from contextlib import closing, contextmanager
from email.utils import formatdate
from itertools import pairwise

import pytest

from harness import PATIENCE, QUICK, Service, wait_for
from mcp_server import HttpServer, definition, write_config
from model_server import (
    DROP,
    HANG,
    KEY,
    MODEL,
    OVERFLOW,
    PROVIDERS,
    ModelServer,
    call,
    fail,
    say,
    verbatim,
)
from toolbox import Tools

AT_ONCE = {"retry-after-ms": "0"}
BUDGET = 2_000_000
TASK = {"task": "Count the sheep."}
SCHEMA = {
    "type": "object",
    "properties": {"n": {"$ref": "#/$defs/n"}, "tag": {"anyOf": [{"enum": ["é", None]}]}},
    "$defs": {"n": {"type": "number", "minimum": 0.1}},
    "additionalProperties": False,
}


class Agent:
    def __init__(self, model, service):
        self.model, self.service, self.tools = model, service, Tools(service)

    def delegate(self, *script):
        """The `done` event, with `progress` and the whole `trace`. It must use up the script."""
        self.model.play(script)
        with self.events() as events:
            *progress, done = events
        assert self.model.violations == []
        assert len(self.model.requests) == len(script), done
        done["progress"] = "\n".join(event.get("message", "") for event in progress)
        done["trace"] = self.traces()[0]
        return done

    def answer(self, *script):
        done = self.delegate(*script)
        assert done["outcome"] == "complete", done
        return done["text"]

    def failure(self, *script):
        done = self.delegate(*script)
        assert (done["outcome"], done["is_error"]) == ("failed", True), done
        return done["text"]

    @contextmanager
    def events(self):
        path, accept = f"{self.tools.path}/tools/delegate", {"Accept": "application/x-ndjson"}
        with (
            closing(self.service.send("POST", path, TASK, accept)) as connection,
            connection.getresponse() as response,
        ):
            assert response.status == 200, response.read()
            yield map(json.loads, response)

    def traces(self):
        return self.tools.ok("GET", "/traces")["traces"]

    @property
    def last(self):
        return self.model.requests[-1]


@contextmanager
def serving(user, model, **settings):
    with Service(user, **{**QUICK, **model.settings, **settings}) as service:
        yield Agent(model, service)


def make_agent(user, provider):
    tools = [definition("typed", inputSchema=SCHEMA), definition("bare")]
    with ModelServer(provider) as model, HttpServer(tools=tools) as upstream:
        settings = {
            "SANDBOX_MCP_CONFIG": write_config(user, up={"url": upstream.url}),
            "SANDBOX_CORE_TOOLS": "up__typed,up__bare,up__echo",
        }
        with serving(user, model, **settings) as running:
            wait_for(lambda: "up__echo" in running.tools.listed(), "the upstream tools")
            yield running


@pytest.fixture(scope="module")
def openai(user):
    yield from make_agent(user, "openai")


@pytest.fixture(scope="module")
def anthropic(user):
    yield from make_agent(user, "anthropic")


@pytest.fixture(params=PROVIDERS)
def agent(request):
    return request.getfixturevalue(request.param)


def echo(n):
    return call("up__echo", n=n)


def chat(finish="stop", **message):
    return verbatim({"choices": [{"message": message, "finish_reason": finish}]})


def function(arguments, name="up__echo", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def test_parallel_calls_get_their_results_in_order_with_failures_marked(agent):
    assert "Seven." in agent.answer(say("Hm.", echo(1), call("no such.tool"), echo(2)), "Seven.")
    *_, said, first, second, third = agent.last.messages
    assert said["text"] == "Hm."
    assert [made["id"] for made in said["calls"]] == [first["id"], second["id"], third["id"]]
    assert [result["is_error"] for result in agent.last.results] == [False, True, False]
    assert '"n": 1' in first["text"] and '"n": 2' in third["text"]


def test_any_text_goes_there_and_back(agent):
    text = 'a "quote", \\, \x00, \x1b, \u2028 and 🐑'
    agent.answer(say(text, echo(text)), "Done.")
    said = agent.last.messages[-2]
    assert (said["text"], said["calls"][0]["arguments"]) == (text, {"n": text})


def test_blank_words_are_not_sent_back(agent):
    agent.answer(say(" \n", echo(1), thinking="Well."), say("\n", echo(2)), "Done.")
    assert [m["text"] for m in agent.last.messages if m["role"] == "assistant"] == ["", ""]


def test_schemas_go_whole(agent):
    agent.answer("Done.")
    assert agent.last.schemas["up__typed"] == SCHEMA
    assert agent.last.schemas["up__bare"]["type"] == "object"


def test_each_request_begins_with_the_whole_of_the_one_before(agent):
    agent.answer(echo(1), [echo(2), echo(3)], echo(4), "Done.")
    requests = agent.model.requests
    for before, after in pairwise(requests):
        plain = before.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"")
        assert after.repeated >= len(plain.rstrip(b"]}"))


def test_each_call_reads_all_that_the_one_before_cached_even_behind_many_blocks(anthropic):
    anthropic.answer(echo(0), [echo(n) for n in range(1, 13)], echo(13), "Done.")
    usages = [request.usage for request in anthropic.model.requests]
    for before, after in pairwise(usages):
        assert after["cache_read"] == before["cache_read"] + before["cache_written"]
        assert after["cache_written"] > 0


def test_input_includes_cached_tokens_on_both_providers(agent):
    tokens = agent.delegate(echo(1), echo(2), "Done.")["trace"]["tokens"]
    assert tokens == {kind: sum(r.usage[kind] for r in agent.model.requests) for kind in tokens}
    assert tokens["cache_read"] > 0


@pytest.mark.parametrize("usage", [False, {"input": -5, "output": 10**30}])
def test_usage_that_is_missing_or_absurd_is_estimated(agent, usage):
    tokens = agent.delegate(say("Done.", usage=usage))["trace"]["tokens"]
    assert tokens["input"] == agent.last.size // 4 + 1
    assert 0 < tokens["output"] < 200


def test_a_refusal_is_an_outcome_and_its_calls_do_not_run(agent):
    done = agent.delegate(say("No.", echo(1), stop="refused"))
    assert done["outcome"] == "refused"
    assert [step["kind"] for step in done["trace"]["steps"]] == ["model"]


def test_a_call_that_was_cut_short_does_not_run(agent):
    agent.answer(say("", echo(1), stop="cut"), "Done.")
    assert '"n": 1' not in "".join(result["text"] for result in agent.last.results)


def test_reasoning_goes_back_to_the_model_but_not_to_the_caller(agent):
    text = agent.answer(say("", echo(1), thinking="Ponder."), say("Done.", thinking="Ponder."))
    assert b'"Ponder."' in agent.last.raw
    assert "Ponder" not in text


def test_thinking_keeps_its_place_among_the_calls(anthropic):
    blocks = [
        {"type": "thinking", "thinking": "ab", "signature": "ba"},
        {"type": "tool_use", "id": "one", "name": "up__echo", "input": {}},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "And:"},
        {"type": "tool_use", "id": "two", "name": "up__echo", "input": {"n": 1}},
    ]
    anthropic.answer(verbatim({"content": blocks, "stop_reason": "tool_use"}), "Done.")
    assert anthropic.last.body["messages"][1]["content"] == blocks


def test_reasoning_that_the_server_does_not_take_is_left_out(agent):
    objection = fail(400, "property 'reasoning_content' is unsupported")
    agent.answer(say("", echo(1), thinking="Ponder."), objection, "Done.")
    assert b"Ponder" not in agent.last.raw


def test_the_quirks_of_local_servers_are_ordinary_input(openai):
    signature = {"google": {"thought_signature": "opaque"}}
    calls = [
        function({"n": 1}),
        function('{"n": 2}', id="same", extra_content=signature),
        function('{"n": 3}', id="same"),
        function("", id=""),
        function(None, id=7),
        function('{"n": ', id="broken"),
        function("[1]"),
        function("{}", name=None),
    ]
    parts = [{"type": "thinking"}, {"type": "text", "text": "<think>Ponder.</think>\n\nDone."}]
    text = openai.answer(
        chat(content=None, tool_calls=calls),
        chat(None, tool_calls=[function('{"n": 4}', id="same")]),
        chat(content=parts, tool_calls=None),
    )
    results = openai.model.requests[1].results
    assert [result["is_error"] for result in results] == [False] * 5 + [True] * 3
    assert all(f'"n": {n + 1}' in results[n]["text"] for n in range(3))
    assert openai.last.body["messages"][2]["tool_calls"][1]["extra_content"] == signature
    assert "Done." in text and "Ponder" not in text


def test_a_number_or_a_byte_that_cannot_be_read_costs_only_its_call(anthropic):
    use = b'{"type":"tool_use","id":"a","name":"up__echo","input":{"n":1e999}}'
    anthropic.answer(
        verbatim(b'{"content":[{"type":"text","text":"\xff\\ud800"},%s]}' % use), "Done."
    )
    assert anthropic.last.messages[-2]["text"] == "\ufffd\ufffd"
    assert anthropic.last.results[0]["is_error"]


def test_the_limit_on_output_is_renamed_when_the_server_asks(openai):
    words = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    openai.answer(fail(400, words), echo(1), "Done.")
    bodies = [request.body for request in openai.model.requests]
    assert [body.get("max_completion_tokens") for body in bodies] == [None, 8192, 8192]


def test_the_room_for_the_reply_gives_way_in_a_small_context(openai):
    words = "'max_tokens' is too large: 8192. This model's maximum context length is 8192 tokens"
    openai.answer(fail(400, words), "Done.")
    assert openai.last.body["max_tokens"] == 4096


def vllm(words):
    return verbatim({"object": "error", "message": words, "code": 400}, 400)


def overflows(agent, error):
    """Whether the error makes the next request smaller."""
    agent.answer(*(echo(f"{n}" * 3000) for n in range(4)), error, "Done.")
    return agent.last.size < agent.model.requests[-2].size


def test_each_provider_s_overflow_is_recognised(agent):
    assert overflows(agent, OVERFLOW)


@pytest.mark.parametrize(
    "error",
    [
        vllm("This model's maximum context length is 4096 tokens. However, your request has 5000"),
        vllm("The decoder prompt (length 5000) is longer than the maximum model length of 4096."),
        fail(400, "request (4476 tokens) exceeds the available context size (4096 tokens)"),
        fail(500, "Context size has been exceeded."),
        verbatim({"error": "the input length exceeds the context length"}, 400),
        verbatim(b"<html>Request Entity Too Large</html>", 413),
        fail(429, "Request too large for this model on tokens per min (TPM)"),
    ],
)
def test_other_servers_overflows_are_recognised(openai, error):
    assert overflows(openai, error)


def test_errors_that_may_pass_are_tried_again_with_the_same_bytes(agent):
    done = agent.delegate(
        fail(429, "Slow down.", {"Retry-After": "0"}),
        fail(529, headers={"Retry-After": formatdate(0, usegmt=True)}),
        fail(408, headers={"retry-after-ms": "1.5", "Retry-After": "99999"}),
        fail(500, headers=AT_ONCE),
        verbatim(b"<html>Bad Gateway</html>", 502, AT_ONCE),
        verbatim({"error": {"code": 503, "message": "No upstream."}}, 200, AT_ONCE),
        "Done.",
    )
    assert done["outcome"] == "complete"
    assert "Slow down." in done["progress"]
    assert len({request.raw for request in agent.model.requests}) == 1


def test_a_broken_connection_is_tried_again(openai):
    half = verbatim(b'{"choi', headers={"Content-Length": 100, "Connection": "close"})
    assert "Done." in openai.answer(half, echo(1), DROP, "Done.")


def test_a_server_that_never_replies_is_named_with_its_setting(openai):
    text = openai.failure(DROP, DROP, DROP)
    assert openai.model.url in text and "SANDBOX_LLM_BASE_URL" in text


def test_attempts_are_limited(openai):
    assert "after 8 attempts" in openai.failure(*[fail(503, headers=AT_ONCE)] * 8)


@pytest.mark.parametrize(
    "after",
    ["3600", "1e300", formatdate(time.time() + 86400, usegmt=True)],
    ids=["seconds", "huge", "date"],
)
def test_a_wait_past_the_deadline_is_not_begun(openai, after):
    assert "no time is left" in openai.failure(fail(429, headers={"Retry-After": after}))


QUOTA = {"error": {"message": "You exceeded your current quota.", "code": "insufficient_quota"}}
SPEND_CAP = {"error": {"message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}}
FINAL = {
    "SANDBOX_LLM_API_KEY": fail(401),
    "exceeded your current quota": verbatim(QUOTA, 429, AT_ONCE),
    "belongs to": verbatim(SPEND_CAP, 429, AT_ONCE),
    "SANDBOX_LLM_MODEL": fail(404, "model not found"),
    "SANDBOX_LLM_MAX_OUTPUT_TOKENS": fail(400, "max_tokens: 8192 > 4096"),
    "Not again.": fail(500, "Not again.", {"x-should-retry": "false"}),
    "redirects are not followed": fail(307, headers={"Location": "/v1/elsewhere"}),
    "SANDBOX_LLM_PROVIDER": verbatim(b"<html>Welcome</html>"),
    "larger than 16 MiB": verbatim(b" " * (16 * 2**20 + 1)),
    "more than 512 calls": [echo(1)] * 513,
}


@pytest.mark.parametrize("words", FINAL)
def test_an_error_that_cannot_pass_ends_it_at_once_and_says_why(agent, words):
    assert words in agent.failure(FINAL[words])


@pytest.mark.parametrize("padding", [0, 490])
def test_the_key_is_never_shown_even_if_the_server_quotes_it(agent, padding):
    words = f"{'.' * padding}{KEY} is wrong"
    done = agent.delegate(fail(500, words, AT_ONCE), fail(401, words))
    assert "[key]" in done["text"]
    assert KEY[:9] not in json.dumps(done) + agent.service.log


@pytest.mark.parametrize("reply", [HANG, fail(429, headers={"Retry-After": "500"})])
def test_hanging_up_ends_a_call_or_a_wait(openai, reply):
    before = openai.traces()[:1]
    openai.model.play([reply])
    path = f"{openai.tools.path}/tools/delegate"
    with closing(openai.service.send("POST", path, TASK)):
        wait_for(lambda: openai.model.requests, "the request")
    wait_for(lambda: openai.traces()[:1] != before, "the trace")
    assert openai.traces()[0]["outcome"] == "cancelled"
    assert reply is not HANG or openai.last.abandoned.wait(PATIENCE)


def leaving(tokens, of):
    """A reply that spends the rest of the budget, but for `tokens` or else one more call."""

    def reply(request):
        given = request.size // 4
        spent = of - (tokens or given * 8 // 5)
        return say("", call("none"), usage={"input": given, "output": spent - given})

    return reply


def test_the_note_joins_the_last_result_if_no_user_may_follow_that(openai):
    spend = leaving(400_000, of=BUDGET)
    openai.answer(spend, fail(400, "Unexpected role 'user' after role 'tool'"), "Done.")
    *_, result, note = openai.model.requests[1].messages
    assert openai.last.messages[-1]["text"] == f"{result['text']}\n\n{note['text']}"


def test_the_note_goes_last_and_a_model_that_must_answer_keeps_its_tools(agent):
    spend = leaving(400_000, of=BUDGET), leaving(None, of=400_000)
    done = agent.delegate(*spend, say("Done.", echo(1)))
    first, noted, last = agent.model.requests
    assert done["trace"]["steps"][-1]["kind"] == "model"
    assert [message["role"] for message in noted.messages[-2:]] == ["tool", "user"]
    assert b"cache_control" not in noted.raw.rpartition(b'"type":"text"')[2]
    assert (last.no_calls, last.tools) == (True, first.tools)


@pytest.mark.parametrize(
    ("provider", "tail"),
    [
        ("openai", ""),
        ("openai", "/v1/chat/completions?api-version=1"),
        ("anthropic", "/v1/"),
    ],
)
def test_the_base_url_may_be_written_in_any_usual_way_and_loopback_is_not_proxied(
    user, provider, tail
):
    with ModelServer(provider) as model, ModelServer(provider) as proxy:
        settings = {"SANDBOX_LLM_BASE_URL": model.url + tail, "http_proxy": proxy.url}
        with serving(user, model, **settings) as agent:
            agent.answer("Done.")
    assert agent.last.path.partition("?")[2] == tail.partition("?")[2]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SANDBOX_LLM_PROVIDER", "ollama"),
        ("SANDBOX_LLM_BASE_URL", "127.0.0.1:11434"),
        ("SANDBOX_LLM_BASE_URL", "http://127.0.0.1:port"),
        ("SANDBOX_LLM_BASE_URL", "http://me:s3cr3t@127.0.0.1"),
        ("SANDBOX_LLM_API_KEY", "s3cr3t\r\nX-Other: 1"),
    ],
)
def test_a_bad_setting_is_refused_at_start_by_name(user, openai, name, value):
    settings = {**QUICK, **openai.model.settings, "SANDBOX_STATE_DIR": user.folder(), name: value}
    result = user.berth("serve", "--listen=127.0.0.1:0", env=settings)
    assert result.returncode != 0
    assert name in result.stderr and "s3cr3t" not in result.stderr


def post(model, body, headers):
    with closing(http.client.HTTPConnection(model.url.removeprefix("http://"))) as connection:
        connection.request("POST", model.api.path, json.dumps(body), headers)
        return connection.getresponse().status


ASKED = {"role": "user", "content": [{"type": "text", "text": "More."}]}
MARKED = {"type": "text", "text": "More.", "cache_control": {"type": "ephemeral"}}
BREAKS = {
    "no result": lambda body, _: body.update(messages=[*body["messages"][:-1], ASKED]),
    "no call": lambda body, _: body.update(messages=body["messages"][-1:]),
    "must alternate": lambda body, _: body["messages"].extend([ASKED] * 2),
    "first message": lambda body, _: body["messages"].pop(-3),
    "last message": lambda body, _: body["messages"].pop(),
    "ids must be unique": lambda body, _: body["messages"].extend(body["messages"][-2:]),
    "blank": lambda body, _: body["messages"][-3].update(content=[{"type": "text", "text": " "}]),
    "bad tool name": lambda body, _: (t := body["tools"][0]).get("function", t).update(name="a.b"),
    "unknown fields": lambda body, _: body.update(colour="red"),
    "no such model": lambda body, _: body.update(model=MODEL + "2"),
    "API key": lambda _, headers: headers.pop("x-api-key", None) or headers.pop("Authorization"),
}
ANTHROPIC_BREAKS = {
    "at most 4": lambda body, _: body["messages"][-1]["content"].extend([MARKED] * 2),
    "anthropic-version": lambda _, headers: headers.pop("anthropic-version"),
    "max_tokens": lambda body, _: body.pop("max_tokens"),
}


def test_the_scripted_server_refuses_a_request_that_breaks_any_one_rule(agent):
    agent.answer(echo(1), "Done.")
    good, model = agent.last, agent.model
    breaks = BREAKS | (ANTHROPIC_BREAKS if model.provider == "anthropic" else {})
    for words, spoil in {"": lambda *_: None, **breaks}.items():
        model.play(["Done."])
        body, headers = json.loads(good.raw), dict(good.headers)
        del headers["Content-Length"]
        spoil(body, headers)
        status = post(model, body, headers)
        assert (status == 200) == (not words), words
        assert words in "".join(model.violations)
