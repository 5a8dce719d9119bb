"""What the tests of delegation share: a service with a scripted model and an upstream server."""

import json
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

from harness import Service
from mcp_server import HttpServer, definition, write_config
from model_server import ModelServer, call
from running import quick_service
from toolbox import Tools

OWN = ["run_python", "run_bash", "preview_file", "write_file", "list_files"]
SCHEMA = {
    "type": "object",
    "properties": {"at": {"$ref": "#/$defs/at"}, "mode": {"enum": ["a", "b"], "default": "a"}},
    "$defs": {"at": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}},
    "required": ["at"],
}
EITHER = {
    "type": "object",
    "description": "What to look up.",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
    "anyOf": [{"required": ["id"]}, {"required": ["name"]}],
}


@dataclass
class Rig:
    service: Service
    model: ModelServer
    upstream: HttpServer

    def agent(self, **role):
        """A new session, under a key with that role if one is given."""
        if not role:
            return Agent(self)
        made = self.service.request("POST", "/v1/keys", {"name": uuid.uuid4().hex, **role})
        return Agent(self, key=made.json["key"])

    def calls_of(self, tool):
        return self.upstream.counts.get(tool, 0)

    def publish(self, name, tools, body="Do it well."):
        head = f"name: {name}\ndescription: All about {name}.\nallowed-tools: {tools}"
        files = [{"path": "SKILL.md", "text": f"---\n{head}\n---\n{body}"}]
        assert self.service.request("POST", "/v1/plugins", {"files": files}).status == 201


@contextmanager
def rig_of(account, provider="openai", **settings):
    extra = [definition("dated", inputSchema=SCHEMA, description="Looks up the almanac.")]
    extra += [definition("either", inputSchema=EITHER)]
    with ModelServer(provider) as model, HttpServer(tools=extra, sse=True) as upstream:
        config = write_config(account, up={"type": "http", "url": upstream.url})
        with quick_service(
            account, SANDBOX_MCP_CONFIG=config, **model.settings, **settings
        ) as service:
            yield Rig(service, model, upstream)


class Agent(Tools):
    def __init__(self, rig, **options):
        super().__init__(rig.service, **options)
        self.model = rig.model

    def delegate(self, script, task="Do the work.", query=None, **arguments):
        self.model.play(script)
        reply = self.call("delegate", {"task": task, **arguments}, **(query or {}))
        assert self.model.violations == []
        return reply

    def results(self, calls, **arguments):
        """What the model is given for these calls, made one after another."""
        reply = self.delegate([*calls, "Done."], **arguments)
        assert reply["outcome"] == "complete", reply
        return [result for request in self.model.requests for result in request.results]

    def first_request(self, **arguments):
        self.results([], **arguments)
        return self.model.requests[0]

    def start_delegation(self, script, **arguments):
        self.model.play(script)
        return self.send("POST", "/tools/delegate", {"task": "Do the work.", **arguments})

    def traces(self, turn=None):
        return self.ok("GET", f"/traces?turn={turn}" if turn else "/traces")["traces"]


def give(value, **fields):
    """A call to which the upstream server answers with that value."""
    text = value if isinstance(value, str) else json.dumps(value)
    return call("up__give", result={"content": [{"type": "text", "text": text}], **fields})


def note_of(request):
    last = request.messages[-1]
    return last["text"] if len(request.messages) > 1 and last["role"] == "user" else None
