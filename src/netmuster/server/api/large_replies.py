"""Sends large replies part by part, and only so many at once, since a client may be slow to read them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from netmuster.extensions.server.routes import views
from netmuster.extensions.server.transaction import Transaction
from netmuster.server.api.pages import links
from netmuster.server.api.selection import parts
from netmuster.server.api.views import LongList
from netmuster.server.metering import limits
from netmuster.server.store.database import Cost, Database


@dataclass(frozen=True, slots=True)
class LargeText:
    project_id: str
    json: bytes


class LargeReplies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lists = limits.Room("long lists at once", *limits.LONG_LISTS)
        self._bytes = limits.Room("large replies at once", *limits.REPLIES_BYTES)

    def response(self, it: LongList | LargeText) -> AbstractAsyncContextManager[Response]:
        """Whatever can refuse it has happened by the time that this has been entered."""
        return self._list(it) if isinstance(it, LongList) else self._text(it)

    @asynccontextmanager
    async def _text(self, it: LargeText) -> AsyncIterator[Response]:
        async def content() -> AsyncIterator[bytes]:
            for start in range(0, len(it.json), limits.SMALL_REPLY_BYTES):
                yield it.json[start : start + limits.SMALL_REPLY_BYTES]

        async with self._bytes.taken(it.project_id, len(it.json), patience=0):
            yield _Response(content(), headers={"Content-Length": str(len(it.json))}, media_type="application/json")

    @asynccontextmanager
    async def _list(self, it: LongList) -> AsyncIterator[Response]:
        """Only its ids and one part are held at a time, and no transaction waits for the client."""
        caller, search = it.call.tx.caller, it.page.search
        read = partial(self._database.read_for, caller.project_id, Cost.GREAT, caller=caller)

        def encode(ids: Sequence[Any], tx: Transaction) -> bytes:
            return msgspec.json.encode(views(it.call, search.resource, it.page.part(tx, ids)))[1:-1]

        async def content() -> AsyncIterator[bytes]:
            yield b"{%s:[" % msgspec.json.encode(search.resource.plural)
            comma = b""
            for part in parts(ids):
                if members := await read(partial(encode, part)):
                    yield comma + members
                    comma = b","
            rest = links(it.call, search.resource, search.query, extent) | it.beside
            yield b"]," + msgspec.json.encode(rest)[1:] if rest else b"]}"

        async with self._lists.taken(caller.project_id, 1, patience=limits.LONG_LIST_WAIT_SECONDS):
            ids, extent = await read(it.page.survey)
            yield _Response(content(), media_type="application/json")


class _Response(StreamingResponse):
    """Starlette's own listens for the client's leaving in a loop, which a caller within this process never ends."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        with suppress(TimeoutError):  # The connection is closed on the unfinished reply.
            async with asyncio.timeout(limits.SENDING_SECONDS):
                async for part in self.body_iterator:
                    if await request.is_disconnected():
                        return
                    await send({"type": "http.response.body", "body": part, "more_body": True})
                await send({"type": "http.response.body", "body": b""})
