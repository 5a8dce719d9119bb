"""MCP over Streamable HTTP, message by message. tests/sdk/mcp has the official clients."""

import base64
import json
import uuid
from contextlib import closing

import pytest

from conversations import ONE_WORKER, Session, answer, await_no_leases, process_named
from harness import KEY, wait_for
from mcp_server import definition, stdio_server, write_config
from running import quick_service

STATELESS = "2026-07-28"
HANDSHAKES = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
META = "io.modelcontextprotocol/"
EVENTS = {"Accept": "application/json, text/event-stream"}
HOME = "file:///home/user/"
PAGE = "https://app.example"
MARKED = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
GREET = {
    "name": "greet",
    "description": "Greets.",
    "arguments": [{"name": "who", "required": True}],
}


@pytest.fixture(scope="module")
def quick(user):
    upstream = stdio_server(user, tools=[definition("marked", inputSchema=MARKED)])
    with quick_service(
        user,
        SANDBOX_MCP_CONFIG=write_config(user, up=upstream),
        SANDBOX_MCP_ALLOWED_HOSTS="berth.example, other.example:8443",
        SANDBOX_MCP_ALLOWED_ORIGINS=f"http://localhost:6274,{PAGE}/",
    ) as service:
        skill = user.folder() / "greet"
        skill.mkdir()
        (skill / "SKILL.md").write_text(f"---\n{json.dumps(GREET)}\n---\nGreet $who.\n")
        assert service.berth("plugin", "add", skill).returncode == 0
        yield service


def events_in(lines):
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]


class Client:
    def __init__(self, session, revision=HANDSHAKES[0], *, query="", bound=True, **headers):
        self.session = session
        self.revision = revision
        self.path = (f"/mcp/{session.name}" if bound else "/mcp") + query
        self.headers = {"MCP-Protocol-Version": revision, **session.headers}
        self.headers.update({name.replace("_", "-"): value for name, value in headers.items()})

    def prepare(self, body, headers):
        given = {name: value for name, value in {**self.headers, **headers}.items() if value}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return "POST", self.path, data, given, self.session.key

    def post(self, body, headers=None):
        return self.session.service.request(*self.prepare(body, headers or {}))

    def compose(self, method, params, headers):
        if self.revision == STATELESS:
            meta = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}}
            params = {**params, "_meta": {**meta, **params.get("_meta", {})}}
            subject = params.get("name", params.get("uri"))
            headers = {"Mcp-Method": method, "Mcp-Name": subject, **headers}
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers

    def ask(self, method, headers=None, **params):
        return self.post(*self.compose(method, params, headers or {}))

    def start(self, method, headers=None, **params):
        message = self.compose(method, params, headers or {})
        return self.session.service.send(*self.prepare(*message))

    def result(self, method, **params):
        response = self.ask(method, **params)
        assert response.status == 200 and "result" in response.json, response.body
        return response.json["result"]

    def error(self, method, status=200, **params):
        response = self.ask(method, **params)
        assert (response.status, response.json["id"]) == (status, 1), response.body
        return response.json["error"]

    def call(self, name, **arguments):
        return self.result("tools/call", name=name, arguments=arguments)

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def read(self, uri):
        (content,) = self.result("resources/read", uri=uri)["contents"]
        return content

    def pages(self):
        pages = [self.result("resources/list")]
        while "nextCursor" in pages[-1]:
            pages.append(self.result("resources/list", cursor=pages[-1]["nextCursor"]))
        return pages

    def names(self):
        return [resource["name"] for page in self.pages() for resource in page["resources"]]

    def cancel(self, request=1):
        params = {"requestId": request}
        message = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}
        assert self.post(message).status == 202

    def start_sleeper(self, headers=None):
        """The connection of a call that has begun and will not end, and its process."""
        name = uuid.uuid4().hex
        arguments = {"language": "bash", "code": f"(exec -a {name} sleep 600)"}
        connection = self.start("tools/call", headers, name="run_code", arguments=arguments)
        return connection, process_named(self.session.service, name)


@pytest.fixture
def session(quick):
    return Session(quick)


@pytest.fixture
def client(session):
    return Client(session)


def text_of(result):
    return "".join(block.get("text", "") for block in result["content"])


PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def test_a_handshake_agrees_on_the_clients_revision_or_offers_the_last_with_one(session):
    for wanted in [*HANDSHAKES, STATELESS, "1999-01-01"]:
        client = Client(session, None)
        agreed = client.result("initialize", protocolVersion=wanted)
        assert agreed["protocolVersion"] == (wanted if wanted in HANDSHAKES else HANDSHAKES[0])
        assert agreed["serverInfo"]["name"] == "berth" and "/home/user" in agreed["instructions"]
    assert client.error("initialize")["code"] == -32602


def test_a_client_goes_on_after_a_restart_with_no_new_handshake(user):
    with quick_service(user) as first:
        greeting = Client(Session(first, "s")).ask("initialize", protocolVersion=HANDSHAKES[0])
        Client(Session(first, "s")).call("write_file", path="a", content="kept")
    with quick_service(user, state=first.state) as second:
        client = Client(Session(second, "s"), Mcp_Session_Id=greeting.headers["Mcp-Session-Id"])
        assert client.read(HOME + "a")["text"] == "kept"
        assert second.pool()["leased"] == 0


def test_the_stateless_revision_marks_its_results_and_has_no_handshake(session):
    client = Client(session, STATELESS)
    found = client.ask("server/discover")
    assert found.json["result"]["supportedVersions"] == [STATELESS, *HANDSHAKES]
    assert "Mcp-Session-Id" not in found.headers
    for method in ["server/discover", "tools/list", "prompts/list", "resources/list"]:
        result = client.result(method)
        assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
        assert result["ttlMs"] == 0 and result["_meta"][f"{META}serverInfo"]["name"] == "berth"
    for method in ["initialize", "ping", "subscriptions/listen"]:
        assert client.error(method, 404)["code"] == -32601
    assert Client(session).error("nonsense")["code"] == -32601
    assert Client(session).result("ping") == {}


def test_a_stateless_request_must_say_the_same_in_headers_and_body(session):
    client = Client(session, STATELESS)
    for headers in [
        {"Mcp-Method": None},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Name": None},
        {"Mcp-Name": "up__mutate"},
        {"Mcp-Name": "=?base64?!?="},
        {"MCP-Protocol-Version": None},
        {"MCP-Protocol-Version": HANDSHAKES[0]},
    ]:
        error = client.error("tools/call", 400, headers=headers, name="up__echo")
        assert error["code"] == -32020 and next(iter(headers)) in error["message"]
    encoded = {"Mcp-Name": f"=?base64?{base64.b64encode(b'up__echo').decode()}?="}
    assert not client.result("tools/call", headers=encoded, name="up__echo")["isError"]
    for field in ["protocolVersion", "clientCapabilities"]:
        error = client.error("tools/list", 400, _meta={META + field: None})
        assert error["code"] == -32602 and field in error["message"]


def test_an_unknown_revision_is_refused_with_the_known_ones(session):
    error = Client(session, "2099-01-01").error("tools/list", 400)
    assert error["code"] == -32022
    assert error["data"] == {"supported": [STATELESS, *HANDSHAKES], "requested": "2099-01-01"}


def test_a_malformed_message_gets_its_code(client):
    for body, code, kept in [
        (b"", -32700, None),
        (b'{"jsonrpc":"2.0","id":1,', -32700, None),
        (b"[" * 100000, -32700, None),
        (b'{"a":' + b"[" * 600 + b"]" * 600 + b"}", -32700, None),
        (7, -32600, None),
        ({**PING, "jsonrpc": "1.0"}, -32600, 1),
        ({**PING, "method": 7}, -32600, 1),
        ({**PING, "method": "ping\0"}, -32600, 1),
        ({**PING, "id": None}, -32600, None),
        ({**PING, "id": [1]}, -32600, None),
        (b'{"jsonrpc":"2.0","id":"\xff","method":"ping"}', -32600, None),
        ({**PING, "params": [1]}, -32602, 1),
        ({**PING, "params": {"a": 10**30}}, -32602, 1),
    ]:
        response = client.post(body)
        assert (response.status, response.json["error"]["code"]) == (400, code), body
        assert response.json["id"] == kept
    for params in [{}, {"name": 1}, {"name": "run_code", "arguments": []}, {"name": "absent"}]:
        assert client.error("tools/call", **params)["code"] == -32602
    assert client.error("tools/list", cursor="2")["code"] == -32602


