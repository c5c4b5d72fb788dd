"""A network's GRE devices: one for each peer, since a gretap has no table of destinations as a VXLAN device has."""

from collections.abc import Collection, Iterator
from ipaddress import IPv4Address

from netmuster.agent.linux.devices import Device
from netmuster.agent.overlay.plan import Segment
from netmuster.agent.overlay.wanted_device import TUNNEL_FLAGS, WantedDevice

# For nftables. No other GRE can reach a gretap, so the host's own IP tunnels are left alone.
_CARRIES_ETHERNET = "ip protocol gre @th,16,16 0x6558"
# Each way to find a packet's key, which comes after the checksum if there is one.
KEYS = tuple(
    f"{_CARRIES_ETHERNET} @th,0,8 & 0xa0 == {flags} @th,{offset},32" for flags, offset in (("0x20", 32), ("0xa0", 64))
)


def device_name(segment: Segment, peer: str) -> str:
    """The key and the address in hexadecimal fill all but one of a name's 15 characters."""
    return f"g{segment.network.segment:06x}{IPv4Address(peer).packed.hex()}"


def key_of(device: Device) -> int:
    """Of one of our devices."""
    return int(device.name[1:7], 16)


def devices(segment: Segment, source: str | None) -> Iterator[WantedDevice]:
    local = f" local {source}" if source else ""
    for peer, protocol in sorted(segment.sends.items()):
        type = f"type gretap key {segment.network.segment}{local} remote {peer} ttl 64 tos inherit"
        yield WantedDevice(device_name(segment, peer), type, f"{TUNNEL_FLAGS} {_flooding(protocol == 'gre')}")


def flood_commands(segment: Segment, gretaps: Collection[Device]) -> tuple[list[str], list[str]]:
    """For `bridge`: what to turn on, and what off. A peer that is sent VXLAN must not get each broadcast twice."""
    chosen = {device_name(segment, peer) for peer in segment.peers_over("gre")}
    return (
        [f"link set dev {it.name} {_flooding(True)}" for it in gretaps if it.name in chosen and not it.floods],
        [f"link set dev {it.name} {_flooding(False)}" for it in gretaps if it.name not in chosen and it.floods],
    )


def _flooding(is_on: bool) -> str:
    return " ".join(f"{flag} {'on' if is_on else 'off'}" for flag in ("flood", "mcast_flood", "bcast_flood"))
