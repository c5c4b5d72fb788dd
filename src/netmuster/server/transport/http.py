"""Serves an ASGI application on the sockets that the server was given."""

import asyncio
import math
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from netmuster.server.metering import limits
from netmuster.server.transport.addresses import Listener
from netmuster.server.transport.websocket import WebSocketProtocol

_PIECE_BYTES = 16 * 2**10


class _Uvicorn(uvicorn.Server):
    """It stops at once, where uvicorn's own would poll for the word and then pause."""

    def __init__(self, config: uvicorn.Config, stop: asyncio.Event) -> None:
        super().__init__(config)
        self._stop = stop

    async def main_loop(self) -> None:
        while not self._stop.is_set():
            await self.on_tick(0)  # Renews the Date header.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._stop.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        await asyncio.sleep(0)  # A connection that has been accepted is counted by now.
        if self.server_state.connections or self.server_state.tasks:
            await super().shutdown(sockets)
        for each in sockets or ():
            each.close()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are the command's business, as several of these share the process.


class _Impatient(HttpToolsProtocol):
    """uvicorn would wait for a request for ever, and keep all of its head and of the requests sent behind it.

    The parser does not say where it is, so it is fed pieces that end where a head or a body does.
    """

    _deadline: asyncio.TimerHandle | None = None
    _head_bytes = _head_lines = 0  # Between the chunks of a body, the bytes that are not content count as a head's.
    _body_left: float = 0  # Infinite in a body that comes in chunks.
    _has_heard_enough = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # A client that stops reading its answer is dropped too.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limits.UNREAD_MS)
        self._wait(limits.REQUEST_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self.cycle and self.cycle.response_complete:  # Any byte stops uvicorn's own clock, even of a blank line.
            self._wait(limits.REQUEST_SECONDS)
        start = 0
        while start < len(data) and not self._has_heard_enough and not self.transport.is_closing():
            piece = data[start : (start := self._end_of_piece(data, start))]
            if refusal := self._count(piece):
                self.send_400_response(refusal)
            else:
                super().data_received(piece)

    def on_message_begin(self) -> None:
        self._wait(limits.REQUEST_SECONDS)
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._body_left:  # Else it is a trailer, which nothing reads.
            super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        self._head_bytes = self._head_lines = 0
        headers = dict(self.headers)
        self._body_left = math.inf if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
        if self._body_left:  # The API has a shorter limit, and answers. This also covers the rest of a refused body.
            self._wait(3 * limits.REQUEST_SECONDS)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._body_left -= len(body)
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._body_left = self._head_bytes = 0
        self._stop_waiting()
        if self.cycle and self.cycle.response_complete:
            self._wait(limits.REQUEST_SECONDS)
        if len(self.pipeline) >= limits.PIPELINED:  # The client sends the rest again, on a new connection.
            self._has_heard_enough, self.cycle.keep_alive = True, False
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.cycle.response_complete:
            self.cycle.body = bytearray()
        super().on_response_complete()

    def handle_websocket_upgrade(self) -> None:
        self._has_heard_enough = True
        self._stop_waiting()
        super().handle_websocket_upgrade()

    def _end_of_piece(self, data: bytes, start: int) -> int:
        if 0 < self._body_left < math.inf:
            return start + int(self._body_left)
        if start < 2 and data.startswith((b"\n", b"\r\n"), start):  # It may end a blank line that the last read began.
            return data.index(b"\n", start) + 1
        blank = data.find(b"\n\r\n", start, start + _PIECE_BYTES)
        if blank >= 0:
            return blank + 3
        return start + _PIECE_BYTES - 2  # One that begins in the last two bytes is then found in the next piece.

    def _count(self, piece: bytes) -> str | None:
        """Returns why it is refused."""
        if 0 < self._body_left < math.inf:
            return None
        self._head_bytes += len(piece)
        self._head_lines += 0 if self._body_left else piece.count(b"\n")
        if self._head_bytes > limits.HEAD_BYTES:
            return f"A request's head may have at most {limits.HEAD_BYTES} bytes."
        if self._head_lines > limits.HEADERS + 2:
            return f"A request may have at most {limits.HEADERS} headers."
        return None

    def _wait(self, seconds: float) -> None:
        self._deadline = self._deadline or self.loop.call_later(seconds, self.transport.abort)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None


@asynccontextmanager
async def listening(application: ASGIApp, listeners: Sequence[Listener], tls: ssl.SSLContext) -> AsyncIterator[None]:
    for each in listeners:
        each.listen()
    stop = asyncio.Event()
    servers = [_Uvicorn(_config(application, tls if each.encrypted else None), stop) for each in listeners]
    tasks = [asyncio.create_task(server.serve([each.socket])) for server, each in zip(servers, listeners, strict=True)]
    try:
        yield
    finally:
        stop.set()
        await asyncio.gather(*tasks)


def _config(application: ASGIApp, tls: ssl.SSLContext | None) -> uvicorn.Config:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        http=_Impatient,
        ws=partial(WebSocketProtocol, bytearray(2**16)),  # type: ignore[arg-type]
        ws_max_size=limits.LINK_MESSAGE_BYTES,
        ws_per_message_deflate=False,  # It nearly triples the memory of a link.
        ws_ping_interval=None,  # Hosts beat instead.
        proxy_headers=False,  # Or a local client could choose the address that its failures count against.
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    config.load()
    config.ssl = tls
    return config
