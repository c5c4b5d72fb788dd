"""The WebSocket that each host opens to the server."""

import asyncio
import logging
import secrets
import time
from contextlib import suppress
from functools import partial

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from netmuster.model import link, logs
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Default
from netmuster.server.cluster import enrolment
from netmuster.server.cluster.feed import Feed
from netmuster.server.cluster.inbox import Inbox
from netmuster.server.cluster.presence import Presence
from netmuster.server.cluster.session import Session
from netmuster.server.store.database import Database

log = logging.getLogger(__name__)
_HELLO_SECONDS = 30
_SERVER_RESTART = 1012


class Links:
    """An ASGI application."""

    def __init__(self, database: Database, feed: Feed, presence: Presence, inbox: Inbox, settings: Default) -> None:
        self._database = database
        self._feed = feed
        self._presence = presence
        self._inbox = inbox
        self._rival_seconds = 3.5 * settings.report_interval
        self._welcome = link.encode(link.Welcome(settings.report_interval, settings.agent_down_time / 2))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        logs.request_id.set("")
        with suppress(WebSocketDisconnect, TimeoutError):
            if scope["path"] != link.PATH:
                await socket.close()
                return
            await socket.accept()
            try:
                await self._serve(socket, await self._greet(socket))
            except NetmusterError as refusal:
                log.warning("Refused the host at %s: %s", socket.client and socket.client.host, refusal)
                await socket.send_bytes(link.encode(link.Refused(str(refusal))))

    async def _greet(self, socket: WebSocket) -> Session:
        challenge = link.Challenge(secrets.token_bytes(32))
        await socket.send_bytes(link.encode(challenge))
        hello = await asyncio.wait_for(_receive(socket), _HELLO_SECONDS)
        if not isinstance(hello, link.Hello) or hello.version != link.VERSION:
            raise NetmusterError(f"This server expects a hello in version {link.VERSION} of the link protocol.")
        try:
            Ed25519PublicKey.from_public_bytes(hello.public_key).verify(
                hello.signature, challenge.text_to_sign(hello.host_id)
            )
        except (InvalidSignature, ValueError):
            raise NetmusterError("The host's signature does not match its key.") from None
        await self._check_is_no_copy(hello)
        connection = await self._database.write(partial(enrolment.connect, hello=hello))
        log.info("Host %s connected.", hello.facts.name)
        return Session(hello.host_id, connection, hello.consumes)

    async def _check_is_no_copy(self, hello: link.Hello) -> None:
        """A host that has rebooted also finds its old link still open. But that link has gone quiet."""
        if (first := await self._database.read(partial(enrolment.rival_beats, hello=hello))) is None:
            return
        for _ in range(round(self._rival_seconds / 0.1)):
            await asyncio.sleep(0.1)
            beats = await self._database.read(partial(enrolment.rival_beats, hello=hello))
            if beats is None:
                return
            if beats > first + 1:  # One may have been on its way to the database.
                raise NetmusterError(
                    f"Host {hello.host_id} is linked from another machine, so this one's state folder is a copy. "
                    "Delete the folder, and join with a new token."
                )

    async def _serve(self, socket: WebSocket, session: Session) -> None:
        self._presence.connected(session.host_id, session.connection, time.monotonic())
        self._feed.attach(session)
        listening = asyncio.create_task(self._listen(socket, session))
        listening.add_done_callback(lambda _: self._feed.detach(session))
        try:
            await self._talk(socket, session)
            if listening.done():
                listening.result()
        except WebSocketDisconnect as closed:
            if closed.code != _SERVER_RESTART:
                self._presence.closed(session.host_id, session.connection)
        finally:
            listening.cancel()
            self._feed.detach(session)

    async def _talk(self, socket: WebSocket, session: Session) -> None:
        await socket.send_bytes(self._welcome)
        while await session.wake.wait() and not session.is_over:
            session.wake.clear()
            if update := session.next_update(self._feed.revision):
                await socket.send_bytes(link.encode(update))
        if session.refusal:
            await socket.send_bytes(link.encode(session.refusal))

    async def _listen(self, socket: WebSocket, session: Session) -> None:
        while True:
            message = await _receive(socket)
            self._presence.heard(session.host_id, time.monotonic())
            if isinstance(message, link.Beat):
                self._take_pulse(session, message)
            elif isinstance(message, link.Facts | link.Applied | link.Hearing):
                self._inbox.add(session, message)

    def _take_pulse(self, session: Session, beat: link.Beat) -> None:
        session.backlog = beat.backlog
        skew = round((beat.clock - self._database.clock()) / 60) if beat.clock else 0
        pulse = {key: value for key, value in (("skew", skew), ("is_stuck", beat.is_stuck)) if value}
        if pulse != session.pulse:
            session.pulse = pulse
            self._inbox.add(session, beat)


async def _receive(socket: WebSocket) -> link.ToServer:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(event["code"])
    try:
        return link.to_server.decode(event.get("bytes") or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise NetmusterError(f"The host sent a message that the server cannot read: {error}.") from None
