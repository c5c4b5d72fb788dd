"""Checks that the host's own firewall lets through what a host needs. No I/O."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from netmuster.agent.firewalls import passage
from netmuster.agent.firewalls.rules import ICMP_TYPES, PROTOCOLS, Hook, Packet, Table
from netmuster.agent.fitness.finding import Finding
from netmuster.agent.linux import bridges
from netmuster.model.names import VXLAN_PORT

_NEW: Packet = {"state": "new", "status": None, "cast": "host", "icmp type": None, "port": None}
_TENANTS = {4: ("172.31.250.1", "172.31.250.2"), 6: ("fd7e:1::1", "fd7e:1::2")}  # Any addresses would do.


@dataclass(frozen=True, slots=True)
class Traffic:
    """Something that hosts send to each other."""

    title: str
    fields: Packet
    for_nft: str
    for_iptables: str
    for_ufw: str | None


TUNNELS = {
    "vxlan": Traffic(
        f"UDP port {VXLAN_PORT}",
        {"protocol": PROTOCOLS["udp"], "port": VXLAN_PORT},
        f"udp dport {VXLAN_PORT}",
        f"-p udp --dport {VXLAN_PORT}",
        f"{VXLAN_PORT}/udp",
    ),
    "gre": Traffic("IP protocol 47", {"protocol": PROTOCOLS["gre"]}, "ip protocol gre", "-p gre", "proto gre to any"),
}
PINGS = Traffic(
    "pings",
    {"protocol": PROTOCOLS["icmp"], "icmp type": ICMP_TYPES["echo-request"]},
    "icmp type echo-request",
    "-p icmp --icmp-type echo-request",
    None,
)


@dataclass(frozen=True, slots=True)
class Underlay:
    """As far as it is known."""

    device: str | None = None
    address: str | None = None
    peers: Collection[str] = ()


def between_hosts(tables: Sequence[Table], traffic: Traffic, underlay: Underlay) -> Iterator[Finding]:
    for table in tables:
        for name in ("prerouting", "input", "output"):
            dropped = (
                (peer, hook) for peer, it in _packets(traffic, underlay, name) for hook in table.dropping(name, it)
            )
            for peer, hook in dropped:
                way = "to" if name == "output" else "from"
                yield Finding(
                    "firewall",
                    "fault",
                    f"{_title(table, hook)} drops {traffic.title} {way} {peer or 'other hosts'}. "
                    f"Allow {traffic.title} {way} the other hosts, as by `{_allowing(table, hook, traffic)}`.",
                )
                break


def on_bridges(tables: Sequence[Table], versions: Collection[int], mapped: Collection[str]) -> Iterator[Finding]:
    """`versions` are those of IP in which these tables are shown what bridges carry."""
    own = f"{bridges.PREFIX}0"
    for table in tables:
        hooks = {
            hook: None
            for version in versions
            for name, carriers in (("prerouting", [own]), ("forward", [own, *mapped]))
            for bridge in carriers
            for hook in table.dropping(name, _bridged(version, bridge, name))
        }
        for hook in hooks:
            yield Finding(
                "firewall",
                "fault",
                f"{_title(table, hook)} drops guests' traffic, which br_netfilter shows to it. "
                f"Run `{passage.by_hand(table, hook)}`, and add that rule to the firewall's own configuration.",
            )


def _packets(traffic: Traffic, underlay: Underlay, hook: str) -> Iterator[tuple[str, Packet]]:
    device, here, there = ("out", "source", "destination") if hook == "output" else ("in", "destination", "source")
    common = {**_NEW, "version": 4, "is bridged": False, "has route back": True, **traffic.fields}
    common["destination type"] = "unicast" if hook == "output" else "local"
    for peer in sorted(underlay.peers) or [""]:
        known = {device: underlay.device or "any NIC", here: underlay.address, there: peer}
        yield peer, common | {field: value for field, value in known.items() if value}


def _bridged(version: int, bridge: str, hook: str) -> Packet:
    source, destination = _TENANTS[version]
    where = {"in": bridge, "out": bridge, "is bridged": True, "has route back": False, "destination type": "unicast"}
    what = {
        "version": version,
        "source": source,
        "destination": destination,
        "protocol": PROTOCOLS["tcp"],
        "port": 49999,
    }
    return {**_NEW, **where, **what, "mark": passage.MARK if hook == "forward" else 0}


def _is_ufw(table: Table) -> bool:
    return "ufw-user-input" in table.chains


def _title(table: Table, hook: Hook) -> str:
    if table.program == "nft":
        return f"The chain {hook.chain} of the nftables table {table.name}"
    return f"The {hook.chain} chain of {table.program.removesuffix('-nft')}"


def _allowing(table: Table, hook: Hook, traffic: Traffic) -> str:
    if _is_ufw(table) and traffic.for_ufw:
        return f"ufw prepend allow {'out ' * (hook.name == 'output')}{traffic.for_ufw}"
    if table.program == "nft":
        return f"nft insert rule {table.name} {hook.chain} {traffic.for_nft} accept"
    return f"{table.program} -t {table.name} -I {hook.chain} {traffic.for_iptables} -j ACCEPT"
