"""The WebSocket that each host opens to the server."""

import asyncio
import logging
import secrets
import time
from contextlib import nullcontext, suppress
from functools import partial

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from netmuster.model import link, logs
from netmuster.model.errors import NetmusterError, TooMany, Unavailable
from netmuster.model.settings import Default
from netmuster.server.failover import takeovers
from netmuster.server.fleet import enrolment
from netmuster.server.link import vetting
from netmuster.server.link.calls import Calls
from netmuster.server.link.feed import Feed
from netmuster.server.link.inbox import Inbox
from netmuster.server.link.presence import Presence
from netmuster.server.link.reception import Reception
from netmuster.server.link.session import Session
from netmuster.server.metering import limits
from netmuster.server.store.database import JOURNAL_GREW, Database
from netmuster.server.transport.websocket import has_left, taking_messages

log = logging.getLogger(__name__)
_SERVER_RESTART, _TRY_LATER = 1012, 1013


class Links:
    """An ASGI application."""

    def __init__(
        self,
        database: Database,
        feed: Feed,
        presence: Presence,
        inbox: Inbox,
        settings: Default,
        reception: Reception,
        calls: Calls,
    ) -> None:
        self._calls = calls
        self._database = database
        self._feed = feed
        self._presence = presence
        self._inbox = inbox
        self._reception = reception
        self._report_interval = settings.report_interval
        self._rival_seconds = 3.5 * settings.report_interval
        self._welcome = partial(link.Welcome, settings.report_interval, settings.agent_down_time / 2)
        self._failed_joins = limits.Allowance(20, 0.2)
        # When a fleet comes back at once, requests and the hosts that hold work need not wait behind the rest.
        self._queue = asyncio.Semaphore(4)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        logs.request_id.set("")
        with suppress(WebSocketDisconnect, TimeoutError):
            if scope["path"] != link.PATH:
                await socket.close()
                return
            await socket.accept()
            try:
                await self._serve(socket, await self._enrol(socket, await self._greet(socket)))
            except (Unavailable, TooMany) as error:
                await socket.close(_TRY_LATER, str(error)[:120])
            except NetmusterError as refusal:
                log.warning("Refused the host at %s: %s", socket.client and socket.client.host, refusal)
                await socket.send_bytes(
                    link.encode(link.Refused(str(refusal), retired=isinstance(refusal, enrolment.Disowned)))
                )

    async def _greet(self, socket: WebSocket) -> link.Hello:
        challenge = link.Challenge(secrets.token_bytes(32))
        await socket.send_bytes(link.encode(challenge))
        async with asyncio.timeout(limits.REQUEST_SECONDS):
            hello = vetting.decode(await _receive(socket))
        if not isinstance(hello, link.Hello) or hello.version != link.VERSION:
            raise NetmusterError(f"This server expects a hello in version {link.VERSION}. Upgrade servers first.")
        try:
            Ed25519PublicKey.from_public_bytes(hello.public_key).verify(
                hello.signature, challenge.text_to_sign(hello.host_id)
            )
        except (InvalidSignature, ValueError):
            raise NetmusterError("The host's signature does not match its key.") from None
        return hello

    async def _enrol(self, socket: WebSocket, hello: link.Hello) -> Session:
        source, taken = socket.client and socket.client.host, takeovers.dated(hello.taken)
        if hello.join_secret:
            self._failed_joins.check(source, "failed joins from this address")
        rival_beats, is_urgent = await self._database.read(
            lambda tx: (enrolment.rival_beats(tx, hello), enrolment.holds_work(tx, hello.host_id))
        )
        if rival_beats is not None:
            await self._check_is_no_copy(hello, rival_beats)
        if is_urgent:
            await self._reception.await_standbys(hello)
        try:
            with self._feed.greeting(hello.host_id):
                async with nullcontext() if is_urgent else self._queue:
                    if has_left(socket.scope):  # It tired of waiting. Enrolled now, it would at once count as dead.
                        raise WebSocketDisconnect
                    connection = await self._database.write(partial(self._reception.connect, hello, taken))
        except NetmusterError as error:
            if not isinstance(error, Unavailable):
                self._failed_joins.spend(source)
            raise
        return Session(hello.host_id, connection, hello.consumes, self._feed.behind, source or "")

    async def _check_is_no_copy(self, hello: link.Hello, first_count: int) -> None:
        """A host that has rebooted also finds its old link still open. But that link has gone quiet."""
        await self._database.write(partial(enrolment.contest, host_id=hello.host_id))
        counts = {first_count}
        for _ in range(round(self._rival_seconds / 0.1)):
            await asyncio.sleep(0.1)
            beats = await self._database.read(partial(enrolment.rival_beats, hello=hello))
            if beats is None:
                return
            counts.add(beats)
            if len(counts) > 2:  # One may have been on its way to the database.
                raise enrolment.Disowned(
                    f"Host {hello.host_id} is linked from another machine, so this one's state folder is a copy. "
                    "Delete the folder, and join with a new token."
                )

    async def _serve(self, socket: WebSocket, session: Session) -> None:
        self._presence.connected(session.host_id, session.connection, time.monotonic())
        self._feed.attach(session)
        self._database.signal([JOURNAL_GREW])
        listening = asyncio.create_task(self._listen(socket, session))
        listening.add_done_callback(lambda _: self._feed.detach(session))
        try:
            try:
                await self._talk(socket, session)
            except WebSocketDisconnect:
                await listening  # A failed send does not say why the link closed.
            if listening.done():
                listening.result()
        except WebSocketDisconnect as closed:
            if closed.code not in (_SERVER_RESTART, link.CHANGING_SERVER):
                self._presence.closed(session.host_id, session.connection)
        finally:
            listening.cancel()
            self._feed.detach(session)

    async def _talk(self, socket: WebSocket, session: Session) -> None:
        feed, told, told_of_key = self._feed, None, None
        while await session.wake.wait() and not session.is_over:
            session.wake.clear()
            if told != (feed.servers, feed.trust, feed.round_seconds):
                told = feed.servers, feed.trust, feed.round_seconds
                await socket.send_bytes(link.encode(self._welcome(*told)))
            if told_of_key != session.key_record:
                await socket.send_bytes(link.encode(told_of_key := session.key_record))
            while session.answers:
                await socket.send_bytes(link.encode(session.answers.popleft()))
            if session.is_due and (update := session.next_update(feed.revision)):
                await socket.send_bytes(link.encode(update))
        if session.refusal:
            await socket.send_bytes(link.encode(session.refusal))

    async def _listen(self, socket: WebSocket, session: Session) -> None:
        take = partial(self._take, session, limits.Pace(*limits.LINK_MESSAGES))
        with taking_messages(socket.scope, take):
            while True:
                take(await _receive(socket))

    def _take(self, session: Session, pace: limits.Pace, content: bytes) -> None:
        message, now = vetting.decode(content), time.monotonic()
        pace.check(now, "messages on this link")
        pace.spend(now)
        self._presence.heard(session.host_id, now)
        if isinstance(message, link.Beat):
            self._take_pulse(session, message)
            self._end_fence_if_back(session, now)
        elif isinstance(message, link.Call):
            self._calls.take(session, message)
        elif not isinstance(message, link.Hello):
            self._inbox.add(session, message)

    def _take_pulse(self, session: Session, beat: link.Beat) -> None:
        session.backlog, session.beats = beat.backlog, session.beats + 1
        skew = round((beat.clock - self._database.clock()) / 60) if beat.clock else 0
        if (pulse := (skew, beat.is_stuck)) != session.pulse or session.is_contested:
            session.pulse = pulse
            self._inbox.add(session, beat)

    def _end_fence_if_back(self, session: Session, now: float) -> None:
        """A host that was silent when it was fenced has come back. One that beat all along stays fenced."""
        gap = now - session.beaten_at
        if session.is_newly_fenced and gap > 1.5 * max(session.beat_gap, self._report_interval):
            self._feed.relink([session])  # A new link ends the fence.
        session.is_newly_fenced, session.beaten_at, session.beat_gap = False, now, gap


async def _receive(socket: WebSocket) -> bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(event["code"])
    return event.get("bytes") or b""
