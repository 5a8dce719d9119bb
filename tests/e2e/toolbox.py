"""A session's tools by the HTTP API, as a host that does its own function calling sees them."""

from urllib.parse import urlencode

from conversations import Session


class Tools(Session):
    def send_call(self, tool, arguments, **query):
        return self.request("POST", f"/tools/{tool}?{urlencode(query)}", arguments)

    def call(self, tool, arguments, **query):
        """The reply, {text, is_error, ...}. `query` may have turn and step."""
        response = self.send_call(tool, arguments, **query)
        assert response.status == 200, response.body
        return response.json

    def text(self, tool, arguments, **query):
        """The text of a call that must succeed."""
        reply = self.call(tool, arguments, **query)
        assert not reply["is_error"], reply
        return reply["text"]

    def failure(self, tool, arguments, **query):
        """The text of a call that must be an error for the model."""
        reply = self.call(tool, arguments, **query)
        assert reply["is_error"], reply
        return reply["text"]

    def listed(self):
        return {tool["name"]: tool for tool in self.ok("GET", "/tools")["tools"]}

    def digest(self, **query):
        return self.ok("GET", f"/digest?{urlencode(query)}")["text"]
