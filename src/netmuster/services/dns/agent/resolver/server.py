"""Answers the questions of each network's dnsmasq."""

import asyncio
import encodings.idna  # noqa: F401  # Sockets load it when first needed, and by then it may be unreadable.
import socket
import time
from contextlib import closing, suppress
from functools import partial

from netmuster.services.dns.agent.resolver import wire
from netmuster.services.dns.agent.resolver.directory import Directory, View
from netmuster.services.dns.agent.resolver.outside import Outside, read_message, send_message

QUERIES_PER_SECOND = 500  # That one network may send outside, where the host's name servers are everybody's.
_IDLE_SECONDS = 10


class Server:
    def __init__(self) -> None:
        self._directory, self._outside = Directory(), Outside()
        self._rested_at: dict[str, float] = {}  # By key, when its allowance will be whole again.
        self._answering: set[asyncio.Task[None]] = set()

    def put(self, key: str, value: object) -> None:
        self._directory.put(key, value)
        self._rested_at.pop(key, None)

    async def serve(self, key: str, listener: socket.socket) -> None:
        if listener.type == socket.SOCK_STREAM:
            with closing(await asyncio.start_server(partial(self._converse, key), sock=listener)):
                await asyncio.Future()
        while True:
            message, asker = await asyncio.get_running_loop().sock_recvfrom(listener, 4096)
            self._answering.add(task := asyncio.create_task(self._answer_datagram(key, message, listener, asker)))
            task.add_done_callback(self._answering.discard)
            await asyncio.sleep(0)  # Every other network gets a turn.

    async def _answer_datagram(self, key: str, message: bytes, listener: socket.socket, asker: tuple[str, int]) -> None:
        with suppress(ValueError, OSError):
            listener.sendto(await self.answer(key, message, by_tcp=False), asker)

    async def _converse(self, key: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ValueError, OSError, EOFError):
            while True:
                async with asyncio.timeout(_IDLE_SECONDS):
                    send_message(writer, await self.answer(key, await read_message(reader), by_tcp=True))
                    await writer.drain()

    async def answer(self, key: str, message: bytes, by_tcp: bool) -> bytes:
        query, view = wire.Query(message), self._directory.values.get(key)
        # A name server may trust the host with updates, transfers and its version. A guest gets none of that.
        if not (view and query.is_standard) or query.kind != wire.INTERNET or query.type in wire.TRANSFERS:
            return query.reply(wire.REFUSED)
        if records := self._records(view, query):
            asked = [each for each in records if query.type in (each[0], wire.ANY)]
            return query.reply(wire.NO_ERROR, asked, 65535 if by_tcp else 512)
        if _stays_inside(view, query):
            return query.reply(wire.NO_SUCH_NAME)
        if not self._may_go_outside(key):
            return query.reply(wire.REFUSED)
        servers = view["servers"] or (self._outside.hosts_resolvers() if view["uses_hosts_resolvers"] else ())
        return await self._outside.ask(servers, query, by_tcp)

    def _records(self, view: View, query: wire.Query) -> list[wire.Record]:
        if (asked := query.reversed_range) and asked.num_addresses == 1:
            return [wire.name_record(name)] if (name := self._directory.name_of(view, asked[0])) else []
        return list(map(wire.address_record, self._directory.addresses_of(view, query.name)))

    def _may_go_outside(self, key: str) -> bool:
        """A second's worth may come at once."""
        now = time.monotonic()
        if (rested_at := max(self._rested_at.get(key, 0), now)) > now + 1:
            return False
        self._rested_at[key] = rested_at + 1 / QUERIES_PER_SECOND
        return True


def _stays_inside(view: View, query: wire.Query) -> bool:
    """The host's own resolvers know its neighbours, by their short names and their private addresses."""
    if asked := query.reversed_range:
        return not (asked[-1].is_global or view["servers"])
    is_short = "." not in query.name and query.type not in wire.OF_DELEGATIONS  # A guest may check DNSSEC itself.
    return is_short or query.name.endswith(f".{view['fleets_domain']}")
