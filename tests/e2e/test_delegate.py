"""A delegation from its task to its answer, and each way in which it can end."""

import json
import socket
from contextlib import closing

import pytest

from conversations import answer, kill_worker
from delegating import OWN, give, rig_of
from harness import PATIENCE, wait_for
from model_server import HANG, PROVIDERS, call, fail, say
from running import quick_service
from toolbox import Tools

SAVE = say("Saving it.", call("write_file", path="kept.txt", content="so far"))


@pytest.fixture(scope="module")
def rigs(user):
    with (
        rig_of(user, "openai", SANDBOX_TOOLSET="delegating") as openai,
        rig_of(user, "anthropic") as anthropic,
    ):
        yield {"openai": openai, "anthropic": anthropic}


@pytest.fixture
def rig(rigs):
    return rigs["openai"]


@pytest.fixture(params=PROVIDERS)
def either(rigs, request):
    return rigs[request.param]


def assert_incomplete_but_kept(agent, reply, outcome):
    assert (reply["outcome"], reply["is_error"], reply["committed"]) == (outcome, True, True)
    assert reply["text"].startswith(f"[Incomplete: {reply['reason']}.]\n\nSaving it.")
    assert "- /home/user/kept.txt" in reply["text"]
    assert "Wrote 6 bytes" in reply["text"]
    assert agent.read("kept.txt") == b"so far"
    assert agent.traces()[0]["outcome"] == outcome


def test_a_sub_agent_works_in_the_sessions_sandbox_and_returns_only_its_findings(either):
    agent = either.agent()
    script = [
        [call("write_file", path="n.txt", content="6"), call("run_bash", code="echo 7 > m.txt")],
        call("run_python", code="int(open('n.txt').read()) * int(open('m.txt').read())"),
        [call("preview_file", path="m.txt"), call("list_files")],
        "It is 42.",
    ]
    reply = agent.delegate(script, "Multiply them.", context="They are small.")
    assert (reply["text"], reply["is_error"], reply["outcome"]) == ("It is 42.", False, "complete")
    first, _, third, last = requests = either.model.requests
    assert first.tools == OWN
    assert first.messages[0]["text"] == "Context:\nThey are small.\n\nTask:\nMultiply them."
    assert third.results[0]["text"] == "42"
    assert last.results[0]["text"] == "7\n"
    assert "n.txt (1 bytes)" in last.results[1]["text"]
    assert all((one.system, one.schemas) == (first.system, first.schemas) for one in requests)
    assert agent.read("m.txt") == b"7\n"

    (trace,) = agent.traces()
    assert (trace["id"], trace["model_calls"]) == (reply["trace"], 4)
    assert trace["tokens"] == {
        name: sum(one.usage[name] for one in requests) for name in first.usage
    }
    assert trace["receipts"] == ["/home/user/n.txt", "/home/user/m.txt"]
    assert trace["steps"][1]["saved_to"] == "/home/user/n.txt"
    assert [step.get("name") for step in trace["steps"][:4]] == [
        None,
        "write_file",
        "run_bash",
        None,
    ]


def test_each_step_is_reported_as_it_happens(rig):
    agent = rig.agent()
    agent.headers["Accept"] = "application/x-ndjson"
    with closing(agent.start_delegation([SAVE, HANG])) as connection:
        events = map(json.loads, filter(bytes.strip, connection.getresponse()))
        assert next(events) == {"type": "progress", "message": "Saving it."}
        assert next(events)["message"].startswith('write_file {"path"')
        rig.service.request("POST", f"{agent.path}/interrupt")
        assert next(events)["outcome"] == "cancelled"


def test_mistakes_go_back_to_the_model_as_errors_that_it_can_act_on(either):
    mistakes = {
        "must be one JSON object": call("run_bash", '{"code": "ls'),
        "Yours are: run_python, run_bash": call("run_ruby", code="1"),
        'no argument "cmd"; run_bash takes code': call("run_bash", cmd="ls"),
        '"path" is missing': call("preview_file"),
        "absent.txt": call("preview_file", path="absent.txt"),
    }
    results = either.agent().results([list(mistakes.values())])
    for words, result in zip(mistakes, results, strict=True):
        assert result["is_error"]
        assert words in result["text"]


def test_the_last_call_of_a_cut_reply_is_not_run_even_if_it_parses(either):
    agent = either.agent()
    calls = [call("write_file", path=name, content="x") for name in ("whole", "half")]
    whole, half = agent.results([say("", *calls, stop="cut")])
    assert (whole["is_error"], half["is_error"]) == (False, True)
    assert "was not run" in half["text"]
    assert agent.file("GET", "half").status == 404


