"""Asks name servers outside, from the host's own network."""

import asyncio
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from netmuster.services.dns.agent.resolver import wire

_PORT = 53
_ANSWER_SECONDS, _FRESH_SECONDS = 4.5, 1  # The first is for all servers together.
_UNHEARD_SECONDS = 0.5  # For one that has only ever failed. It may be in reach of the guests' network alone.
_MOST_TRIED = 3
_HOSTS_FILE, _BEHIND_THE_STUB = Path("/etc/resolv.conf"), Path("/run/systemd/resolve/resolv.conf")
_STUBS = {"127.0.0.53", "127.0.0.54"}


class Outside:
    def __init__(self) -> None:
        self._own: list[str] = []
        self._read_at = float("-inf")
        self._failed_at: dict[str, float] = {}
        self._heard: set[str] = set()

    def hosts_resolvers(self) -> list[str]:
        """Those behind systemd's stub, which itself would also answer from /etc/hosts and by multicast."""
        if time.monotonic() > self._read_at + _FRESH_SECONDS:
            own, self._read_at = _servers_in(_HOSTS_FILE), time.monotonic()
            self._own = _servers_in(_BEHIND_THE_STUB) if _STUBS.intersection(own) else own
        return self._own

    async def ask(self, servers: Sequence[str], query: wire.Query, by_tcp: bool) -> bytes:
        """One that has failed is tried last from then on."""
        reply = query.reply(wire.SERVER_FAILURE if servers else wire.REFUSED)
        for server in sorted(servers, key=lambda it: self._failed_at.get(it, 0))[:_MOST_TRIED]:
            is_unheard = server in self._failed_at and server not in self._heard
            seconds = _UNHEARD_SECONDS if is_unheard else _ANSWER_SECONDS / min(len(servers), _MOST_TRIED)
            try:
                async with asyncio.timeout(seconds):
                    reply = await (_by_tcp if by_tcp else _by_udp)(server, query)
            except (OSError, EOFError):
                self._failed_at[server] = time.monotonic()
            else:
                self._heard.add(server)
                if wire.code_of(reply) not in (wire.SERVER_FAILURE, wire.REFUSED):
                    break
        return reply


def _servers_in(file: Path) -> list[str]:
    with suppress(OSError):
        lines = map(str.split, file.read_text(errors="replace").splitlines())
        return [words[1] for words in lines if words[:1] == ["nameserver"] and words[1:]]
    return []


def _place(server: str) -> tuple[int, tuple[object, ...]]:
    family, _, _, _, address = socket.getaddrinfo(server.encode(), _PORT, flags=socket.AI_NUMERICHOST)[0]
    return family, address


async def _by_udp(server: str, query: wire.Query) -> bytes:
    """From a socket of its own, whose port nobody can guess."""
    family, address = _place(server)
    with socket.socket(family, socket.SOCK_DGRAM) as line:
        line.setblocking(False)
        line.connect(address)
        line.send(query.passed_on())
        while not query.is_answered_by(reply := await asyncio.get_running_loop().sock_recv(line, 65535)):
            pass
        return reply


async def _by_tcp(server: str, query: wire.Query) -> bytes:
    reader, writer = await asyncio.open_connection(server, _PORT)
    try:
        send_message(writer, query.passed_on())
        if not query.is_answered_by(reply := await read_message(reader)):
            raise EOFError
        return reply
    finally:
        writer.close()


async def read_message(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2)))


def send_message(writer: asyncio.StreamWriter, message: bytes) -> None:
    writer.write(len(message).to_bytes(2) + message)
