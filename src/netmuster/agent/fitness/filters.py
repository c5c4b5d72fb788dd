"""Checks that the host's own firewall lets through what a host needs. No I/O."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from netmuster.agent.firewalls import passage
from netmuster.agent.firewalls.rules import ICMP_TYPES, PROTOCOLS, Hook, Packet, Table
from netmuster.agent.fitness.finding import Finding
from netmuster.agent.linux import bridges
from netmuster.agent.overlay import wireguard
from netmuster.model.names import PEER_PORT, SEALED, WIREGUARD_PORTS
from netmuster.model.tunnel_setup import CLEAR, TunnelSetup

_ANY_PORT = 49999
_NEW: Packet = {
    "state": "new",
    "status": None,
    "cast": "unicast",
    "icmp type": None,
    "port": None,
    "source port": _ANY_PORT,
}
_OWN = f"{bridges.PREFIX}0"
_BRIDGES_HOOKS = ("prerouting", "forward", "postrouting")
_MOST_RANGES = 32
_FOR_GOOD = ", and add that to the firewall's own configuration"
_TENANTS = {4: ("172.31.250.1", "172.31.250.2"), 6: ("fd7e:1::1", "fd7e:1::2")}  # Any addresses would do.


@dataclass(frozen=True, slots=True)
class Traffic:
    """Something that hosts send to each other."""

    title: str
    fields: Packet
    for_nft: str
    for_iptables: str
    for_ufw: str | None


def udp(port: int) -> Traffic:
    fields: Packet = {"protocol": PROTOCOLS["udp"], "port": port}
    return Traffic(f"UDP port {port}", fields, f"udp dport {port}", f"-p udp --dport {port}", f"{port}/udp")


GRE = Traffic("IP protocol 47", {"protocol": PROTOCOLS["gre"]}, "ip protocol gre", "-p gre", "proto gre to any")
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


def of_the_overlay(
    tables: Sequence[Table], setup: TunnelSetup, protocols: Collection[str], underlay: Underlay
) -> Iterator[Finding]:
    """What is encrypted meets the rules twice: as WireGuard on the underlay, and as itself on WireGuard's device."""
    carried = [*(GRE if it == "gre" else udp(setup.vxlan_port) for it in sorted(protocols)), udp(PEER_PORT)]
    ways = [(traffic, underlay) for traffic in carried if CLEAR in setup.paths]
    if any(setup.paths):
        ways += [(udp(port), underlay) for port in WIREGUARD_PORTS]
        ways += [(traffic, replace(underlay, device=device)) for traffic in carried for device in wireguard.DEVICES]
    return iter(dict.fromkeys(each for traffic, way in ways for each in between_hosts(tables, traffic, way)))


def between_hosts(tables: Sequence[Table], traffic: Traffic, underlay: Underlay) -> Iterator[Finding]:
    for table, name in product((it for it in tables if not it.is_of_bridges), ("prerouting", "input", "output")):
        for hook, peer, is_certain in islice(_drops(table, name, traffic, underlay), 1):
            way, allowing = "to" if name == "output" else "from", _allowing(table, hook, traffic)
            yield Finding(
                "firewall",
                "fault" if is_certain else "warning",
                f"{_title(table, hook)} {'drops' if is_certain else 'may drop'} {traffic.title} "
                f"{way} {peer or 'other hosts'}. Allow {traffic.title} {way} the other hosts, "
                f"as by `{allowing}`{'' if allowing.startswith('ufw') else _FOR_GOOD}.",
            )


def on_bridges(tables: Sequence[Table], versions: Collection[int], mapped: Collection[str]) -> Iterator[Finding]:
    """`versions` are those of IP in which br_netfilter shows the host's rules what bridges carry."""
    for table in tables:
        packets = _in_a_bridge() if table.is_of_bridges else _as_if_routed(table, versions, mapped)
        for hook in dict.fromkeys(hook for name, packet in packets for hook in table.dropping(name, packet)):
            news = f"{_title(table, hook)} drops guests' traffic on bridges."
            yield Finding("firewall", "fault", f"{news} Run `{passage.by_hand(table, hook)}`{_FOR_GOOD}.")


def _drops(table: Table, hook: str, traffic: Traffic, underlay: Underlay) -> Iterator[tuple[Hook, str | None, bool]]:
    """Each with the peer, and whether it is certain. Those that are come first."""
    for peer in sorted(underlay.peers) or [""]:
        yield from ((it, peer, True) for it in table.dropping(hook, _packet(traffic, underlay, hook, peer)))
    likely = _packet(traffic, underlay, hook, min(underlay.peers, default=underlay.address))  # On the same subnet.
    yield from ((it, None, False) for it in table.dropping_unless_excepted(hook, likely))


def _packet(traffic: Traffic, underlay: Underlay, hook: str, peer: str | None) -> Packet:
    device, here, there = ("out", "source", "destination") if hook == "output" else ("in", "destination", "source")
    known = {device: underlay.device or "any NIC", here: underlay.address, there: peer}
    known["destination type"] = "unicast" if hook == "output" else "local"
    common = {**_NEW, "version": 4, "is bridged": False, "has route back": True, **traffic.fields}
    return common | {field: value for field, value in known.items() if value}


def _in_a_bridge() -> Iterator[tuple[str, Packet]]:
    for hook, (version, ends) in product(_BRIDGES_HOOKS, _TENANTS.items()):
        yield hook, {**_of_a_guest(version, *ends), "in group": SEALED, "out group": SEALED}


def _as_if_routed(table: Table, versions: Collection[int], mapped: Collection[str]) -> Iterator[tuple[str, Packet]]:
    named = (it for it in table.named_networks() if it.is_private and not (it.is_loopback or it.is_link_local))
    samples = [it[min(2, it.num_addresses - 1)] for it in islice(dict.fromkeys(named), _MOST_RANGES)]
    for hook, version in product(_BRIDGES_HOOKS, versions):
        source, destination = _TENANTS[version]
        seen = {"is bridged": True, "has route back": False, "mark": 0 if hook == "prerouting" else passage.MARK}
        # A tenant may use any range, and so also one that the rules name.
        own = [str(it) for it in samples if it.version == version]
        for ends in ((source, destination), *((it, destination) for it in own), *((source, it) for it in own)):
            for state in ("new", "untracked"):
                yield hook, {**_of_a_guest(version, *ends), **seen, "state": state, "in": _OWN, "out": _OWN}
        for bridge in mapped if hook != "prerouting" else ():
            yield hook, {**_of_a_guest(version, source, destination), **seen, "in": bridge, "out": bridge}


def _of_a_guest(version: int, source: str, destination: str) -> Packet:
    ends = {"source": source, "destination": destination, "destination type": "unicast"}
    return {**_NEW, **ends, "version": version, "protocol": PROTOCOLS["tcp"], "port": _ANY_PORT}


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