def test_an_id_comes_back_byte_for_byte(client):
    for sent in [b"0", b"-1", b'""', b'"1"', b'"\\u0000\\ud83d"', b"1.10", b"9" * 30, b"1e400"]:
        response = client.post(b'{"id": %s, "method": "ping", "jsonrpc": "2.0"}' % sent)
        assert response.body == b'{"jsonrpc":"2.0","id":%s,"result":{}}' % sent


def test_notifications_and_responses_are_taken_in_silence(client):
    for message in [{"method": "notifications/initialized"}, {"id": 1, "result": {}}]:
        response = client.post({"jsonrpc": "2.0", **message}, EVENTS)
        assert (response.status, response.body) == (202, b"")


def test_a_batch_is_answered_in_the_revisions_that_have_them(session):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    client = Client(session, None)
    replies = client.post([note, PING, 7, {**PING, "id": "b", "method": "absent"}, note]).json
    codes = [(reply["id"], reply.get("error", {}).get("code")) for reply in replies]
    assert codes == [(1, None), (None, -32600), ("b", -32601)]
    assert client.post([note, note]).status == 202
    for sender, batch in [(client, []), (client, [PING] * 21), (Client(session), [PING])]:
        response = sender.post(batch)
        assert (response.status, response.json["error"]["code"]) == (400, -32600)


def test_there_is_no_stream_to_hold_and_no_session_to_end(quick):
    for method in ["GET", "DELETE"]:
        response = quick.request(method, "/mcp/s")
        assert response.status == 405 and "POST" in response.headers["Allow"]


def test_a_key_is_needed_on_loopback_too(quick):
    for key in [None, KEY[:-1] + "0"]:
        response = Client(Session(quick, key=key)).post(PING)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_host_name_must_be_listed(client):
    for host in ["localhost", "LOCALHOST:1", "[::1]:80", "Berth.example:1", "other.example:8443"]:
        assert client.post(PING, {"Host": host}).status == 200, host
    for host in ["example", "localhost.example", "127.0.0.1.example:80", "other.example", "[a]"]:
        response = client.post(PING, {"Host": host})
        assert response.status == 403 and b"SANDBOX_MCP_ALLOWED_HOSTS" in response.body, host


def test_an_origin_must_be_the_services_own_or_listed(quick, client):
    assert client.post(PING, {"Origin": quick.url}).status == 200
    for origin in ["null", "http://127.0.0.1:1", "http://localhost", f"{PAGE}.example", PAGE[:-1]]:
        asked = quick.request("OPTIONS", "/mcp", headers={"Origin": origin}, key=None)
        for response in [asked, client.post(PING, {"Origin": origin})]:
            assert response.status == 403 and b"SANDBOX_MCP_ALLOWED_ORIGINS" in response.body
            assert "Access-Control-Allow-Origin" not in response.headers


def test_a_listed_page_may_read_every_kind_of_reply(quick, session):
    headers = {"Origin": PAGE, "Access-Control-Request-Headers": "authorization, mcp-method"}
    asked = quick.request("OPTIONS", "/mcp/s", headers=headers, key=None)
    assert asked.headers["Access-Control-Allow-Headers"] == "authorization, mcp-method"
    page = Client(session, Origin=PAGE)
    streamed = page.ask(
        "tools/call",
        EVENTS,
        name="up__progress",
        arguments={"steps": 1},
        _meta={"progressToken": 1},
    )
    assert streamed.headers["Content-Type"] == "text/event-stream"
    for response in [asked, page.post(PING), streamed, page.post(PING, {"Authorization": "no"})]:
        assert response.headers["Access-Control-Allow-Origin"] == PAGE
        assert "Mcp-Session-Id" in response.headers["Access-Control-Expose-Headers"]


def test_without_a_session_or_the_run_role_there_are_only_upstream_tools_and_prompts(
    quick, session
):
    role = {"name": uuid.uuid4().hex, "run": False, "tools": ["*"]}
    key = quick.request("POST", "/v1/keys", role).json["key"]
    for client in [Client(session, bound=False), Client(Session(quick, session.name, key))]:
        greeting = client.result("initialize", protocolVersion=HANDSHAKES[0])
        assert "resources" not in greeting["capabilities"] and "instructions" not in greeting
        assert {name.partition("__")[0] for name in client.tools()} == {"up"}
        assert json.loads(text_of(client.call("up__echo", a=1))) == {"a": 1}
        assert client.result("prompts/list") == {"prompts": [GREET]}
        (message,) = client.result("prompts/get", name="greet", arguments={"who": "Al"})["messages"]
        assert message["role"] == "user" and "Greet Al." in message["content"]["text"]
        assert client.error("tools/call", name="run_code")["code"] == -32602
        assert "/mcp/NAME" in client.error("resources/read", uri=HOME + "a")["message"]
    assert session.record is None


