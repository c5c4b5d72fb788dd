"""The host's end of the link: it connects, proves who it is, beats, takes updates and sends reports."""

import asyncio
import logging
import math
import random
import socket
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import WebSocketException
from websockets.uri import parse_uri

from netmuster.agent.runtime.calls import Calls
from netmuster.agent.runtime.host import Report
from netmuster.agent.runtime.identity import Contact, tls_context
from netmuster.agent.runtime.signer import Signer
from netmuster.model import link
from netmuster.model.changes import changed_keys
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Taken

log = logging.getLogger(__name__)
_FIRST_RETRY, _LONGEST_RETRY = 0.2, 3.0
_UNACKNOWLEDGED_MS = 4000
_STUCK_SECONDS = 10
_RENEWAL_RETRY_SECONDS = 2
BEAT_GRID_SECONDS = 0.05
_OPEN_SECONDS, _GREETING_SECONDS = 2, 30
_PONG_SECONDS, _ALONE_SECONDS = 2.5, 15


class Rejected(NetmusterError):
    def __init__(self, refusal: link.Refused) -> None:
        super().__init__(f"The server refused this host: {refusal.reason}")
        self.is_retired = refusal.retired


class _OutOfStep(Exception):
    """Reconnecting brings a new snapshot."""


@dataclass(slots=True)
class HostLink:
    key: Signer
    contact: Contact
    consumes: frozenset[str]
    latest: Report
    on_update: Callable[[link.Snapshot | link.Delta], None]
    join_secret: str | None = None
    report_interval: float | None = None  # None: as the server says.
    on_welcome: Callable[[], None] = lambda: None
    clock: Callable[[], float] = time.time
    is_watched: bool = False  # Reports come at least every second, so their absence means that the worker is stuck.
    before_trying: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
    between_beats: Callable[[float], Awaitable[None]] = asyncio.sleep
    calls: Calls = field(default_factory=Calls)
    _reported_at: float = field(default_factory=time.monotonic)
    _probes: link.ProbeReport = field(default_factory=link.ProbeReport)
    _run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    _news: asyncio.Event = field(default_factory=asyncio.Event)
    _welcomed: asyncio.Event = field(default_factory=asyncio.Event)  # Again whenever the servers change.
    _key_problems: tuple[str, ...] = ()
    _failures: int = 0
    _failed_at: dict[str, bool] = field(default_factory=dict)  # By URL: whether it was starting or swamped.
    _logged: set[tuple[str, type]] = field(default_factory=set)  # Since the last link: each URL and kind of error.
    _round_seconds: float = 0
    _turn: float = field(default_factory=random.random)  # Its place in each round.

    def report(self, report: Report) -> None:
        self.latest, self._reported_at = report, time.monotonic()
        self._news.set()

    def hear(self, probes: link.ProbeReport) -> None:
        self._probes = probes
        self._news.set()

    async def run(self) -> None:
        """Until cancelled or `Rejected`. However long the server is away, the host keeps trying."""
        url = random.choice(self.contact.urls)
        while True:
            await self.before_trying()
            try:
                await self._hold(url)
            except (OSError, WebSocketException, msgspec.DecodeError, _OutOfStep) as error:
                self._failed_at[url] = isinstance(error, ConnectionRefusedError | TimeoutError)
                if (cause := (url, type(error))) not in self._logged:
                    self._logged.add(cause)
                    log.warning("No link to %s: %s. Still trying.", url, str(error) or "it timed out")
            others = [each for each in self.contact.urls if each != url]
            url = random.choice([each for each in others if each not in self._failed_at] or others or [url])
            await asyncio.sleep(self._pause())
            self._failures += 1

    def _pause(self) -> float:
        """If a large fleet came back at once, every handshake would time out. So hosts without work take turns."""
        is_rebuffed = self._failed_at.keys() >= set(self.contact.urls) and any(self._failed_at.values())
        if is_rebuffed and self._round_seconds and not self.latest.holds_work:
            self._failed_at.clear()
            pause = (self._turn * self._round_seconds - time.monotonic()) % self._round_seconds
            if self._failures <= 2 * len(self.contact.urls):
                log.info("No server is ready. This host's turn to try again is in %.0f s.", pause)
            return pause
        return random.uniform(0, min(_FIRST_RETRY * 2 ** min(self._failures, 10), _LONGEST_RETRY))

    async def _hold(self, url: str) -> None:
        opened = await asyncio.to_thread(_dial, uri := url.replace("http", "ws", 1) + link.PATH)
        source: str = opened.getsockname()[0]
        async with connect(
            uri,
            sock=opened,
            ssl=tls_context(self.contact.ca) if url.startswith("https:") else None,
            proxy=None,
            compression=None,
            max_size=None,
            open_timeout=_OPEN_SECONDS if len(self.contact.urls) > 1 else 30,
            close_timeout=0.5,
            ping_interval=None,
        ) as server:
            facts = self._facts(source)
            async with asyncio.timeout(_GREETING_SECONDS):
                welcome = await self._greet(server, facts)
            log.info("%s is linked to %s.", facts.name, url)
            self._failures, self._failed_at, self._logged = 0, {}, set()
            self._learn(url, welcome)
            due_keys: asyncio.Queue[bytes] = asyncio.Queue()
            senders = [
                asyncio.create_task(self._renew_keys(server, due_keys)),
                asyncio.create_task(self._watch(server)),
                asyncio.create_task(self._beat(server, self._interval(welcome))),
                asyncio.create_task(self._send_reports(server, source, facts)),
            ]
            try:
                with self.calls.over_a_link() as outbox:
                    senders.append(asyncio.create_task(_send_all(server, outbox)))
                    await self._take_updates(server, url, due_keys)
            finally:
                for sender in senders:
                    sender.cancel()
                await asyncio.gather(*senders, return_exceptions=True)

    async def _greet(self, server: ClientConnection, facts: link.Facts) -> link.Welcome:
        challenge, own = await _receive(server), self.key.newest
        if not isinstance(challenge, link.Challenge):
            raise _OutOfStep("the server sent no challenge")
        hello = link.Hello(
            version=link.VERSION,
            host_id=own.id,
            public_key=own.public_key,
            signature=own.key.sign(challenge.text_to_sign(own.id)),
            run_id=self._run_id,
            join_secret=self.join_secret,
            consumes=self.consumes | {link.KeyRecord.kind},
            facts=facts,
            applied=self.latest.applied,
            lineage=own.lineage,
            taken=_as_of_now(self.latest.taken),
        )
        await server.send(link.encode(hello))
        if not isinstance(welcome := await _receive(server), link.Welcome):
            raise _OutOfStep("the server sent no welcome")
        self.key.note_record(hello.public_key)
        self.join_secret = None  # Or a retired host would join again on a token that has uses left.
        return welcome

    def _learn(self, url: str, welcome: link.Welcome) -> None:
        """A host that knows this server by another address, as through NAT, cannot use the others' either."""
        others = welcome.servers if url in welcome.servers else self.contact.others if not welcome.servers else ()
        self.contact = msgspec.structs.replace(self.contact, others=others, ca=welcome.trust or self.contact.ca)
        self._round_seconds = welcome.round_seconds
        self._welcomed.set()
        self.on_welcome()
        self._news.set()  # Whom it trusts is among its facts.

    async def _renew_keys(self, server: ClientConnection, due_keys: asyncio.Queue[bytes]) -> None:
        while True:
            due = await due_keys.get()
            try:
                renewed = await asyncio.to_thread(self.key.successor_of, due)
            except OSError as error:
                self._key_problems = (f"It cannot store a new key, and keeps its old one: {error}.",)
                due_keys.put_nowait(due)
            else:
                self._key_problems = ()
                await server.send(link.encode(link.NewKey(renewed.lineage)))
            self._news.set()
            await asyncio.sleep(_RENEWAL_RETRY_SECONDS if self._key_problems else 0)

    async def _watch(self, server: ClientConnection) -> None:
        """Leaves a frozen server, and quickly if there is another. The kernel finds one that has vanished."""
        while True:
            self._welcomed.clear()
            with suppress(TimeoutError):
                # At random, since news of the servers reaches every host at once.
                async with asyncio.timeout(1 if self.contact.others else _ALONE_SECONDS * random.uniform(0.5, 1.5)):
                    await self._welcomed.wait()
            pong = asyncio.ensure_future(await server.ping())
            patience = _PONG_SECONDS if self.contact.others else _ALONE_SECONDS
            for _ in range(2):  # In two halves, so that a pause of this process is not held against the server.
                if not pong.done():
                    await asyncio.wait([pong], timeout=patience / 2)
            if not pong.done():
                await server.close(link.CHANGING_SERVER)

    def _interval(self, welcome: link.Welcome) -> float:
        if (self.report_interval or 0) > welcome.longest_interval:
            log.warning("[agent] report_interval is over half the server's agent_down_time, which is used instead.")
        return min(self.report_interval or welcome.report_interval, welcome.longest_interval)

    async def _take_updates(self, server: ClientConnection, url: str, due_keys: asyncio.Queue[bytes]) -> None:
        revision = None
        while True:
            update = await _receive(server)
            if isinstance(update, link.Welcome):
                self._learn(url, update)
            elif isinstance(update, link.KeyRecord):
                self.key.note_record(update.public_key)
                if update.is_due:
                    due_keys.put_nowait(update.public_key)
            elif isinstance(update, link.Answer | link.Spread):
                self.calls.hear(update)
            elif isinstance(update, link.Snapshot) or (isinstance(update, link.Delta) and update.previous == revision):
                revision = update.revision
                self.on_update(update)
            else:
                raise _OutOfStep("an update was missed")

    async def _send_reports(self, server: ClientConnection, source: str, facts: link.Facts) -> None:
        sent, heard = Report(facts, None, {}), link.ProbeReport()
        while True:
            self._news.clear()
            if self._probes != heard:
                await server.send(link.encode(heard := self._probes))
            report = Report(self._facts(source), self.latest.applied, self.latest.statuses, taken=self.latest.taken)
            if taken := set(report.taken).difference(sent.taken):
                await server.send(link.encode(link.Takeovers(_as_of_now(taken))))
            if report.facts != sent.facts:
                await server.send(link.encode(report.facts))
            keys = changed_keys(sent.statuses, report.statuses)
            changed = tuple(report.statuses[key] for key in keys if key in report.statuses)
            if report.applied and (changed or report.applied != sent.applied):
                await server.send(link.encode(link.Applied(report.applied, changed)))
            sent = report
            await self._news.wait()

    async def _beat(self, server: ClientConnection, interval: float) -> None:
        grid = min(BEAT_GRID_SECONDS, interval)
        while True:
            # On a grid of the wall clock, so that the server wakes once for many hosts.
            await self.between_beats(interval - math.remainder(time.time() + interval, grid))
            is_silent = self.is_watched and time.monotonic() > self._reported_at + _STUCK_SECONDS
            beat = link.Beat(int(self.clock()), self.latest.backlog, is_silent or self.latest.is_stuck)
            broadcast([server], link.encode(beat))  # Cheaper than `send`, and so small a message needs no flow control.

    def _facts(self, source: str) -> link.Facts:
        """Unless it is set, the tunnel address is the one that reaches the server, or else the first usable one."""
        facts = self.latest.facts
        own = [source, *(address for interface in facts.interfaces for address in interface.ip_addresses)]
        usable = (address for address in own if ":" not in address and not address.startswith("127."))
        return msgspec.structs.replace(
            facts,
            tunnel_address=facts.tunnel_address or next(usable, "127.0.0.1"),
            problems=facts.problems + self._key_problems,
            trusts=self.contact.fingerprints,
        )


async def _send_all(server: ClientConnection, calls: asyncio.Queue[link.Call]) -> None:
    while True:
        await server.send(link.encode(await calls.get()))


def _as_of_now(taken: Iterable[Taken]) -> tuple[link.Takeover, ...]:
    return tuple(link.Takeover(it.work_id, it.marks, max(time.monotonic() - it.at, 0)) for it in taken)


def _dial(uri: str) -> socket.socket:
    """With less patience than for the handshake: a busy server's kernel still answers at once."""
    place = parse_uri(uri)
    try:
        opened = socket.create_connection((place.host, place.port), _OPEN_SECONDS)
    except TimeoutError:
        raise ConnectionError("it does not answer") from None  # Which says nothing of how busy it is.
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
    return opened


async def _receive(server: ClientConnection) -> link.ToHost:
    message = link.to_host.decode(await server.recv(decode=False))
    if isinstance(message, link.Refused):
        raise Rejected(message)
    return message
