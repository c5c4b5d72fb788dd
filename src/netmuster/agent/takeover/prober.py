"""Pings the hosts that this one watches. Their kernels answer, so a busy or restarting agent is not taken for dead."""

import logging
import secrets
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count

from netmuster.agent.linux.frames import checksum
from netmuster.model.link import ProbeReport
from netmuster.model.names import PROBE_TOS
from netmuster.model.probes import ROUND_SECONDS, ProbeTally
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import Member, Port, Watch

log = logging.getLogger(__name__)

_ROUNDS_PER_LARGE = 10
_HEADERS = 28
_SMALL = 36
_ECHO_REQUEST = 8
_ONLY_ECHO_REPLIES = (255, 1, struct.pack("I", 0xFFFFFFFE))  # SOL_RAW, ICMP_FILTER
_NEVER_FRAGMENT = (socket.IPPROTO_IP, 10, 3)  # IP_MTU_DISCOVER, IP_PMTUDISC_PROBE


class Prober:
    def __init__(self) -> None:
        self._targets: Mapping[str, str] = {}
        self._mtu = 0
        self._mark = secrets.token_bytes(8)
        self._stopping = threading.Event()

    def aim(self, wanted: WantedState) -> None:
        """From any thread. It watches those that the server names, and the owners of its standbys."""
        members, watch = wanted.all(Member), wanted.all(Watch).get(wanted.host_id)
        owners = (port.standby_for for port in wanted.all(Port).values() if port.standby_for)
        self._mtu = watch.mtu - TunnelSetup.of(wanted).encryption_overhead if watch else 0
        self._targets = (watch.addresses if watch else {}) | {id: members[id].address for id in owners if id in members}

    def stop(self) -> None:
        self._stopping.set()

    def run(self, deliver: Callable[[ProbeReport], object]) -> None:
        tally, told, large = ProbeTally(), ProbeReport(), set[str]()
        with socket.socket(socket.AF_INET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_ICMP) as wire:
            wire.setsockopt(*_ONLY_ECHO_REPLIES)
            wire.setsockopt(*_NEVER_FRAGMENT)
            wire.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, PROBE_TOS)
            for number in count():
                targets, mtu, started = self._targets, self._mtu, time.monotonic()
                tally.watch(targets)
                sizes = (_SMALL, mtu) if mtu and number % _ROUNDS_PER_LARGE == 0 else (_SMALL,)
                for size in sizes:
                    self._send(wire, targets, number, size)
                if self._stopping.wait(ROUND_SECONDS):
                    return
                replies = set(self._replies(wire))
                addresses = {address for address, _ in replies}
                tally.record([id for id, it in targets.items() if it in addresses], time.monotonic() - started)
                large.update(id for id, address in targets.items() if (address, mtu) in replies)
                if mtu and (number + 1) % _ROUNDS_PER_LARGE == 0:
                    tally.record_large(large)
                    large.clear()
                if (probes := tally.probes) != told:
                    deliver(told := probes)

    def _send(self, wire: socket.socket, targets: Mapping[str, str], number: int, size: int) -> None:
        body = struct.pack("!2sH", self._mark, number % 2**16) + self._mark.ljust(size - _HEADERS, b"\0")
        request = bytes([_ECHO_REQUEST, 0]) + checksum(bytes([_ECHO_REQUEST, 0]) + body) + body
        for address in targets.values():
            with suppress(OSError):  # No route, or too large: to the listener it is a miss like any other.
                wire.sendto(request, (address, 0))

    def _replies(self, wire: socket.socket) -> Iterator[tuple[str, int]]:
        with suppress(OSError):
            for _ in range(10_000):
                packet, (address, _) = wire.recvfrom(_SMALL)
                if packet.endswith(self._mark):
                    yield address, int.from_bytes(packet[2:4])