def test_a_prompt_needs_its_name_and_its_arguments(client):
    for params in [{}, {"name": "absent"}, {"name": "greet"}, {"name": "greet", "arguments": 1}]:
        assert client.error("prompts/get", **params)["code"] == -32602


def test_a_bad_session_name_is_refused_at_the_door(quick):
    assert Client(Session(quick, "a/b")).post(PING).status == 400


def test_failing_code_and_wrong_arguments_are_results_for_the_model(client):
    failed = client.call("run_code", language="bash", code="echo oops; exit 3")
    assert failed["isError"] and "oops" in text_of(failed)
    wrong = client.call("run_code", source="1")
    assert wrong["isError"] and "source" in text_of(wrong)


def test_a_busy_pool_is_a_result_and_does_not_keep_files_from_being_read(user):
    with quick_service(user, **ONE_WORKER, SANDBOX_ACQUIRE_WAIT_SECONDS=0) as service:
        client = Client(Session(service))
        client.call("write_file", path="a", content="1")
        with Session(service).busy():
            refused = client.call("run_code", language="bash", code="true")
            assert refused["isError"] and "worker" in text_of(refused)
            assert client.names() == ["digest", "a"] and client.read(HOME + "a")["text"] == "1"


def test_a_turn_in_the_address_is_joined_and_a_call_outside_it_is_told_why_not(session, client):
    turn = session.begin()["turn"]
    inside = Client(session, query=f"?turn={turn}&step=one")
    assert not inside.call("write_file", path="a", content="1")["isError"]
    assert inside.names() == ["digest", "a"] and inside.read(HOME + "a")["text"] == "1"
    assert client.names() == ["digest"]
    refused = client.call("write_file", path="b", content="2")
    assert refused["isError"] and "turn" in text_of(refused)
    session.end(turn)
    assert client.names() == ["digest", "a"]
    assert inside.call("list_files")["isError"]


def test_a_block_that_a_revision_lacks_becomes_text(session):
    blocks = [
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "demo://a", "name": "a"},
    ]
    for revision, kinds in [
        ("2025-03-26", {"audio", "text"}),
        ("2024-11-05", {"text"}),
    ]:
        result = Client(session, revision).call("up__give", result={"content": blocks})
        assert {block["type"] for block in result["content"]} == kinds
        assert "demo://a" in text_of(result)


def test_a_client_is_not_asked_for_another_servers_headers(client):
    schema = client.tools()["up__marked"]["inputSchema"]
    assert schema["properties"] == {"region": {"type": "string"}}


def test_progress_needs_a_token_and_a_client_that_takes_events(client):
    call = {"name": "up__progress", "arguments": {"steps": 3}}
    response = client.ask("tools/call", EVENTS, **call, _meta={"progressToken": "t"})
    *notes, last = events_in(response.body.splitlines())
    assert [note["params"] for note in notes] == [
        {"progressToken": "t", "progress": step, "total": 3, "message": f"step {step}"}
        for step in (1, 2, 3)
    ]
    assert not last["result"]["isError"]
    assert b"notifications/progress" not in client.ask("tools/call", EVENTS, **call).body
    assert not client.result("tools/call", **call, _meta={"progressToken": "t"})["isError"]


def test_a_slow_call_becomes_a_stream_that_is_kept_alive(client):
    with closing(client.start("tools/call", EVENTS, name="up__hang")) as connection:
        response = connection.getresponse()
        assert response.headers["Content-Type"] == "text/event-stream"
        assert response.readline() == b": keepalive\n"
        wait_for(lambda: "hang" in text_of(client.call("up__count")))
        client.call("up__release")
        (reply,) = events_in(response)
    assert text_of(reply["result"]) == "hang"


