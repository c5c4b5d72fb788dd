"""Passes each guest's request to the metadata service, with the name of its instance."""

import asyncio
import concurrent.futures.thread  # noqa: F401  # These are loaded when first needed, and by then may be unreadable.
import encodings.idna  # noqa: F401
import logging
import socket
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import cache, partial
from http import HTTPStatus
from typing import Any, TypedDict
from weakref import WeakValueDictionary

from netmuster.services.metadata.agent.proxy.requests import LONGEST_HEAD, Refusal, Request, read_request

CONNECTIONS_PER_INSTANCE = 16
TURNS_PER_PROJECT = 8  # Of its requests that the service has at once, so that one project cannot keep it busy.
_REQUEST_SECONDS, _CONNECT_SECONDS, _REPLY_SECONDS = 10, 5, 60
_LONGEST_REPLY = 16 * 2**20


class Caller(TypedDict):
    instance_id: str
    project_id: str
    signature: str


class Upstream(TypedDict):
    host: str
    port: int
    is_tls: bool
    ca: str | None


class Entrance(TypedDict):
    subnet_ids: Sequence[str]  # Each is the key of its callers, by address.
    upstream: Upstream


class Server:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._connections = Counter[tuple[str, str]]()
        self._turns = WeakValueDictionary[str, asyncio.Semaphore]()
        self._is_failing = False

    def put(self, key: str, value: object) -> None:
        self._values[key] = value
        if value is None:
            del self._values[key]

    async def serve(self, key: str, listener: socket.socket) -> None:
        with closing(await asyncio.start_server(partial(self._converse, key), sock=listener, limit=LONGEST_HEAD)):
            await asyncio.Future()

    async def _converse(self, key: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer.transport), suppress(OSError, EOFError):
            address = (writer.get_extra_info("peername") or [""])[0]
            async with self._counted((key, address)), asyncio.timeout(_REPLY_SECONDS):
                try:
                    writer.write(await self._answer(key, address, reader))
                except Refusal as refusal:
                    writer.write(refusal.reply)
                writer.transport.set_write_buffer_limits(0)
                await writer.drain()
                return
        writer.transport.abort()  # Or a guest that does not read would keep its reply here.

    @asynccontextmanager
    async def _counted(self, guest: tuple[str, str]) -> AsyncIterator[None]:
        if self._connections[guest] >= CONNECTIONS_PER_INSTANCE:
            raise ConnectionAbortedError
        self._connections[guest] += 1
        try:
            yield
        finally:
            self._connections[guest] -= 1
            if not self._connections[guest]:
                del self._connections[guest]

    async def _answer(self, key: str, address: str, guest: asyncio.StreamReader) -> bytes:
        # First, since the address may be another's by the time that a slow request has come.
        entrance: Entrance | None = self._values.get(key)
        known = (self._values.get(id, {}).get(address) for id in (entrance["subnet_ids"] if entrance else ()))
        caller: Caller | None = next(filter(None, known), None)
        async with asyncio.timeout(_REQUEST_SECONDS):
            request = await read_request(guest)
        if not (entrance and caller):
            raise Refusal(HTTPStatus.NOT_FOUND, "No instance has this address.")
        async with self._turns.setdefault(caller["project_id"], asyncio.Semaphore(TURNS_PER_PROJECT)):
            return await self._pass_on(request, caller, address, entrance["upstream"])

    async def _pass_on(self, request: Request, caller: Caller, address: str, upstream: Upstream) -> bytes:
        host, port = upstream["host"], upstream["port"]
        ours = {
            "Host": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
            "X-Forwarded-For": address,
            "X-Instance-ID": caller["instance_id"],
            "X-Tenant-ID": caller["project_id"],
            "X-Instance-ID-Signature": caller["signature"],
        }
        try:
            reply = await _exchange(upstream, request.encode(ours))
        except (OSError, ValueError) as error:
            if not self._is_failing:
                logging.warning("The metadata service at %s cannot be asked: %r", ours["Host"], error)
            self._is_failing = True
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The metadata service does not answer.") from None
        self._is_failing = False
        return reply


async def _exchange(upstream: Upstream, request: bytes) -> bytes:
    """The reply is read whole, so that a slow guest does not keep its project's turn."""
    tls = _tls(upstream["ca"]) if upstream["is_tls"] else None
    async with asyncio.timeout(_CONNECT_SECONDS):
        reader, writer = await asyncio.open_connection(upstream["host"], upstream["port"], ssl=tls)
    with closing(writer):
        writer.write(request)
        reply = bytearray()
        while part := await reader.read(65536):
            reply += part
            if len(reply) > _LONGEST_REPLY:
                raise ValueError(f"its reply is over {_LONGEST_REPLY} bytes")
    if not reply:
        raise ConnectionResetError("it closed the connection")
    return bytes(reply)


@cache
def _tls(ca: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca)
