"""A network's VXLAN device: one for all its peers, with a table that says which of them has each MAC."""

from collections.abc import Iterable, Iterator

from netmuster.agent.linux.devices import Device
from netmuster.agent.overlay.plan import Segment
from netmuster.agent.overlay.wanted_device import TUNNEL_FLAGS, WantedDevice

VNI = "@th,96,24"  # For nftables.
_FLOOD = "00:00:00:00:00:00"

Route = tuple[str, str]  # A MAC, and a peer.


def device_name(segment: Segment) -> str:
    return f"vxlan-{segment.network.segment}"


def ports(wanted: int, devices: Iterable[Device]) -> frozenset[int]:
    """The fleet's, and any that it had before while our devices still use it."""
    return frozenset({wanted, *(it.vxlan[0] for it in devices if it.vxlan and it.is_ours)})


def devices(segment: Segment, source: str | None) -> Iterator[WantedDevice]:
    local = f" local {source}" if source else ""
    type = f"type vxlan id {segment.network.segment}{local} dstport {segment.vxlan_port} ttl 64 tos inherit nolearning"
    yield WantedDevice(device_name(segment), type, TUNNEL_FLAGS)


def route_commands(segment: Segment, found: set[Route]) -> tuple[list[str], list[str]]:
    """For `bridge`: what to add, and what to take away."""
    device, peers = device_name(segment), segment.peers_over("vxlan")
    unicast = {mac: peer for mac, peer in segment.remote.items() if peer in peers}
    routes = unicast.items() | {(_FLOOD, peer) for peer in peers}
    return (
        [
            f"fdb {'append' if mac == _FLOOD else 'replace'} {mac} dev {device} self dst {peer} permanent"
            for mac, peer in sorted(routes - found)
        ],
        [f"fdb del {mac} dev {device} self dst {peer}" for mac, peer in sorted(found - routes) if mac not in unicast],
    )
