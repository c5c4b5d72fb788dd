"""Which path a host takes to each peer, so that a fleet changes its encryption or its keys without splitting. No I/O.

A host listens on every path that the fleet has, and says so. It moves to the goal with a peer once the two have shaken
hands there, which proves the keys and the firewalls between them.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import CLEAR, TunnelKeys, TunnelSetup
from netmuster.model.wanted import Member


@dataclass(frozen=True, slots=True)
class Peer:
    address: str
    keys: Mapping[int, str]  # By path.


@dataclass(frozen=True, slots=True)
class Mesh:
    host_id: str
    address: str
    setup: TunnelSetup
    allows_clear: bool
    peers: Mapping[str, Peer]  # By host.

    def path_to(self, peer: Peer, own: Collection[int], proven: Collection[int], has_left_clear: bool) -> int | None:
        """`own` are the paths that this host has. `proven` are those known to work. None: nothing may be sent."""
        common = [path for path in self.setup.paths if path in own and path in peer.keys]
        if self.setup.goal == CLEAR:
            return next(iter(common), CLEAR)  # A peer that has no key has nothing but the clear.
        if has_left_clear or not self.allows_clear:
            common = [path for path in common if path != CLEAR]
        return next((path for path in common if path == CLEAR or path in proven), next(iter(common), None))


def allows_clear(wanted: WantedState) -> bool:
    return TunnelSetup.of(wanted).allows_clear(wanted.all(TunnelKeys).get(wanted.host_id))


def plan_mesh(wanted: WantedState) -> Mesh | None:
    """None for a host that has no use for WireGuard."""
    if (setup := TunnelSetup.of(wanted)).paths == (CLEAR,):
        return None
    members, keys = dict(wanted.all(Member)), wanted.all(TunnelKeys)
    if (own := members.pop(wanted.host_id, None)) is None:
        return None
    peers = {id: Peer(member.address, keys[id].keys if id in keys else {}) for id, member in members.items()}
    return Mesh(own.id, own.address, setup, allows_clear(wanted), peers)
