"""The client for asyncio. calls.py has the protocol, and this only does the I/O."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from copy import copy
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar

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


class AsyncHandle:
    def __init__(self, http: httpx.AsyncClient, scope: Scope) -> None:
        self._http = http
        self._scope = scope

    async def _send(self, call: Call[T]) -> T:
        with translated():
            return call.finish(await self._http.send(call.request(self._http)))

    @asynccontextmanager
    async def _open(self, call: Call[T]) -> AsyncIterator[httpx.Response]:
        with translated():
            response = await self._http.send(call.request(self._http), stream=True)
            try:
                if not response.is_success:
                    await response.aread()
                    parse(response)
                yield response
            finally:
                await response.aclose()


def sent(
    describe: Callable[Concatenate[Scope, P], Call[T]],
) -> Callable[Concatenate[AsyncHandle, P], Coroutine[Any, Any, T]]:
    async def method(self: AsyncHandle, /, *args: P.args, **options: P.kwargs) -> T:
        return await self._send(describe(self._scope, *args, **options))

    method.__doc__ = describe.__doc__
    return method


def streamed(
    describe: Callable[Concatenate[Scope, P], Call[Run]],
) -> Callable[Concatenate[AsyncHandle, P], AsyncGenerator[Event, None]]:
    async def method(
        self: AsyncHandle, /, *args: P.args, **options: P.kwargs
    ) -> AsyncGenerator[Event, None]:
        """Runs a cell, and yields its events, of which the last is a Run. Closing interrupts it."""
        async with self._open(describe(self._scope, *args, **options).as_events()) as response:
            reader = EventReader(response)
            async for data in response.aiter_bytes():
                for event in reader.feed(data):
                    yield event
            reader.close()

    return method


class AsyncWorkspace(AsyncHandle):
    """What a session and a turn can both do."""

    run = sent(Scope.run)
    stream = streamed(Scope.run)
    write = sent(Scope.write)
    ls = sent(Scope.ls)
    remove = sent(Scope.remove)
    tools = sent(Scope.tools)
    call_tool = sent(Scope.call_tool)
    interrupt = sent(Scope.interrupt)

    async def download(self, path: str) -> AsyncGenerator[bytes, None]:
        """Yields a file in pieces."""
        async with self._open(self._scope.ls(path)) as response:
            check_download(response)
            async for data in response.aiter_bytes():
                yield data

    async def read(self, path: str) -> bytes:
        return b"".join([data async for data in self.download(path)])


class AsyncTurn(AsyncWorkspace):
    commit: Commit | None = None
    """Set once the turn has ended well."""


class AsyncSession(AsyncWorkspace):
    info = sent(Scope.info)
    suspend = sent(Scope.suspend)
    delete = sent(Scope.delete)

    async def fork(self, name: str) -> "AsyncSession":
        """An independent session, from the last commit."""
        return AsyncSession(self._http, await self._send(self._scope.fork(name)))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[AsyncTurn]:
        """Holds one worker, and commits at the end. An exception ends the turn as failed."""
        scope = await self._send(self._scope.begin())
        turn = AsyncTurn(self._http, scope)
        try:
            yield turn
        except BaseException:
            with suppress(BerthError):  # It would hide the cause.
                await self._send(scope.end(ok=False))
            raise
        commit = await self._send(scope.end(ok=True))
        turn.commit = commit


class AsyncClient(AsyncHandle):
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
        http = httpx.AsyncClient(**http_options(url, key, timeout), verify=verify)
        super().__init__(http, scope)

    run = sent(Scope.run)
    stream = streamed(Scope.run)
    sessions = sent(Scope.sessions)
    templates = sent(Scope.templates)

    def session(self, name: str, *, template: str | None = None) -> AsyncSession:
        """Sends nothing: a session's first use creates it."""
        return AsyncSession(
            self._http, replace(self._scope, session=checked_session(name), template=template)
        )

    def as_member(self, member: str) -> "AsyncClient":
        """A client that acts for that end user, and shares this one's connections."""
        other = copy(self)
        other._scope = Scope(checked_member(member))
        return other

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
