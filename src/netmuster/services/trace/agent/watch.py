"""Notes the devices of this host that one probe, and its reply, pass."""

import ctypes
import select
import socket
import struct
import threading
import time
from contextlib import suppress
from functools import cache

from msgspec import json

from netmuster.extensions import OPEN, SEALED, Machine, NetmusterError
from netmuster.services.trace.agent.frames import ICMP, ICMPV6, IPV4, IPV6, TCP
from netmuster.services.trace.agent.sending import ALL_TYPES, SENDER
from netmuster.services.trace.model import MOST_SIGHTINGS, Sighting

_LONGEST_SECONDS = 30  # Should the server never say that it is over.
_MOST_FRAMES = 2000  # A guest that has seen the token can repeat it.
_LONGEST_PROBE = 65536
_SO_ATTACH_FILTER = 26
_HALF_WORD, _SET_X, _WORD_AT_X, _IS, _IS_ABOVE, _IS_AT_LEAST, _RETURN = 40, 1, 64, 21, 37, 53, 6
_TRANSPORT = {IPV4: 34, IPV6: 54}  # Where that header begins.
_PROTOCOL = {IPV4: 23, IPV6: 20}


class Watch:
    def __init__(self, machine: Machine, token: int) -> None:
        self.sightings: frozenset[Sighting] = frozenset()
        self._machine, self._token, self._is_over = machine, token, False
        self._place = cache(self._place_of)
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_TYPES))
        program = ctypes.create_string_buffer(code := _filter(token))
        wire.setsockopt(
            socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(code) // 8, ctypes.addressof(program))
        )
        with suppress(BlockingIOError):  # What came before the filter was in.
            for _ in range(_MOST_FRAMES):
                wire.recv(1, socket.MSG_DONTWAIT)
        threading.Thread(target=self._listen, args=(wire,), name="trace", daemon=True).start()

    def end(self) -> None:
        self._is_over = True

    def _listen(self, wire: socket.socket) -> None:
        deadline, left = time.monotonic() + _LONGEST_SECONDS, _MOST_FRAMES
        with wire:
            while left and not self._is_over and time.monotonic() < deadline and len(self.sightings) < MOST_SIGHTINGS:
                if select.select([wire], [], [], 0.2)[0]:
                    left -= 1
                    with suppress(OSError, NetmusterError):  # Its device has gone.
                        self._note(*wire.recvfrom(128))

    def _note(self, frame: bytes, address: tuple[str, int, int]) -> None:
        is_reply, place = _is_reply(frame, self._token), self._place(address[0])
        if is_reply is not None and place is not None:
            is_outgoing = address[2] == socket.PACKET_OUTGOING
            self.sightings |= {Sighting(place, is_outgoing, is_reply, frame[6:12].hex(":"), frame[:6].hex(":"))}

    def _place_of(self, name: str) -> str | None:
        """None for a bridge, and for what joins two."""
        if name.startswith(SENDER):
            return None
        for short_id in (id for id, device in self._machine.guest_devices.items() if device.name == name):
            return short_id
        (link,) = json.decode(self._machine.run("ip", "-json", "-details", "-N", "link", "show", "dev", name))
        kind = link.get("linkinfo", {}).get("info_kind")
        if kind == "veth" and int(link["group"]) in (SEALED, OPEN):
            return name[3:]  # As a service port's is named.
        return None if kind == "bridge" else ""


def _is_reply(frame: bytes, token: int) -> bool | None:
    """None for a packet that only happens to fit the filter."""
    type = int.from_bytes(frame[12:14])
    protocol, message = frame[_PROTOCOL[type]], frame[_TRANSPORT[type] :]
    first, second = int.from_bytes(message[4:8]), int.from_bytes(message[8:12])
    if protocol == TCP:
        flags = int.from_bytes(message[13:14]) & 0x17
        return False if (flags, first) == (0x02, token) else True if flags in (0x12, 0x14) and second > token else None
    return None if second != token else protocol in (ICMP, ICMPV6) and message[0] in (0, 129)


def _filter(token: int) -> bytes:
    """In classic BPF: the second word after the IP header is the token, or the third is, or acknowledges it."""
    program = [
        (_HALF_WORD, 0, 0, 12),
        (_SET_X, 0, 0, _TRANSPORT[IPV4]),
        (_IS, 2, 0, IPV4),
        (_SET_X, 0, 0, _TRANSPORT[IPV6]),
        (_IS, 0, 6, IPV6),
        (_WORD_AT_X, 0, 0, 4),
        (_IS, 3, 0, token),
        (_WORD_AT_X, 0, 0, 8),
        (_IS_AT_LEAST, 0, 2, token),
        (_IS_ABOVE, 1, 0, token + _LONGEST_PROBE),
        (_RETURN, 0, 0, 128),
        (_RETURN, 0, 0, 0),
    ]
    return b"".join(struct.pack("HBBI", *each) for each in program)
