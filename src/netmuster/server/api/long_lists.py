"""Sends a long list. Only its ids and one part are held at a time, and no transaction waits for the client."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from netmuster.extensions.server.transaction import Transaction
from netmuster.server import limits
from netmuster.server.api.pages import links
from netmuster.server.api.selection import parts
from netmuster.server.api.views import LongList, views
from netmuster.server.store.database import Cost, Database


class LongLists:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._room = limits.Room("long lists at once", *limits.LONG_LISTS)

    @asynccontextmanager
    async def response(self, it: LongList) -> AsyncIterator["_Response"]:
        """Whatever can refuse it has happened by the time that this yields."""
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

        async with self._room.taken(caller.project_id, 1, patience=limits.LONG_LIST_WAIT_SECONDS):
            ids, extent = await read(it.page.survey)
            yield _Response(content(), media_type="application/json")


class _Response(StreamingResponse):
    """Starlette's own listens for the client's leaving in a loop, which a caller within this process never ends."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        async for part in self.body_iterator:
            if await request.is_disconnected():
                return
            await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body", "body": b""})
