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
from netmuster.services.trace.agent.sending import ALL_TYPES, SENDER
from netmuster.services.trace.agent.sieve import KEPT_BYTES, kernel_filter, recognize
from netmuster.services.trace.model import MOST_SIGHTINGS, Lookout, Sighting

_LONGEST_SECONDS = 30  # Should the server never say that it is over.
_MOST_FRAMES = 20_000  # A guest that has seen the token can repeat it.
_SO_ATTACH_FILTER = 26


class Watch:
    def __init__(self, machine: Machine, lookout: Lookout) -> None:
        self.sightings: frozenset[Sighting] = frozenset()
        self._machine, self._lookout, self._is_over = machine, lookout, False
        self._guests = {device.name: id for id, device in machine.guest_devices.items()}
        self._place = cache(self._place_of)
        program = ctypes.create_string_buffer(code := kernel_filter(lookout))
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_TYPES))
        wire.setsockopt(
            socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(code) // 8, ctypes.addressof(program))
        )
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
                        self._note(*wire.recvfrom(KEPT_BYTES))

    def _note(self, frame: bytes, address: tuple[str, int, int]) -> None:
        if (known := recognize(frame, self._lookout)) and (place := self._place(address[0])) is not None:
            macs = frame[6:12].hex(":"), frame[:6].hex(":")
            self.sightings |= {Sighting(place, address[2] == socket.PACKET_OUTGOING, *known, *macs)}

    def _place_of(self, name: str) -> str | None:
        """None for a bridge, and for another port."""
        if (short_id := self._guests.get(name, name[3:])) in self._lookout.places:  # As a service port's is named.
            return short_id
        if name in self._guests or name.startswith(SENDER):
            return None
        (link,) = json.decode(self._machine.run("ip", "-json", "-details", "-N", "link", "show", "dev", name))
        kind = link.get("linkinfo", {}).get("info_kind")
        return None if kind == "bridge" or (kind == "veth" and int(link["group"]) in (SEALED, OPEN)) else ""
