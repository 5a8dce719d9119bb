"""A scripted language model on loopback, behind OpenAI's API or Anthropic's.

It refuses what the real services refuse, reports usage and cache reads, and records each request
in a form that is the same for both, so that one test runs on either:

    with ModelServer("anthropic") as model, Service(account, **model.settings) as service:
        model.play([call("run_python", code="6 * 7"), "It is 42."])

A script is a list of replies, or a function from a Request to a reply; so may an item be. A reply
is a str, a call(), a list of them, say(), fail(), verbatim(), OVERFLOW, HANG or DROP."""

import itertools
import json
import re
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROVIDERS = ("openai", "anthropic")
MODEL = "scripted-model"
KEY = "model-key-0123456789"
BYTES_PER_TOKEN = 4
BREAKPOINT = b',"cache_control":{"type":"ephemeral"}'
LOOKBACK_BLOCKS = 20

OVERFLOW = object()
HANG = object()  # until the client hangs up
DROP = object()  # closes the connection


@dataclass
class Call:
    name: str
    arguments: dict | str


@dataclass
class Say:
    text: str
    calls: tuple
    stop: str | None
    usage: dict | bool | None
    thinking: str | None


@dataclass
class Verbatim:
    status: int
    body: dict | bytes
    headers: dict


@dataclass
class Fail:
    status: int
    message: str
    headers: dict


def call(name, arguments=None, /, **named):
    """Arguments that are a str go as they are; for Anthropic, as a JSON string."""
    return Call(name, named if arguments is None else arguments)


def say(text, *calls, stop=None, usage=None, thinking=None):
    """`stop` is "cut" or "refused". `usage` is {input, output}, or False for none."""
    return Say(text, calls, stop, usage, thinking)


def fail(status, message="It went wrong.", headers=None):
    return Fail(status, message, headers or {})


def verbatim(body, status=200, headers=None):
    """A reply that no provider's form is put on, for the quirks of other servers."""
    return Verbatim(status, body, headers or {})


@dataclass
class Request:
    path: str
    headers: object
    raw: bytes
    size: int
    number: int = 0
    repeated: int = 0  # leading bytes shared with the previous request, breakpoints aside
    body: dict | None = None
    system: str = ""
    schemas: dict = field(default_factory=dict)
    no_calls: bool = False
    messages: list = field(default_factory=list)  # as in src/delegate/models/model.h
    usage: dict = field(default_factory=dict)
    abandoned: threading.Event = field(default_factory=threading.Event)

    @property
    def tools(self):
        return list(self.schemas)

    @property
    def results(self):
        """Those of the last reply's calls."""
        behind = itertools.takewhile(lambda m: m["role"] != "assistant", reversed(self.messages))
        return [message for message in behind if message["role"] == "tool"][::-1]


