"""The host's own nftables rules: tunnel packets come from peers only, and no guest reaches the host."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from netmuster.agent.linux.links import SEALED
from netmuster.agent.linux.nft import Tables
from netmuster.agent.overlay.plan import plan_segments
from netmuster.agent.overlay.vxlan import UDP_PORT
from netmuster.extensions.agent.role import Builder
from netmuster.model.settings import LinuxBridge
from netmuster.model.state import WantedState

TABLES = ("inet netmuster", "bridge netmuster")
_ID = "of this host"


@dataclass(frozen=True, slots=True)
class Rules:
    peers: frozenset[str]
    uplinks: frozenset[str]


class MemberFilter(Builder[Rules]):
    noun = "member filter"

    def __init__(self, mappings: LinuxBridge) -> None:
        self._interfaces = mappings.physical_interface_mappings
        self._tables = Tables()
        self.is_loaded = False

    def plan(self, wanted: WantedState) -> Mapping[str, Rules]:
        peers = frozenset(peer for segment in plan_segments(wanted).values() for peer in segment.peers)
        return {_ID: Rules(peers, frozenset(self._interfaces.values()))}

    def found(self) -> Iterable[str]:
        return ()  # It is never removed: a host that is no member needs it most.

    def remove(self, ids: Collection[str]) -> None:
        pass

    def ensure(self, id: str, spec: Rules) -> None:
        self.is_loaded = False
        self._tables.load(_render(spec))
        self.is_loaded = True

    def is_intact(self, id: str, spec: Rules) -> bool:
        return self._tables.are_intact()


def _render(rules: Rules) -> dict[str, str]:
    return {
        "inet netmuster": f"""
            set peers {{ type ipv4_addr; {_elements(rules.peers)} }}
            chain input {{
                type filter hook input priority filter - 10;
                udp dport {UDP_PORT} ip saddr != @peers counter drop
            }}""",
        "bridge netmuster": f"""
            set uplinks {{ type ifname; {_elements(f'"{name}"' for name in rules.uplinks)} }}
            chain input {{
                type filter hook input priority filter - 10;
                iifgroup {SEALED} drop
                iifname @uplinks drop
            }}""",
    }


def _elements(values: Iterable[str]) -> str:
    listed = ", ".join(sorted(values))
    return f"elements = {{ {listed} }}" if listed else ""