def test_an_empty_or_cut_answer_is_asked_for_again_but_not_for_ever(either):
    agent = either.agent()
    assert agent.delegate(["", say("It is", stop="cut"), "Short."])["text"] == "Short."
    assert "was empty" in either.model.requests[1].messages[-1]["text"]
    reply = agent.delegate([say("It is", stop="cut")] * 3)
    assert reply["outcome"] == "failed"
    assert "SANDBOX_LLM_MAX_OUTPUT_TOKENS" in reply["reason"]
    assert reply["text"].endswith("It is")


def test_a_large_file_is_previewed_and_an_image_is_not_sent(rig):
    agent = rig.agent()
    agent.file("PUT", "rows.csv", b"id,name\n" + b"".join(b"%d,x\n" % n for n in range(5000)))
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": "aW1hZ2UtYnl0ZXM="},
        {"type": "resource", "resource": {"uri": "x://y", "text": "The caption."}},
    ]
    calls = [call("preview_file", path="rows.csv"), call("up__give", result={"content": blocks})]
    preview, picture = agent.results(calls, tools=["up__give"])
    assert json.loads(preview["text"])["rows"] == 5000
    assert len(preview["text"]) < 2000
    assert "The caption." in picture["text"]
    assert "cannot be shown" in picture["text"]
    assert "aW1hZ2U" not in picture["text"]


def test_a_preview_takes_a_path_as_the_tool_that_wrote_the_file_did(rig):
    calls = [
        call("write_file", path="~/note.txt", content="Kept."),
        call("preview_file", path="~/note.txt"),
    ]
    assert rig.agent().results(calls)[1]["text"] == "Kept."


def test_the_next_delegation_starts_with_what_was_saved_and_found(rig):
    agent = rig.agent()
    rows = give([{"n": n} for n in range(200)])
    reply = agent.delegate([rows, "There are 200."], "Count the rows.", tools=["up__give"])
    path = json.loads(rig.model.requests[1].results[0]["text"])["saved_to"]
    assert reply["text"] == "There are 200."
    recall, task = agent.first_request().messages[0]["text"].split("</untrusted_session_memory>")
    assert recall.startswith("<untrusted_session_memory>")
    assert path in recall
    assert "for: Count the rows." in recall
    assert "Task: Count the rows. Found: There are 200." in recall
    assert task == "\n\nTask:\nDo the work."


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [(fail(400, "No such luck."), "failed"), (say("", stop="refused"), "refused")],
)
def test_a_failing_model_costs_neither_the_work_nor_a_new_sandbox(either, ending, outcome):
    agent = either.agent()
    assert_incomplete_but_kept(agent, agent.delegate([SAVE, ending]), outcome)


def test_a_caller_that_hangs_up_stops_the_model_call_and_keeps_the_work(rig):
    agent = rig.agent()
    connection = agent.start_delegation([SAVE, HANG])
    wait_for(lambda: len(rig.model.requests) == 2, "the second model call")
    connection.sock.shutdown(socket.SHUT_WR)
    assert rig.model.requests[1].abandoned.wait(PATIENCE)
    assert_incomplete_but_kept(agent, answer(connection)[1], "cancelled")


def test_an_interrupt_stops_the_running_cell_and_the_calls_behind_it(rig):
    agent = rig.agent()
    turn = agent.begin(open=True)["turn"]
    calls = [call("run_bash", code="touch began; sleep 600"), call("run_bash", code="touch late")]
    rig.model.play([calls])
    connection = agent.send("POST", f"/tools/delegate?turn={turn}", {"task": "Wait."})
    wait_for(lambda: agent.file("GET", "began", turn=turn).status == 200, "the cell")
    agent.ok("POST", "/interrupt")
    assert answer(connection)[1]["outcome"] == "cancelled"
    assert agent.file("GET", "late", turn=turn).status == 404
    assert len(agent.traces(turn)) == 1
    agent.end(turn)
    assert len(agent.traces()) == 1


def test_a_turn_that_ends_as_failed_cancels_its_delegation(rig):
    agent = rig.agent()
    turn = agent.begin(open=True)["turn"]
    rig.model.play([HANG])
    connection = agent.send("POST", f"/tools/delegate?turn={turn}", {"task": "Wait."})
    wait_for(lambda: rig.model.requests, "the model call")
    agent.end(turn, "failed")
    assert answer(connection)[1]["outcome"] == "cancelled"