class Violation(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def rule(holds, message, status=400):
    if not holds:
        raise Violation(message, status)


def only(value, *known):
    rule(not value.keys() - set(known), f"unknown fields: {value.keys() - set(known)}")


def tool_name(name):
    rule(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"bad tool name: {name!r}")
    return name


def words(text):
    rule(text and not text.isspace(), "text must not be blank")
    return text


def add_tool(request, name, schema):
    rule(tool_name(name) not in request.schemas, "tool names must be unique")
    rule(schema.get("type") == "object", "a tool's schema must be of type object")
    request.schemas[name] = schema


def check_order(messages):
    rule(messages and messages[0]["role"] != "assistant", "the first message must be a user's")
    rule(messages[-1]["role"] != "assistant", "the last message must not be the assistant's")
    seen, waiting = set(), set()
    for message in messages:
        if message["role"] == "tool":
            rule(message["id"] in waiting, "a result has no call right before it")
            waiting.remove(message["id"])
            continue
        rule(not waiting, "a call has no result right behind it")
        for made in message.get("calls", ()):
            rule(made["id"] and made["id"] not in seen, "call ids must be unique")
            rule(isinstance(made["arguments"], dict), "a call's arguments must be an object")
            seen.add(made["id"])
            waiting.add(made["id"])
    rule(not waiting, "a call has no result right behind it")


def common_prefix(one, other):
    low, high, view = 0, min(len(one), len(other)), memoryview(other)
    while low < high:
        middle = (low + high + 1) // 2
        if one.startswith(view[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


class OpenAI:
    path, base = "/v1/chat/completions", "/v1"

    def read(self, request):
        body = request.body
        rule(request.headers["Authorization"] == f"Bearer {KEY}", "wrong API key", 401)
        only(
            body, "model", "messages", "tools", "tool_choice", "max_tokens", "max_completion_tokens"
        )
        rule(not {"max_tokens", "max_completion_tokens"} <= body.keys(), "two limits on output")
        rule(0 < len(body.get("tools", [None])) <= 128, "tools must have 1 to 128 items")
        for tool in body.get("tools", ()):
            rule(tool["type"] == "function", "a tool must be a function")
            only(tool["function"], "name", "description", "parameters")
            rule("properties" in tool["function"]["parameters"], "object schema missing properties")
            add_tool(request, tool["function"]["name"], tool["function"]["parameters"])
        request.no_calls = body.get("tool_choice") == "none"
        previous = None
        for message in body["messages"]:
            role = message["role"]
            # OpenAI lets these two pass, but the chat templates of many local models do not.
            rule(role != "system" or not previous, "the system message must be first")
            rule(role != previous or role == "tool", "roles must alternate")
            previous = role
            self.read_message(message, request)

    def read_message(self, message, request):
        role, content = message["role"], message.get("content")
        if role == "system":
            request.system = words(content)
        elif role == "user":
            only(message, "role", "content")
            parts = [{"text": content}] if isinstance(content, str) else content
            request.messages += [{"role": role, "text": words(part["text"])} for part in parts]
        elif role == "tool":
            only(message, "role", "content", "tool_call_id")
            text = content.removeprefix("Error: ")
            failed = len(text) < len(content)
            request.messages.append(
                {"role": role, "id": message["tool_call_id"], "text": text, "is_error": failed}
            )
        else:
            rule(role == "assistant", f"unknown role: {role}")
            rule(message.get("tool_calls") != [], "tool_calls must not be empty")
            calls = [
                {
                    "id": made["id"],
                    "name": tool_name(made["function"]["name"]),
                    "arguments": json.loads(made["function"]["arguments"]),
                }
                for made in message.get("tool_calls", ())
            ]
            rule(content or calls, "an assistant's message needs content or tool_calls")
            request.messages.append({"role": role, "text": content or "", "calls": calls})

    def cache(self, request, _):
        return request.repeated // BYTES_PER_TOKEN, 0

    def reply(self, said, ids, usage):
        message = {"role": "assistant", "content": said.text or None, "refusal": None}
        if said.thinking:
            message["reasoning_content"] = said.thinking
        for made in said.calls:
            text = made.arguments if isinstance(made.arguments, str) else json.dumps(made.arguments)
            function = {"name": made.name, "arguments": text}
            message.setdefault("tool_calls", []).append(
                {"id": f"call_{next(ids)}", "type": "function", "function": function}
            )
        usual = "tool_calls" if said.calls else "stop"
        reason = {"cut": "length", "refused": "content_filter", None: usual}[said.stop]
        choice = {"index": 0, "message": message, "finish_reason": reason}
        counts = usage and {
            "prompt_tokens": usage["input"],
            "completion_tokens": usage["output"],
            "prompt_tokens_details": {"cached_tokens": usage["cache_read"]},
        }
        return {"object": "chat.completion", "choices": [choice], "usage": counts or None}

    def error(self, status, message, code=None):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def overflow(self, tokens, limit):
        message = f"This model's maximum context length is {limit} tokens. You sent {tokens}."
        return self.error(400, message, "context_length_exceeded")


class Anthropic:
    path, base = "/v1/messages", ""

    def read(self, request):
        body = request.body
        rule(request.headers["x-api-key"] == KEY, "wrong API key", 401)
        rule(request.headers["anthropic-version"] == "2023-06-01", "anthropic-version is required")
        only(body, "model", "messages", "system", "tools", "tool_choice", "max_tokens")
        rule(body.get("max_tokens", 0) > 0, "max_tokens is required")
        for tool in body.get("tools", ()):
            only(tool, "name", "description", "input_schema", "cache_control")
            add_tool(request, tool["name"], tool["input_schema"])
        request.system = "".join(words(block["text"]) for block in body.get("system", ()))
        request.no_calls = body.get("tool_choice", {}) == {"type": "none"}
        previous = None
        for message in body["messages"]:
            only(message, "role", "content")
            role = message["role"]
            rule(role in ("user", "assistant"), f"unknown role: {role}")
            rule(role != previous, "roles must alternate")
            rule(message["content"], "content must not be empty")
            previous = role
            read = self.read_user if role == "user" else self.read_assistant
            request.messages += read(message["content"])
        marks = sum("cache_control" in block for block in self.blocks(body))
        rule(marks <= 4, "at most 4 blocks may have cache_control")

    def read_user(self, blocks):
        for block in blocks:
            if block["type"] == "text":
                only(block, "type", "text", "cache_control")
                yield {"role": "user", "text": words(block["text"])}
                continue
            rule(block["type"] == "tool_result", f"a user cannot send {block['type']}")
            only(block, "type", "tool_use_id", "content", "is_error", "cache_control")
            text, failed = block.get("content", ""), block.get("is_error", False)
            rule(text or not failed, "an error's content must not be empty")
            yield {"role": "tool", "id": block["tool_use_id"], "text": text, "is_error": failed}

    def read_assistant(self, blocks):
        texts, calls = [], []
        for block in blocks:
            if block["type"] == "text":
                texts.append(words(block["text"]))
            elif block["type"] == "tool_use":
                only(block, "type", "id", "name", "input", "cache_control")
                rule(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), "bad call id")
                name = tool_name(block["name"])
                calls.append({"id": block["id"], "name": name, "arguments": block["input"]})
            elif block["type"] == "thinking":
                only(block, "type", "thinking", "signature")
                rule(block["signature"] == block["thinking"][::-1], "bad signature on thinking")
            else:
                rule(block["type"] == "redacted_thinking", f"unknown block: {block['type']}")
        yield {"role": "assistant", "text": "".join(texts), "calls": calls}

    def blocks(self, body):
        contents = (message["content"] for message in body["messages"])
        return itertools.chain(body.get("tools", ()), body.get("system", ()), *contents)

    def cache(self, request, stored):
        """A prefix is stored only at a breakpoint, and found only at one or shortly before it."""
        prefixes, marks, key, size = [], [], 0, 0
        for block in self.blocks(request.body):
            text = "".join(str(value) for name, value in block.items() if name != "cache_control")
            key, size = hash((key, text)), size + len(text)
            prefixes.append((key, size // BYTES_PER_TOKEN))
            if "cache_control" in block:
                marks.append(len(prefixes))
        near = (prefixes[max(mark - LOOKBACK_BLOCKS, 0) : mark] for mark in marks)
        read = max((tokens for key, tokens in itertools.chain(*near) if key in stored), default=0)
        stored.update(prefixes[mark - 1][0] for mark in marks)
        return read, prefixes[marks[-1] - 1][1] - read if marks else 0

    def reply(self, said, ids, usage):
        content = [{"type": "text", "text": said.text}] if said.text else []
        if thought := said.thinking:
            content.insert(0, {"type": "thinking", "thinking": thought, "signature": thought[::-1]})
        content += [
            {"type": "tool_use", "id": f"toolu_{next(ids)}", "name": c.name, "input": c.arguments}
            for c in said.calls
        ]
        usual = "tool_use" if said.calls else "end_turn"
        reason = {"cut": "max_tokens", "refused": "refusal", None: usual}[said.stop]
        counts = usage and {
            "input_tokens": usage["input"] - usage["cache_read"] - usage["cache_written"],
            "output_tokens": usage["output"],
            "cache_read_input_tokens": usage["cache_read"],
            "cache_creation_input_tokens": usage["cache_written"],
        }
        message = {"type": "message", "role": "assistant", "content": content}
        return {**message, "stop_reason": reason, "usage": counts or None}

    def error(self, status, message):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def overflow(self, tokens, limit):
        return self.error(400, f"prompt is too long: {tokens} tokens > {limit} maximum")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, self.headers, raw, len(raw))
        reply = self.server.model.answer(request)
        if reply is HANG:
            with suppress(OSError):
                self.rfile.read(1)
            request.abandoned.set()
        if reply is HANG or reply is DROP:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class ModelServer:
    """An input of more than `context_tokens` overflows. Without `keep`, a request's bytes and
    messages are let go once it is answered."""

    def __init__(self, provider, *, context_tokens=None, keep=True):
        self.provider, self.context_tokens, self.keep = provider, context_tokens, keep
        self.api = {"openai": OpenAI, "anthropic": Anthropic}[provider]()
        self.lock = threading.Lock()
        self.ids = itertools.count()
        self.play([])
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.socket.listen(128)
        self.http.model, self.http.connections = self, set()
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        self.settings = {
            "SANDBOX_LLM_PROVIDER": provider,
            "SANDBOX_LLM_BASE_URL": self.url + self.api.base,
            "SANDBOX_LLM_MODEL": MODEL,
            "SANDBOX_LLM_API_KEY": KEY,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.http.shutdown()
        self.http.server_close()
        for connection in list(self.http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def play(self, script):
        """Starts afresh. `violations` gets the reason for each request that breaks a rule, or that
        the script has no reply to."""
        with self.lock:
            self.script = script if callable(script) else iter(script)
            self.requests, self.violations = [], []
            self.previous, self.cached = b"", set()

    def answer(self, request):
        try:
            with self.lock:
                reply = self.admit(request)
            return self.render(reply(request) if callable(reply) else reply, request)
        except Violation as violation:
            self.violations.append(str(violation))
            return verbatim(self.api.error(violation.status, str(violation)), violation.status)
        except Exception:  # a field that is missing or of the wrong type, or a failing script
            self.violations.append(traceback.format_exc())
            return verbatim(self.api.error(400, "malformed request, or a failed script"), 400)
        finally:
            if not self.keep:
                request.raw, request.body, request.messages, request.schemas = b"", None, [], {}

    def admit(self, request):
        """Records and checks the request, and returns what the script has for it."""
        plain = request.raw.replace(BREAKPOINT, b"") if self.provider != "openai" else request.raw
        request.number, request.repeated = len(self.requests), common_prefix(plain, self.previous)
        self.previous = plain
        try:
            rule(request.path.partition("?")[0] == self.api.path, "no such path", 404)
            rule(request.headers["Content-Type"] == "application/json", "the body must be JSON")
            request.body = json.loads(request.raw.decode())
            rule(request.body["model"] == MODEL, "no such model", 404)
            self.api.read(request)
        finally:
            self.requests.append(request)
        rule(request.schemas or "tool_choice" not in request.body, "tool_choice needs tools")
        check_order(request.messages)
        if self.context_tokens and request.size // BYTES_PER_TOKEN > self.context_tokens:
            return OVERFLOW
        reply = self.script if callable(self.script) else next(self.script, None)
        rule(reply is not None, "the script has run out")
        return reply

    def render(self, reply, request):
        tokens = request.size // BYTES_PER_TOKEN
        if reply is OVERFLOW:
            return verbatim(self.api.overflow(tokens, self.context_tokens or tokens - 1), 400)
        if isinstance(reply, Fail):
            body = self.api.error(reply.status, reply.message)
            return verbatim(body, reply.status, reply.headers)
        if reply is HANG or reply is DROP or isinstance(reply, Verbatim):
            return reply
        if isinstance(reply, str):
            reply = say(reply)
        elif not isinstance(reply, Say):
            reply = say("", *([reply] if isinstance(reply, Call) else reply))
        with self.lock:
            read, written = self.api.cache(request, self.cached)
        output = len(reply.text + str(reply.calls)) // BYTES_PER_TOKEN + 1
        usage = {"input": tokens, "output": output, "cache_read": read, "cache_written": written}
        if reply.usage:
            usage |= {"cache_read": 0, "cache_written": 0, **reply.usage}
        request.usage = {} if reply.usage is False else usage
        return verbatim(self.api.reply(reply, self.ids, request.usage))
