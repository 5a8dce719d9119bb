"""E2B's protocol by plain HTTP, for tests that must see or bend what the SDKs hide."""

import base64
import json
import struct
from contextlib import closing, contextmanager

from harness import KEY

DAEMON, INTERPRETER = 49983, 49999


def control(service, method, path, body=None, key=KEY, headers=None):
    return service.request(method, path, body, {"X-API-Key": key, **(headers or {})}, key=None)


def refusal(response, status):
    assert (response.status, response.json["code"]) == (status, status), response.body
    return response.json["message"]


def frame(message):
    data = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def read_frames(response):
    """Yields each message, and last {"end": ...} for the frame that ends the stream."""
    while head := response.read(5):
        flags, length = struct.unpack(">BI", head)
        message = json.loads(response.read(length))
        yield {"end": message} if flags else message


class Rental:
    """A sandbox made through the control plane. A `with` kills it."""

    def __init__(self, service, access=None, **options):
        self.service = service
        if access is None:
            response = control(service, "POST", "/v2/sandboxes", options)
            assert response.status == 201, response.body
            access = response.json
        self.access = access
        self.id = access["sandboxID"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.service.process.poll() is None:
            self.control("DELETE")

    def control(self, method, action="", body=None, **options):
        path = f"/sandboxes/{self.id}{action and '/'}{action}"
        return control(self.service, method, path, body, **options)

    def headers(self, port=DAEMON):
        return {
            "E2b-Sandbox-Id": self.id,
            "E2b-Sandbox-Port": str(port),
            "X-Access-Token": self.access["envdAccessToken"],
            "E2B-Traffic-Access-Token": self.access["trafficAccessToken"],
        }

    def send(self, method, path, body=None, headers=None, port=DAEMON):
        return self.service.send(method, path, body, self.headers(port) | (headers or {}), key=None)

    def request(self, method, path, body=None, headers=None, port=DAEMON):
        headers = self.headers(port) | (headers or {})
        return self.service.request(method, path, body, headers, key=None)

    def state(self):
        response = self.control("GET")
        return response.json["state"] if response.status == 200 else response.status

    def is_running(self):
        return self.request("GET", "/health").status == 204

    def call(self, method, message, headers=None):
        """A unary Connect call, such as "process.Process/List"."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.request("POST", f"/{method}", message, headers)

    @contextmanager
    def stream(self, method, message, headers=None):
        """An iterator of a streaming call's messages. Leaving the `with` disconnects."""
        headers = {"Content-Type": "application/connect+json", **(headers or {})}
        with (
            closing(self.send("POST", f"/{method}", frame(message), headers)) as connection,
            connection.getresponse() as response,
        ):
            assert response.status == 200, response.read()
            yield read_frames(response)

    def output(self, command):
        """What a shell command that must succeed prints."""
        process = {"cmd": "/bin/bash", "args": ["-c", command]}
        with self.stream("process.Process/Start", {"process": process, "stdin": False}) as messages:
            events = [message.get("event", message) for message in messages]
        assert events[-1] == {"end": {}} and not events[-2]["end"].get("exitCode"), events
        pieces = [event["data"].get("stdout", "") for event in events if "data" in event]
        return b"".join(map(base64.b64decode, pieces)).decode()

    def execute(self, code, **fields):
        """The lines of a cell's reply."""
        response = self.request("POST", "/execute", {"code": code, **fields}, port=INTERPRETER)
        assert response.status == 200, response.body
        return [json.loads(line) for line in response.body.splitlines()]
