"""The host's own nftables rules: our tunnels' packets come from peers only, and no guest reaches the host or a VLAN."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from netmuster.agent.linux.devices import OPEN, SEALED, Device, Devices
from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.nft import Tables
from netmuster.agent.overlay import gre
from netmuster.agent.overlay.plan import Tunnel, plan_segments
from netmuster.agent.overlay.vxlan import UDP_PORT, VNI
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.settings import LinuxBridge
from netmuster.model.state import WantedState


@dataclass(frozen=True, slots=True)
class Rules:
    peers: frozenset[str]
    uplinks: frozenset[str]
    tunnels: frozenset[Tunnel]


class MemberFilter(Step[Rules]):
    """It covers a tunnel from before its device is made until that is gone, and lets other programs' tunnels be."""

    noun = "member filter"

    def __init__(self, mappings: LinuxBridge, tables: Tables, devices: Devices) -> None:
        self._interfaces = mappings.physical_interface_mappings
        self._tables = tables
        self._devices = devices
        self._seen: Mapping[str, Device] | None = None
        self.covered: frozenset[Tunnel] | None = None  # None while it is not loaded.

    def plan(self, wanted: WantedState) -> Mapping[str, Rules]:
        segments = wanted.derived(plan_segments).values()
        peers = frozenset(peer for segment in segments for peer in segment.peers)
        tunnels = frozenset(tunnel for segment in segments for tunnel in segment.tunnels)
        return {WHOLE_HOST: Rules(peers, frozenset(self._interfaces.values()), tunnels)}

    def ensure(self, id: str, spec: Rules) -> None:
        self.covered, self._seen, tunnels = None, self._devices.all, self._to_cover(spec)
        self._tables.keep(_render(replace(spec, tunnels=tunnels)))
        self.covered = tunnels

    def is_intact(self, id: str, spec: Rules) -> bool:
        if self._seen is not self._devices.all:
            if self.covered != self._to_cover(spec):
                return False
            self._seen = self._devices.all
        return self._tables.are_intact()

    def _to_cover(self, spec: Rules) -> frozenset[Tunnel]:
        built, foreign = set[Tunnel](), set[Tunnel]()
        for device in self._devices.all.values():
            if device.vxlan and device.vxlan[0] == UDP_PORT:
                (built if device.is_ours else foreign).add(("vxlan", device.vxlan[1]))
            elif device.kind == "gretap" and device.is_ours:
                built.add(("gre", gre.key_of(device)))
        return spec.tunnels - foreign | built


def _render(rules: Rules) -> dict[str, str]:
    vnis, keys = ([str(number) for it, number in rules.tunnels if it == protocol] for protocol in ("vxlan", "gre"))
    return {
        "inet netmuster": f"""
            set peers {{ type ipv4_addr; {_elements(rules.peers)} }}
            set vnis {{ typeof @th,96,24; {_elements(vnis)} }}
            set keys {{ typeof @th,32,32; {_elements(keys)} }}
            chain input {{
                type filter hook input priority filter - 10;
                # A successor may have come to the network after this host last heard from the server.
                udp dport {UDP_PORT} @th,224,16 {CLAIM_TYPE} accept
                ip saddr @peers accept
                meta nfproto ipv4 {VNI} @vnis counter drop
                {"; ".join(f"{key} @keys counter drop" for key in gre.KEYS)}
            }}""",
        "bridge netmuster": f"""
            set uplinks {{ type ifname; {_elements(f'"{name}"' for name in rules.uplinks)} }}
            chain input {{
                type filter hook input priority filter - 10;
                iifgroup {SEALED} drop
                iifname @uplinks drop
            }}
            chain forward {{
                type filter hook forward priority filter - 10;
                ether type {CLAIM_TYPE} iifgroup {SEALED} drop
            }}
            # A flat network shares its wire with VLANs, so its ports may neither send nor see tagged frames.
            chain prerouting {{
                type filter hook prerouting priority filter - 10;
                iifgroup {OPEN} ether type {{ 8021q, 8021ad }} drop
                iifname @uplinks vlan id != 0 drop
            }}
            chain postrouting {{
                type filter hook postrouting priority filter - 10;
                oifname @uplinks ether type {{ 8021q, 8021ad }} drop
                oifgroup {OPEN} vlan id != 0 drop
            }}""",
    }


def _elements(values: Iterable[str]) -> str:
    listed = ", ".join(sorted(values))
    return f"elements = {{ {listed} }}" if listed else ""
