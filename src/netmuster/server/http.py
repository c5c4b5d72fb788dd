"""Serves an ASGI application on the sockets that the server was given."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from netmuster.server import limits
from netmuster.server.addresses import Listener
from netmuster.server.websocket import WebSocketProtocol


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are the command's business, as several of these share the process.


class _Impatient(HttpToolsProtocol):
    """uvicorn would wait for a request's head for ever, and keep all of it."""

    _deadline: asyncio.TimerHandle | None = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # A client that stops reading its answer is dropped too.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limits.UNREAD_MS)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._deadline:
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEAD_BYTES:
                self.send_400_response(f"A request's head may have at most {limits.HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        self._await_head()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def _await_head(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(limits.REQUEST_SECONDS, self.transport.abort)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline, self._head_bytes = None, 0


@asynccontextmanager
async def listening(application: ASGIApp, listeners: Sequence[Listener], tls: ssl.SSLContext) -> AsyncIterator[None]:
    for each in listeners:
        each.listen()
    servers = [_Uvicorn(_config(application, tls if each.encrypted else None)) for each in listeners]
    tasks = [asyncio.create_task(server.serve([each.socket])) for server, each in zip(servers, listeners, strict=True)]
    try:
        yield
    finally:
        for server in servers:
            server.should_exit = True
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
