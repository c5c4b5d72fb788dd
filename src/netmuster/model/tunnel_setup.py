"""How tunnels cross the underlay.

A *path* is one way between two hosts: 0 is the clear, and each other number is a generation of WireGuard keys. A fleet
has one path, and more only while it converts or rotates its keys.
"""

from typing import Self

from netmuster.model.names import VXLAN_PORT
from netmuster.model.state import WantedState
from netmuster.model.wanted import VXLAN_OVERHEAD, Value

CLEAR = 0
WIREGUARD_OVERHEAD = 60  # IPv4 20, UDP 8, and 32 of its own.


class TunnelSetup(Value, frozen=True):
    """What all tunnels of the fleet have in common, beside their protocol."""

    kind = "tunnel_setup"
    vxlan_port: int = VXLAN_PORT
    goal: int = CLEAR
    earlier: tuple[int, ...] = ()  # The paths that hosts are leaving, the latest first.
    epoch: int = 0  # Counts the changes of goal.

    @classmethod
    def of(cls, wanted: WantedState) -> Self:
        """The one that a builder has been sent, if it consumes this type. A host that is no member has no tunnels."""
        return next(iter(wanted.all(cls).values()), cls(""))

    @property
    def paths(self) -> tuple[int, ...]:
        return self.goal, *self.earlier

    @property
    def encryption_overhead(self) -> int:
        """In bytes, on the costliest path."""
        return WIREGUARD_OVERHEAD if any(self.paths) else 0

    @property
    def overhead(self) -> int:
        """What a guest's packet grows by on the underlay."""
        return VXLAN_OVERHEAD + self.encryption_overhead

    def allows_clear(self, keys: "TunnelKeys | None") -> bool:
        """On the way to encryption, only for a host that was in the clear before. No other ever falls back to it."""
        return self.goal == CLEAR or (CLEAR in self.earlier and keys is not None and CLEAR in keys.keys)


class TunnelKeys(Value, frozen=True):
    """The paths on which a member listens. It holds while the agent is down, since the devices stay too."""

    kind = "tunnel_keys"
    keys: dict[int, str]  # By path, its public key. That of the clear is empty.
