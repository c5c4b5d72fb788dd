"""Which protocol each pair of hosts uses, so that a fleet changes from one to the other without splitting. No I/O.

When the zone's protocol changes, a host builds the new tunnels beside the old and says that it is ready. It sends on
them once both ends have said so, and drops the old ones once neither end says that it uses them. Each step rests on
what the server has published, so an agent can stop at any point, and its peers go on with what it last said.

A switch that the server made for all hosts at once would be simpler, but one dead agent would hold up the whole fleet.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from netmuster.model.state import WantedState
from netmuster.model.wanted import Member, TunnelProtocol, Tunnels, TunnelZone


@dataclass(frozen=True)
class Conversion:
    host_id: str
    goal: TunnelProtocol
    said: Mapping[str, Tunnels]

    @classmethod
    def of(cls, wanted: WantedState) -> Self | None:
        """None for a host that is no member."""
        zone = next(iter(wanted.all(TunnelZone).values()), None)
        if zone is None or wanted.host_id not in wanted.all(Member):
            return None
        return cls(wanted.host_id, zone.protocol, wanted.all(Tunnels))

    @property
    def fallback(self) -> TunnelProtocol:
        return "vxlan" if self.goal == "gre" else "gre"

    @cached_property
    def own(self) -> Tunnels:
        return self._said_by(self.host_id)

    def protocol_to(self, peer_id: str) -> TunnelProtocol:
        own, peer = self.own, self._said_by(peer_id)
        if peer.ready and peer.ready in own.in_use:
            return peer.ready
        if own.ready and own.ready in peer.in_use:
            return own.ready
        return self.fallback  # They have nothing in common yet, so one of them is not ready for the goal.

    def protocols_with(self, peer_ids: Iterable[str]) -> frozenset[TunnelProtocol]:
        """Those to have tunnels for, on a network that is shared with these peers."""
        protocols = {self.goal, *self.own.in_use}
        for id in peer_ids:
            protocols.update(self._said_by(id).in_use, [self.protocol_to(id)])
        return frozenset(protocols)

    def _said_by(self, host_id: str) -> Tunnels:
        """A new member has no old tunnels, so its first packets need not wait for its first word."""
        return self.said.get(host_id) or Tunnels(host_id, self.goal, (self.goal,))
