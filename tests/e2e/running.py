"""What the tests of running code share."""

import base64
import io
import uuid
import zipfile
from contextlib import closing

from hypothesis import HealthCheck, settings

from harness import QUICK, Service

PNG = b"\x89PNG\r\n\x1a\n"


def quick_service(account, **changes):
    return Service(account, **{**QUICK, **changes})


def new_key(service, **role):
    return service.request("POST", "/v1/keys", {"name": uuid.uuid4().hex, **role}).json["key"]


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def value_of(reply):
    assert reply["status"] == "ok", reply
    return next((one["text"] for one in reply["results"] if one["is_main_result"]), None)


def pictures(reply):
    found = [base64.b64decode(one["png"]) for one in reply["results"] if "png" in one]
    assert all(picture.startswith(PNG) for picture in found)
    return found


def upload(path, data):
    return {"path": path, "base64": base64.b64encode(data).decode()}


def downloads(reply):
    return {one["path"]: base64.b64decode(one["base64"]) for one in reply["downloads"]}


def next_of(events, kind):
    return next(event for event in events if event["type"] == kind)


def refusal(response, status, code):
    """The message of a refusal that has the form of all refusals."""
    assert response.status == status, response.body
    assert response.headers["Content-Type"] == "application/json"
    assert list(response.json) == ["error"] and response.json["error"]["code"] == code
    return response.json["error"]["message"]


def wheel(name, version, source):
    """A wheel with one package, as an item of `put`."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-tool = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    data = io.BytesIO()
    with closing(zipfile.ZipFile(data, "w")) as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return upload(f"{name}-{version}-py3-none-any.whl", data.getvalue())
