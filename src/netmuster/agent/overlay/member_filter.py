"""The host's own nftables rules: tunnel packets come from peers only, and no guest reaches the host or a VLAN."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netmuster.agent.failover.frames import CLAIM_TYPE
from netmuster.agent.linux.links import OPEN, SEALED, Links
from netmuster.agent.linux.nft import Tables
from netmuster.agent.overlay.gre import CARRIES_ETHERNET
from netmuster.agent.overlay.plan import plan_segments
from netmuster.agent.overlay.vxlan import UDP_PORT
from netmuster.agent.step import WHOLE_HOST, Step
from netmuster.model.settings import LinuxBridge
from netmuster.model.state import WantedState


@dataclass(frozen=True, slots=True)
class Rules:
    peers: frozenset[str]
    uplinks: frozenset[str]


class MemberFilter(Step[Rules]):
    """It is never removed: a host that is no member needs it most."""

    noun = "member filter"

    def __init__(self, mappings: LinuxBridge, tables: Tables, links: Links | None = None) -> None:
        self._links = links
        self._interfaces = mappings.physical_interface_mappings
        self._tables = tables
        self.is_loaded = False

    def plan(self, wanted: WantedState) -> Mapping[str, Rules]:
        peers = frozenset(peer for segment in wanted.derived(plan_segments).values() for peer in segment.peers)
        return {WHOLE_HOST: Rules(peers, frozenset(self._interfaces.values()))}

    def ensure(self, id: str, spec: Rules) -> None:
        self.is_loaded = False
        self._tables.keep(_render(spec))
        self.is_loaded = True

    def is_intact(self, id: str, spec: Rules) -> bool:
        return self._tables.are_intact()


def _render(rules: Rules) -> dict[str, str]:
    return {
        "inet netmuster": f"""
            set peers {{ type ipv4_addr; {_elements(rules.peers)} }}
            chain input {{
                type filter hook input priority filter - 10;
                # A successor may have come to the network after this host last heard from the server.
                udp dport {UDP_PORT} @th,224,16 {CLAIM_TYPE} accept
                udp dport {UDP_PORT} ip saddr != @peers counter drop
                {CARRIES_ETHERNET} ip saddr != @peers counter drop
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
