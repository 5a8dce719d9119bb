"""The protocol, with no I/O: each request, and how its reply is read. Both clients use it."""

import base64
import json
import os
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx

from . import errors, models
from .models import Commit, Event, Json, Language, SessionInfo, build

T = TypeVar("T")
Content = str | bytes | Iterable[bytes] | AsyncIterable[bytes]
DEFAULT_URL = "http://127.0.0.1:7710"
CONNECT_SECONDS = 10
# No URL can carry these as a segment: clients and proxies would resolve them.
NOT_SEGMENTS = ("", ".", "..")


def http_options(url: str | None, key: str | None, timeout: float | None) -> Json:
    key = (key or os.environ.get("SANDBOX_API_KEY") or "").strip()
    if not key or not key.isascii() or not key.isprintable():
        raise errors.Unauthorized("pass a key of printable ASCII, or set SANDBOX_API_KEY")
    url = url or os.environ.get("SANDBOX_URL") or DEFAULT_URL
    if not url.startswith(("http://", "https://")):
        raise errors.InvalidRequest("the service's URL must begin with http:// or https://")
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {key}"},
        "timeout": httpx.Timeout(timeout, connect=CONNECT_SECONDS),
        # An interrupt must not wait for a connection behind the cells that it is to end.
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
    }


def given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def segment(name: str) -> str:
    if name in NOT_SEGMENTS:
        raise errors.InvalidRequest(f"{name!r} cannot be a name, or a part of a path")
    return quote(name, safe="", errors="surrogateescape")


def checked_member(name: str) -> str:
    """An empty one would act for the account, and so share its sessions among end users."""
    if not name or name != name.strip(" \t") or any(char < " " and char != "\t" for char in name):
        raise errors.InvalidRequest(
            "a member's name cannot be empty, have a space at an end, or hold a control character"
        )
    return name


def checked_session(name: str) -> str:
    """Without one, a call would run in a fresh sandbox and keep nothing."""
    if not name:
        raise errors.InvalidRequest("a session's name cannot be empty")
    return name


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise errors.Unreachable(f"cannot connect to {error.request.url.host}: {error}") from error
    except httpx.TransportError as error:
        why = str(error) or type(error).__name__
        raise errors.OutcomeUnknown(f"the call was cut off, and may have run: {why}") from error


def parse(response: httpx.Response) -> Json:
    """The body must have been read."""
    try:
        body = response.json()
    except ValueError:
        body = None
    if response.is_success and isinstance(body, dict):
        return body
    id, retry_after = response.headers.get("X-Request-Id"), response.headers.get("Retry-After")
    raise errors.refusal(response.status_code, body, id, retry_after)


def is_file(response: httpx.Response) -> bool:
    return "Berth-Mode" in response.headers


def check_download(response: httpx.Response) -> None:
    if not is_file(response):
        raise errors.InvalidRequest("that is a folder; list it with ls")


class EventReader:
    """Splits at newlines only. httpx's own lines also end at U+2028, which JSON leaves as it is."""

    def __init__(self, response: httpx.Response) -> None:
        self._id = response.headers.get("X-Request-Id")
        self._line = bytearray()
        self._done = False

    def feed(self, data: bytes) -> Iterator[Event]:
        *ends, rest = data.split(b"\n")
        for end in ends:
            event = self._read(json.loads(self._line + end))
            self._line.clear()
            if event:
                yield event
        self._line += rest

    def close(self) -> None:
        if not self._done:
            raise errors.OutcomeUnknown("the stream ended before the cell", request_id=self._id)

    def _read(self, data: Json) -> Event | None:
        match data["type"]:
            case "queued":
                return models.Queued(data["position"])
            case "stdout" | "stderr":
                return models.Output(data["type"], data["text"])
            case "result":
                return models.read_result(data)
            case "done" if data["status"] == "failed":
                raise errors.refusal(data["http_status"], data, self._id, data.get("retry_after"))
            case "done":
                self._done = True
                return models.read_run(data)
        return None


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    read: Callable[[Json], T]
    options: Json

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        return http.build_request(self.method, self.path, **self.options)

    def finish(self, response: httpx.Response) -> T:
        if is_file(response):
            raise errors.InvalidRequest("that is a file; fetch it with read or download")
        return self.read(parse(response))

    def as_events(self) -> "Call[T]":
        headers = self.options["headers"] | {"Accept": "application/x-ndjson"}
        return replace(self, options=self.options | {"headers": headers})


def reader_of(kind: type[T]) -> Callable[[Json], T]:
    return lambda data: build(kind, data)


def read_turn_end(data: Json) -> Commit:
    if "commit_error" in data:
        raise errors.CommitFailed(data["commit_error"])
    return build(Commit, data)


def file_to_put(path: str, content: str | bytes) -> Json:
    data = content.encode() if isinstance(content, str) else content
    return {"path": path, "base64": base64.b64encode(data).decode()}


