"""The tables that have the kernel track stateful ports' connections, and mark the replies. No I/O."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from netmuster.extensions import SEALED, NftChain, NftMap, NftSet, NftTable
from netmuster.services.security_groups.agent import budgets, marks
from netmuster.services.security_groups.agent.plan import LocalPort
from netmuster.services.security_groups.agent.tracked import Elements

_UNICAST = "ether daddr & 01:00:00:00:00:00 == 00:00:00:00:00:00"
_ENDS = ("saddr", "daddr")
_MARKING = [
    marks.CLEAR,
    f"ct state related {marks.setting(marks.RELATED)} accept",
    f"ct direction reply {marks.setting(marks.REPLY)}",
]


@dataclass(frozen=True, slots=True)
class Tracker:
    """One of the kernel's two ways to track what a bridge carries."""

    family: str
    bridge: str  # How a rule asks which one a packet came by.
    is_ours: str  # And whether that is one of netmuster's own.
    before: int  # A priority that is after port security, and before fragments are put together.
    after: int  # One that is after other programs have set their marks.
    from_host: tuple[str, int, str]  # For what the host sends: the hook, its priority, and how to ask for the bridge.

    @property
    def table(self) -> str:
        return f"{self.family} netmuster-connections"


IN_THE_BRIDGE = Tracker("bridge", "meta ibrname", 'meta ibrname "brq*"', -205, 5, ("output", -20, "meta obrname"))
# This one also shows guests' packets to the host's own firewall, so it is only for a kernel that lacks the other.
BY_BR_NETFILTER = Tracker("inet", "iifname", f"iifgroup {SEALED}", -450, 300, ("postrouting", 300, "oifname"))

_TUNNELS_TABLE, _BYPASS_TABLE = "inet netmuster-tunnel-flows", "bridge netmuster-untracked"
TABLES = _TUNNELS_TABLE, _BYPASS_TABLE, IN_THE_BRIDGE.table, BY_BR_NETFILTER.table


def tables(
    tracker: Tracker, ports: Mapping[str, LocalPort], elements: Elements, limit: int, vxlan_port: int
) -> dict[str, NftTable | None]:
    return {
        _TUNNELS_TABLE: _tunnels(vxlan_port),
        _BYPASS_TABLE: _bypass(ports, set(elements["watched"].values())),
        tracker.table: _connections(tracker, elements, limit),
    }


def _tunnels(port: int) -> NftTable:
    """Tracking takes in the host's own packets, and a tunnel makes a flow of each of the guests'. None is answered."""
    return NftTable(
        chains={
            hook: _hooked(hook, -190, [f'udp dport {port} ct timeout set "brief"']) for hook in ("input", "output")
        },
        objects="ct timeout brief { protocol udp; l3proto ip; policy = { unreplied: 1 }; }",
    )


def _connections(tracker: Tracker, elements: Elements, limit: int) -> NftTable:
    """Each chain and rule costs every packet of the host, so those for the operator's bridges come only with need."""
    key, declaration = f"{tracker.bridge} . ether", f"typeof {tracker.bridge} . ether saddr : ct zone"
    zones = {name: NftMap(declaration, elements[name]) for name in ("zones", "open-zones")}
    borrowing = elements["operators"]
    zoning, arriving = [f"{tracker.is_ours} goto zoning"], [f"{tracker.is_ours} goto marking"]
    if borrowing:
        zoning.append(f"{tracker.bridge} @operators goto zoning")
        arriving += (f"{key} {end} @on-operators goto marking" for end in _ENDS)
    chains = {
        "before": _hooked("prerouting", tracker.before, zoning),
        "after": _hooked("prerouting", tracker.after, arriving),
        "zoning": NftChain(list(_choosing_zones(tracker, key))),
        "marking": NftChain(_MARKING),
        "forward": _hooked("forward", 50, [budgets.CHARGE]),  # After the groups, so that only what they allow counts.
    }
    if borrowing:
        hook, priority, way_out = tracker.from_host
        chains["from-host"] = _hooked(hook, priority, [f"{way_out} @operators goto marking"])
        chains["to-host"] = _hooked("input", 50, [budgets.CHARGE])
    sets = {
        "operators": NftSet("type ifname", borrowing.values()),
        "on-operators": NftSet("type ifname . ether_addr", borrowing.keys()),
    }
    limits = budgets.table(key, elements, limit)
    return NftTable(
        {**sets, **limits.sets}, {**zones, **limits.maps}, {**chains, **limits.chains}, limits.counters, limits.objects
    )


def _bypass(ports: Mapping[str, LocalPort], watched: set[str]) -> NftTable | None:
    """On the operator's bridge all is tracked unless it is exempt, and no budget covers a router's port."""
    passing = {mac for port in ports.values() if port.bridge.is_operators for mac in port.macs} - watched
    lines = [
        "ether saddr @passing meta pkttype other ether daddr != @watched notrack",  # The host tracks what it gets.
        "ether daddr @passing ether saddr != @watched notrack",
    ]
    sets = {"passing": NftSet("type ether_addr", passing), "watched": NftSet("type ether_addr", watched)}
    return NftTable(sets, chains={"bypass": _hooked("prerouting", -208, lines)}) if passing else None


def _choosing_zones(tracker: Tracker, key: str) -> Iterator[str]:
    yield f"ct zone set {key} daddr map @zones accept"
    yield f"{_UNICAST} ct zone set {key} saddr map @zones accept"
    for end in _ENDS:
        yield f"{_UNICAST} ether {end} != @{budgets.SPENT} ct zone set {key} {end} map @open-zones accept"
    yield f"{tracker.is_ours} notrack"
    # What it sends may be for the host, which must track that. With no answers, the kernel drops such entries first.
    yield f"{key} daddr @on-operators notrack"


def _hooked(hook: str, priority: int, lines: Iterable[str]) -> NftChain:
    return NftChain(list(lines), f"type filter hook {hook} priority {priority}")
