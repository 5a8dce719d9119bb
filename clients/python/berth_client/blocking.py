"""The client for code that blocks. calls.py has the protocol, and this only does the I/O."""

import ssl
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

import httpx

from .calls import (
    Call,
    EventReader,
    Scope,
    check_download,
    checked_member,
    checked_session,
    http_options,
    parse,
    translated,
)
from .errors import BerthError
from .models import Commit, Event, Run

P = ParamSpec("P")
T = TypeVar("T")


class Handle:
    def __init__(self, http: httpx.Client, scope: Scope) -> None:
        self._http = http
        self._scope = scope

    def _send(self, call: Call[T]) -> T:
        with translated():
            return call.finish(self._http.send(call.request(self._http)))

    @contextmanager
    def _open(self, call: Call[T]) -> Iterator[httpx.Response]:
        with translated():
            response = self._http.send(call.request(self._http), stream=True)
            try:
                if not response.is_success:
                    response.read()
                    parse(response)
                yield response
            finally:
                response.close()


def sent(describe: Callable[Concatenate[Scope, P], Call[T]]) -> Callable[Concatenate[Handle, P], T]:
    def method(self: Handle, /, *args: P.args, **options: P.kwargs) -> T:
        return self._send(describe(self._scope, *args, **options))

    method.__doc__ = describe.__doc__
    return method


def streamed(
    describe: Callable[Concatenate[Scope, P], Call[Run]],
) -> Callable[Concatenate[Handle, P], Generator[Event, None, None]]:
    def method(self: Handle, /, *args: P.args, **options: P.kwargs) -> Generator[Event, None, None]:
        """Runs a cell, and yields its events, of which the last is a Run. Closing interrupts it."""
        with self._open(describe(self._scope, *args, **options).as_events()) as response:
            reader = EventReader(response)
            for data in response.iter_bytes():
                yield from reader.feed(data)
            reader.close()

    return method


class Workspace(Handle):
    """What a session and a turn can both do."""

    run = sent(Scope.run)
    stream = streamed(Scope.run)
    write = sent(Scope.write)
    ls = sent(Scope.ls)
    remove = sent(Scope.remove)
    tools = sent(Scope.tools)
    call_tool = sent(Scope.call_tool)
    interrupt = sent(Scope.interrupt)

    def download(self, path: str) -> Generator[bytes, None, None]:
        """Yields a file in pieces."""
        with self._open(self._scope.ls(path)) as response:
            check_download(response)
            yield from response.iter_bytes()

    def read(self, path: str) -> bytes:
        return b"".join(self.download(path))


class Turn(Workspace):
    commit: Commit | None = None
    """Set once the turn has ended well."""


class Session(Workspace):
    info = sent(Scope.info)
    suspend = sent(Scope.suspend)
    delete = sent(Scope.delete)

    def fork(self, name: str) -> "Session":
        """An independent session, from the last commit."""
        return Session(self._http, self._send(self._scope.fork(name)))

    @contextmanager
    def turn(self) -> Iterator[Turn]:
        """Holds one worker, and commits at the end. An exception ends the turn as failed."""
        scope = self._send(self._scope.begin())
        turn = Turn(self._http, scope)
        try:
            yield turn
        except BaseException:
            with suppress(BerthError):  # It would hide the cause.
                self._send(scope.end(ok=False))
            raise
        turn.commit = self._send(scope.end(ok=True))


class Client(Handle):
    """`url` and `key` default to SANDBOX_URL and SANDBOX_API_KEY. No call is ever sent twice."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        member: str | None = None,
        timeout: float | None = None,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        scope = Scope(None if member is None else checked_member(member))
        http = httpx.Client(**http_options(url, key, timeout), verify=verify)
        super().__init__(http, scope)

    run = sent(Scope.run)
    stream = streamed(Scope.run)
    sessions = sent(Scope.sessions)
    templates = sent(Scope.templates)

    def session(self, name: str, *, template: str | None = None) -> Session:
        """Sends nothing: a session's first use creates it."""
        return Session(
            self._http, replace(self._scope, session=checked_session(name), template=template)
        )

    def as_member(self, member: str) -> "Client":
        """A client that acts for that end user, and shares this one's connections."""
        other = copy(self)
        other._scope = Scope(checked_member(member))
        return other

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
