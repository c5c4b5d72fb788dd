"""Tells a network of a guest's new IPv4 addresses, since its neighbours may still know their last holder's MAC.

Not of IPv6 ones: the guest would hear that too, and give the address up as a duplicate.
"""

import math
import time

from msgspec.structs import replace

from netmuster.agent.linux import frames
from netmuster.agent.linux.frame_sender import FrameSender
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.wanted import FixedIp

_AGAIN_SECONDS = 1  # A host that is new to the network is not heard by its peers at once.


class Arrivals:
    def __init__(self) -> None:
        self._sender = FrameSender()
        self._addresses: dict[str, tuple[FixedIp, ...] | None] = {}
        self._again_at: dict[str, float] = {}

    def forget(self, id: str) -> None:
        self._addresses.pop(id, None)
        self._again_at.pop(id, None)

    def expect(self, id: str) -> None:
        """Its guest is on another host, so it is announced only once it has come."""
        self._addresses[id] = None
        self._again_at.pop(id, None)

    def due(self) -> list[str]:
        return [id for id in list(self._again_at) if self.is_due(id)]

    def is_due(self, id: str) -> bool:
        return self._again_at.get(id, math.inf) <= time.monotonic()

    def announce(self, id: str, attachment: Attachment, bridge: str, is_plugged_anew: bool) -> None:
        """Nothing for a port that is found as it should be, as after a restart."""
        port = attachment.port
        addresses = tuple(ip for ip in port.fixed_ips if ":" not in ip.ip_address)
        earlier, self._addresses[id] = self._addresses.get(id, addresses), addresses
        if is_plugged_anew or earlier != addresses:
            self._again_at[id] = time.monotonic() + _AGAIN_SECONDS
        elif self.is_due(id):
            self._again_at.pop(id, None)
        else:
            return
        if attachment.is_up and port.sources is not None:  # Without port security the guest may use any MAC.
            self._sender.send((bridge, frame) for frame in frames.announcements(replace(port, fixed_ips=addresses)))
