"""Serves an ASGI application on the sockets that the server was given."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from netmuster.server.addresses import Listener


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are the command's business, as several of these share the process.


@asynccontextmanager
async def listening(application: ASGIApp, listeners: Sequence[Listener], certificate: Path) -> AsyncIterator[None]:
    servers = [_Uvicorn(_config(application, certificate if each.encrypted else None)) for each in listeners]
    tasks = [asyncio.create_task(server.serve([each.socket])) for server, each in zip(servers, listeners, strict=True)]
    try:
        yield
    finally:
        for server in servers:
            server.should_exit = True
        await asyncio.gather(*tasks)


def _config(application: ASGIApp, certificate: Path | None) -> uvicorn.Config:
    return uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="websockets-sansio",
        ws_per_message_deflate=False,  # It nearly triples the memory of a link.
        ws_ping_interval=None,  # Hosts beat instead.
        ssl_certfile=certificate,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
