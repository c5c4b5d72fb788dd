"""uvicorn's WebSocket, with a short way for small messages. Its own way costs more than all else that a beat does."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from starlette.types import Scope
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame, apply_mask  # type: ignore[attr-defined]
from websockets.http11 import Request

from netmuster.model.errors import NetmusterError

_TAKER, _TRANSPORT = "netmuster.taker", "netmuster.transport"
# A client's small frame is these two bytes, the second with its length added, then a mask of four and the content.
_WHOLE_BINARY, _MASKED, _SMALL, _HEAD = 0x82, 0x80, 125, 6


@contextmanager
def taking_messages(scope: Scope, take: Callable[[bytes], None]) -> Iterator[None]:
    """Gives small messages to `take` as they arrive. The others, and any that it refuses, come by `receive`."""
    scope["state"][_TAKER] = take
    try:
        yield
    finally:
        del scope["state"][_TAKER]


def has_left(scope: Scope) -> bool:
    """ASGI would only tell by giving up the next message."""
    return bool(scope["state"][_TRANSPORT].is_closing())


class _LongWay(WebSocketsSansIOProtocol):
    unparsed = 0  # The bytes that it has of a frame that is not yet whole.
    state: Mapping[str, Any] = {}

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if self.response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
            self.state = self.scope["state"]
            self.scope["state"][_TRANSPORT] = self.transport

    def handle_events(self) -> None:
        for length in (len(each.data) for each in self.conn.events if isinstance(each, Frame)):
            self.unparsed -= _HEAD + length + (0 if length <= _SMALL else 2 if length < 2**16 else 8)
        super().handle_events()

    def shutdown(self) -> None:
        """TLS keeps a closed link until the host has answered, and uvicorn would raise at closing it again."""
        if self.transport.is_closing():
            self.transport.abort()
        else:
            super().shutdown()


class WebSocketProtocol(asyncio.BufferedProtocol):
    """Every link reads into the one `buffer`. Else each read from TLS would borrow 256 KiB from the kernel."""

    def __init__(self, buffer: bytearray, **options: Any) -> None:
        self._buffer, self._long_way = buffer, _LongWay(**options)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._long_way.connection_made(transport)

    def data_received(self, handshake: bytes) -> None:
        self._long_way.data_received(handshake)

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if (taken := self._take_small(nbytes)) < nbytes:
            self._long_way.unparsed += nbytes - taken
            self._long_way.data_received(bytes(self._buffer[taken:nbytes]))

    def pause_writing(self) -> None:
        self._long_way.pause_writing()

    def resume_writing(self) -> None:
        self._long_way.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._long_way.connection_lost(exc)

    def _take_small(self, size: int) -> int:
        """Returns how many bytes it took. It takes none that would overtake a message on the long way."""
        data, long_way, start = self._buffer, self._long_way, 0
        if long_way.unparsed or long_way.frames or not long_way.queue.empty():
            return 0
        take = long_way.state.get(_TAKER)
        while take and start + _HEAD <= size and data[start] == _WHOLE_BINARY:
            length, content = data[start + 1] - _MASKED, start + _HEAD
            if not 0 <= length <= _SMALL or content + length > size:
                break
            try:
                take(apply_mask(data[content : content + length], data[start + 2 : content]))
            except NetmusterError:
                break
            start = content + length
        return start