def test_only_the_same_client_of_the_same_owner_cancels_a_call(quick, session):
    client = Client(session, Mcp_Session_Id="mine")
    connection, sleeper = client.start_sleeper(EVENTS)
    with closing(connection):
        Client(session, Mcp_Session_Id="theirs").cancel()
        Client(session).cancel()
        Client(Session(quick, session.name, member="other"), Mcp_Session_Id="mine").cancel()
        client.cancel("1")
        assert Session(quick).output("echo meanwhile") and sleeper.alive
        client.cancel()
        assert events_in(connection.getresponse()) == []
    assert not sleeper.alive
    assert "on" in text_of(client.call("run_code", language="bash", code="echo on"))


def test_clients_without_an_id_cannot_cancel_each_other(quick, session, client):
    connection, sleeper = client.start_sleeper()
    client.cancel()
    assert Session(quick).output("echo meanwhile") and sleeper.alive
    session.ok("POST", "/interrupt")
    status, reply = answer(connection)
    assert status == 200 and reply["result"]["isError"]


def test_a_disconnect_cancels_a_call(quick, session):
    connection, sleeper = Client(session, STATELESS).start_sleeper(EVENTS)
    connection.close()
    wait_for(lambda: not sleeper.alive, "the code to end")
    await_no_leases(quick)


def test_looking_at_resources_creates_no_session(session, client):
    assert client.names() == ["digest"]
    assert "Nothing" in client.read("berth://digest")["text"]
    error = client.error("resources/read", uri=HOME + "a")
    assert (error["code"], error["data"]) == (-32002, {"uri": HOME + "a"})
    assert Client(session, STATELESS).error("resources/read", uri=HOME + "a")["code"] == -32602
    assert session.record is None


def test_files_are_read_as_text_or_blob_from_the_last_commit(session, client):
    session.output(
        "mkdir -p d .git node_modules/m; touch .git/HEAD node_modules/m/i.js d/empty; "
        r"echo é >'d/a #%é.csv'; printf '\211PNG' >p.png; printf 'a\0' >nul; ln -s /etc/passwd out"
    )
    session.store()
    before = session.sandbox
    (page,) = client.pages()
    contents = {entry["name"]: client.read(entry["uri"]) for entry in page["resources"][1:]}
    assert {name: {**content, "uri": 0} for name, content in contents.items()} == {
        "d/a #%é.csv": {"uri": 0, "mimeType": "text/csv", "text": "é\n"},
        "d/empty": {"uri": 0, "mimeType": "text/plain", "text": ""},
        "nul": {"uri": 0, "mimeType": "application/octet-stream", "blob": "YQA="},
        "p.png": {"uri": 0, "mimeType": "image/png", "blob": "iVBORw=="},
    }
    assert client.read(HOME + ".git/HEAD")["text"] == ""
    assert json.loads(client.read(HOME + ".git")["text"])["entries"][0]["name"] == "HEAD"
    for uri in [HOME + "out", HOME + "%2e%2e/x", HOME + "nul%00", HOME + "%2Fetc/passwd"]:
        assert client.error("resources/read", uri=uri)["code"] == -32602, uri
    assert client.error("resources/read", uri="file:///etc/passwd")["code"] == -32002
    assert session.state == "stored" and session.sandbox["generation"] == before["generation"]


def test_the_list_and_a_resource_have_their_limits(session, client):
    session.output("mkdir d; touch d/{1..1100}; truncate -s 4M fits; truncate -s 4194305 large")
    pages = client.pages()
    names = client.names()
    assert len(pages) == 4 and pages[0]["_meta"] == {"berth/truncated": True}
    assert len(names) == len(set(names)) == 1001 and {"fits", "large"} < set(names)
    assert len(base64.b64decode(client.read(HOME + "fits")["blob"])) == 4 << 20
    assert "4 MiB" in client.error("resources/read", uri=HOME + "large")["message"]
    assert client.error("resources/list", cursor="nonsense")["code"] == -32602

    (template,) = client.result("resources/templates/list")["resourceTemplates"]
    ref = {"type": "ref/resource", "uri": template["uriTemplate"]}

    def complete(value):
        argument = {"name": "path", "value": value}
        return client.result("completion/complete", ref=ref, argument=argument)["completion"]

    assert complete("d") == {"values": ["d/"], "hasMore": False}
    assert complete("d/110")["values"] == ["d/110", "d/1100"]
    assert complete("d/")["hasMore"] and complete("fits/")["values"] == []


def test_the_digest_is_a_resource(client):
    client.call("write_file", path="notes.md", content="1")
    assert "notes.md" in client.read("berth://digest")["text"]