@dataclass(frozen=True)
class Scope:
    """For whom, and where, calls are made. Its public methods each describe one."""

    member: str | None = None
    session: str | None = None
    template: str | None = None
    turn: str | None = field(default=None, repr=False)

    def _call(self, method: str, path: str, read: Callable[[Json], T], **options: Any) -> Call[T]:
        headers = given(**{"Berth-Member": self.member.encode() if self.member else None})
        return Call(method, f"/v1/{path}", read, options | {"headers": headers})

    def _own(self, method: str, path: str, read: Callable[[Json], T], **options: Any) -> Call[T]:
        return self._call(method, f"sessions/{segment(self.session or '')}{path}", read, **options)

    def _query(self, **more: Any) -> Json:
        return given(turn=self.turn, template=self.template, **more)

    def _file(self, method: str, path: str, read: Callable[[Json], T], **options: Any) -> Call[T]:
        if path.startswith("/"):
            raise errors.InvalidRequest(f"{path!r} must be relative to /home/user")
        parts = [segment(part) for part in path.split("/") if part not in ("", ".")]
        tail = "/".join(parts) + ("/" if parts and path.endswith("/") else "")
        return self._own(method, f"/files/{tail}", read, **{"params": self._query(), **options})

    def run(
        self,
        code: str,
        language: Language = "python",
        *,
        timeout_seconds: float | None = None,
        env: Mapping[str, str] | None = None,
        template: str | None = None,
        allow: Sequence[str] | None = None,
        filename: str | None = None,
        args: Sequence[str] | None = None,
        put: Mapping[str, str | bytes] | None = None,
        get: Sequence[str] | None = None,
    ) -> Call[models.Run]:
        """Runs a cell. Code that fails gives a Run too, with its `status` and `error`."""
        body = given(
            code=code,
            language=language,
            session=self.session,
            turn=self.turn,
            template=template or self.template,
            timeout_seconds=timeout_seconds,
            env=dict(env) if env else None,
            allow=allow,
            filename=filename,
            args=args,
            put=[file_to_put(*each) for each in put.items()] if put else None,
            get=get,
        )
        return self._call("POST", "run", models.read_run, json=body)

    def templates(self) -> Call[list[Json]]:
        """The templates that sandboxes can start from."""
        return self._call("GET", "templates", lambda data: list(data["templates"]))

    def sessions(self, *, after: str | None = None, limit: int = 100) -> Call[list[SessionInfo]]:
        """A page of sessions, by name. The next comes `after` the last name in it."""
        return self._call(
            "GET",
            "sessions",
            lambda data: [build(SessionInfo, each) for each in data["sessions"]],
            params=given(after=after, limit=limit),
        )

    def info(self) -> Call[SessionInfo]:
        """The session's state and size."""
        return self._own("GET", "", reader_of(SessionInfo))

    def delete(self) -> Call[None]:
        """Deletes the session, also while it runs."""
        return self._own("DELETE", "", lambda _: None)

    def interrupt(self) -> Call[int]:
        """Interrupts the session's running cells, and tells how many there were."""
        return self._own("POST", "/interrupt", lambda data: int(data["interrupted"]))

    def suspend(self, *, keep_memory: bool = True, force: bool = False) -> Call[Commit]:
        """Commits, and parks the worker or gives it up. `force` ends an open turn."""
        body = {"keep_memory": keep_memory, "force": force}
        return self._own("POST", "/suspend", reader_of(Commit), json=body)

    def fork(self, name: str) -> Call["Scope"]:
        copy = Scope(self.member, name)
        return self._own("POST", "/fork", lambda _: copy, json={"name": name})

    def begin(self) -> Call["Scope"]:
        body = given(template=self.template)
        return self._own("POST", "/turns", lambda data: replace(self, turn=data["turn"]), json=body)

    def end(self, ok: bool) -> Call[Commit]:
        body = {"outcome": "ok" if ok else "failed"}
        return self._own("POST", f"/turns/{self.turn}/end", read_turn_end, json=body)

    def write(self, path: str, content: Content, *, mode: int | None = None) -> Call[Commit]:
        """Stores text, bytes, or a stream: a binary file or an iterator of bytes."""
        params = self._query(mode=None if mode is None else f"{mode:o}")
        return self._file("PUT", path, reader_of(Commit), content=content, params=params)

    def ls(self, path: str = "") -> Call[models.Listing]:
        """The entries of a folder."""
        return self._file("GET", path, models.read_listing)

    def remove(self, path: str) -> Call[Commit]:
        """Removes a file, or a whole folder."""
        return self._file("DELETE", path, reader_of(Commit))

    def tools(self) -> Call[list[Json]]:
        """The definitions of the tools, to give to a model."""
        return self._own("GET", "/tools", lambda data: list(data["tools"]), params=self._query())

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Call[models.ToolResult]:
        """Calls a tool. One that fails gives a result too, with `is_error`."""
        path, read = f"/tools/{segment(name)}", reader_of(models.ToolResult)
        return self._own("POST", path, read, json=dict(arguments), params=self._query())