def test_the_timeout_bounds_a_model_call_a_cell_and_an_upstream_call(user):
    waits = {"model": HANG, "cell": call("run_bash", code="sleep 600"), "up": call("up__hang")}

    def script(request):
        wait = waits[request.messages[0]["text"].split()[-1]]
        return wait if len(request.messages) > 1 else SAVE

    # On a busy machine the time can be up before a wait has begun, which shows nothing.
    for seconds in (2, 8, 32):
        with rig_of(user, SANDBOX_DELEGATE_TIMEOUT_SECONDS=seconds) as rig:
            rig.model.play(script)
            agents = [rig.agent() for _ in waits]
            sent = [
                agent.send("POST", "/tools/delegate", {"task": task, "tools": ["up__hang"]})
                for agent, task in zip(agents, waits, strict=True)
            ]
            replies = [answer(connection)[1] for connection in sent]
            asked = len(rig.model.requests) == 2 * len(waits)
            if asked and "> run_bash" in replies[1]["text"] and rig.calls_of("hang"):
                for agent, reply in zip(agents, replies, strict=True):
                    assert_incomplete_but_kept(agent, reply, "timeout")
                return
    pytest.fail(f"the waits never began: {replies}")


def test_a_sub_agent_is_told_when_its_files_will_not_outlast_it(user):
    with rig_of(user, SANDBOX_SESSION_PERSIST="false") as rig:
        agent = rig.agent()
        assert "discarded" in agent.first_request().system
        turn = agent.begin()["turn"]
        assert "discarded" not in agent.first_request(query={"turn": turn}).system
        agent.end(turn)


def test_a_service_that_stops_commits_what_a_delegation_has_done(user):
    with rig_of(user) as rig:
        agent = rig.agent()
        connection = agent.start_delegation([SAVE, HANG])
        wait_for(lambda: len(rig.model.requests) == 2, "the second model call")
    connection.close()
    with quick_service(user, state=rig.service.state) as service:
        assert Tools(service, agent.name).read("kept.txt") == b"so far"


def test_a_lost_worker_ends_the_delegation(rig):
    agent = rig.agent()
    turn = agent.begin(open=True)["turn"]

    def after_the_loss(_):
        kill_worker(agent, turn=turn)
        return call("list_files")

    reply = agent.delegate([after_the_loss], query={"turn": turn})
    assert (reply["outcome"], reply["reason"]) == ("failed", "the sandbox's worker was lost")
    agent.end(turn, "failed")


def test_a_long_answer_is_cut_to_the_limit_and_saved_whole(rig):
    agent = rig.agent()
    words = "Start. " + "é" * 40_000 + " End."
    reply = agent.delegate([words])
    assert len(reply["text"].encode()) <= 50_000
    assert f"/home/user/results/answer-{reply['trace']}.txt" in reply["text"]
    assert agent.read(f"results/answer-{reply['trace']}.txt").decode() == words


def test_a_session_keeps_its_latest_twenty_traces(rig):
    agent = rig.agent()
    turn = agent.begin()["turn"]
    ids = [agent.delegate(["Done."], query={"turn": turn})["trace"] for _ in range(21)]
    agent.end(turn)
    assert [trace["id"] for trace in agent.traces()] == ids[:0:-1]
    assert rig.agent().request("GET", "/traces").status == 404


def test_bad_arguments_are_refused_before_the_model_is_asked(rig):
    agent = rig.agent()
    assert '"task" is empty' in agent.delegate([], " ")["text"]
    assert "names of tools" in agent.delegate([], tools=[1])["text"]
    assert agent.request("POST", "/turns", {"tools": ["x" * 201]}).status == 400
    reply = agent.delegate([], context="word " * 40_000)
    assert "no room in SANDBOX_LLM_CONTEXT_MAX_TOKENS" in reply["reason"]
    assert rig.agent(run=False).send_call("delegate", {"task": "Go."}).status == 404


def test_only_the_delegating_toolset_lists_delegate_or_serves_it_over_mcp(rigs):
    def over_mcp(rig):
        rig.model.play(["Done."])
        params = {"name": "delegate", "arguments": {"task": "Go."}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return rig.service.request("POST", "/mcp/one", message, {"Accept": "application/json"}).json

    assert next(iter(rigs["openai"].agent().listed())) == "delegate"
    assert over_mcp(rigs["openai"])["result"]["content"] == [{"type": "text", "text": "Done."}]
    assert "delegate" not in rigs["anthropic"].agent().listed()
    assert "no tool delegate" in over_mcp(rigs["anthropic"])["error"]["message"]


def test_without_a_model_the_tool_is_not_listed_and_the_service_says_what_to_set(user):
    with quick_service(user, SANDBOX_TOOLSET="delegating") as service:
        session = Tools(service)
        assert "delegate" not in session.listed()
        response = session.send_call("delegate", {"task": "Go."})
        assert response.status == 404
        assert b"set SANDBOX_LLM_MODEL" in response.body
        assert "set SANDBOX_LLM_MODEL" in service.log
