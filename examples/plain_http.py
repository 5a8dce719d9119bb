"""A session over plain HTTP, with only the standard library."""

import json
import os
import sys
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("SANDBOX_URL", "http://127.0.0.1:7710")
HEADERS = {"Authorization": f"Bearer {os.environ['SANDBOX_API_KEY']}"}


def api(method: str, path: str, **body: str) -> Any:
    request = Request(f"{URL}/v1/{path}", json.dumps(body).encode(), HEADERS, method=method)
    try:
        with urlopen(request) as reply:
            return json.load(reply)
    except HTTPError as refusal:
        sys.exit(json.load(refusal)["error"]["message"])


api("POST", "run", session="python-example", code="x = 6")
reply = api("POST", "run", session="python-example", code="x * 7")
print(reply["results"][0]["text"])  # 42

# Code that fails is not a refusal: the reply says how it ended.
reply = api("POST", "run", session="python-example", code="x / 0")
print(reply["status"], reply["error"]["name"])  # error ZeroDivisionError

api("DELETE", "sessions/python-example")
