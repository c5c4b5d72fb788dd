"""A network's VXLAN device, and the forwarding entries that the cluster dictates."""

from collections.abc import Iterator

import msgspec

from netmuster.agent.linux.programs import run
from netmuster.agent.overlay.plan import Segment

UDP_PORT = 4789  # The kernel's default is another.
_FLOOD = "00:00:00:00:00:00"


def device_name(segment: Segment) -> str:
    return f"vxlan-{segment.network.segment}"


def device_type(segment: Segment, source: str | None) -> str:
    local = f" local {source}" if source else ""
    return f"vxlan id {segment.network.segment}{local} dstport {UDP_PORT} ttl 64 nolearning"


def forwarding_commands(segment: Segment, is_new: bool) -> Iterator[str]:
    """For `bridge`. The bridge learns which MACs are behind the device, and the device which host has each."""
    device = device_name(segment)
    entries = [] if is_new else msgspec.json.decode(run("bridge", "-json", "fdb", "show", "dev", device))
    routed = {(entry["mac"], entry["dst"]) for entry in entries if "dst" in entry}
    bridged = {entry["mac"] for entry in entries if "master" in entry and entry["state"] == "static"}
    flooded = {address for mac, address in routed if mac == _FLOOD}

    for peer in sorted(segment.peers - flooded):
        yield f"fdb append {_FLOOD} dev {device} self dst {peer} permanent"
    for mac, peer in sorted(segment.remote.items() - routed):
        yield f"fdb replace {mac} dev {device} self dst {peer} permanent"
    for mac in sorted(segment.remote.keys() - bridged):
        # Sticky, or a local guest could draw a remote port's traffic by sending from its MAC.
        yield f"fdb replace {mac} dev {device} master static sticky"
    for mac in sorted(bridged - segment.remote.keys()):
        yield f"fdb del {mac} dev {device} master"
    for mac, peer in sorted(routed):
        if peer not in segment.peers if mac == _FLOOD else mac not in segment.remote:
            yield f"fdb del {mac} dev {device} self dst {peer}"
