"""The nftables rules that hold each guest to its own addresses. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, collapse_addresses, ip_network
from itertools import chain
from typing import Any

from netmuster.extensions.agent.drops import GuestDrops
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.model.drops import PORT_SECURITY
from netmuster.model.wanted import link_local

TABLE = "bridge netmuster-ports"

Sources = Mapping[str, Sequence[str]]  # By MAC, the addresses and prefixes that a guest may send from.

_DROPS = GuestDrops(PORT_SECURITY, "egress")
_ADDRESS_SETS = {
    "ipv4": "type ifname . ether_addr . ipv4_addr",
    "ipv6": "type ifname . ether_addr . ipv6_addr",
    "advertised": "typeof iifname . @th,64,128",
}
# Single addresses have plain sets: the kernel copies a set of such ranges whole for each change to it.
_SETS = {
    "guarded": "type ifname",
    "macs": "type ifname . ether_addr",
    **_ADDRESS_SETS,
    **{f"{name}_ranges": f"{type}; flags interval" for name, type in _ADDRESS_SETS.items()},
}
_RULES = {
    "guard": [
        "iifname . ether saddr != @macs counter goto spoofed",
        "ether type arp goto from_arp",
        "ether type ip goto from_ipv4",
        "ether type ip6 goto from_ipv6",
        "counter goto spoofed",
    ],
    "from_arp": [
        "iifname . arp saddr ether . arp saddr ip @ipv4 return",
        "iifname . arp saddr ether . arp saddr ip @ipv4_ranges return",
        "arp saddr ip 0.0.0.0 return",
        "counter goto spoofed",
    ],
    "from_ipv4": [
        "udp sport 67 counter goto spoofed",
        "ip saddr 0.0.0.0 udp dport 67 return",
        "iifname . ether saddr . ip saddr @ipv4 return",
        "iifname . ether saddr . ip saddr @ipv4_ranges return",
        "counter goto spoofed",
    ],
    "from_ipv6": [
        "udp sport 547 counter goto spoofed",
        "icmpv6 type { nd-router-advert, nd-redirect } counter goto spoofed",
        "icmpv6 type nd-neighbor-advert iifname . @th,64,128 != @advertised jump advertising",
        "ip6 saddr :: icmpv6 type { nd-neighbor-solicit, nd-router-solicit } return",
        "ip6 saddr :: icmpv6 type { mld-listener-report, mld2-listener-report } return",
        "iifname . ether saddr . ip6 saddr @ipv6 return",
        "iifname . ether saddr . ip6 saddr @ipv6_ranges return",
        "counter goto spoofed",
    ],
    "advertising": ["iifname . @th,64,128 != @advertised_ranges counter goto spoofed"],
    "spoofed": [_DROPS.rule, "drop"],
}
_CHAINS = {
    "prerouting": NftChain(["iifname @guarded jump guard"], "type filter hook prerouting priority filter - 15"),
    **{name: NftChain(rules) for name, rules in _RULES.items()},
}


class PortSecurity:
    """It remembers each port's elements, so that one more guest costs only its own."""

    def __init__(self) -> None:
        self.guarded: dict[str, Sequence[tuple[str, str]]] = {}  # By port.
        self._elements: dict[str, set[str]] = {name: set() for name in _SETS}

    def change(self, gone: Iterable[str], come: Mapping[str, tuple[str, Sources]]) -> NftTable | None:
        """Both are by port, and one that has changed is in both. `come` has each one's device and sources."""
        rendered = {port: list(_elements(*each)) for port, each in come.items()}
        for port in gone:
            for name, element in self.guarded.pop(port, ()):
                self._elements[name].discard(element)
        for name, element in chain.from_iterable(rendered.values()):
            self._elements[name].add(element)
        self.guarded |= rendered
        sets = {name: NftSet(declaration, self._elements[name]) for name, declaration in _SETS.items()}
        return NftTable(sets | _DROPS.sets, chains=_CHAINS) if self.guarded else None


def _elements(name: str, sources: Sources) -> Iterator[tuple[str, str]]:
    """Each after the name of its set."""
    device = f'"{name}"'
    allowed = {
        mac: [ip_network(it, strict=False) for it in (link_local(mac), *cidrs)] for mac, cidrs in sources.items()
    }
    yield "guarded", device
    for mac, networks in allowed.items():
        yield "macs", f"{device} . {mac}"
        yield from ((f"ipv{it.version}", f"{device} . {mac} . {it}") for it in _singles(networks))
        yield from ((f"ipv{it.version}_ranges", f"{device} . {mac} . {it}") for it in _ranges(networks))
    ipv6 = [each for networks in allowed.values() for each in networks if each.version == 6]
    yield from (("advertised", f"{device} . {int(it):#x}") for it in _singles(ipv6))
    yield from (("advertised_ranges", f"{device} . {int(it[0]):#x}-{int(it[-1]):#x}") for it in _ranges(ipv6))


def _singles(networks: Iterable[IPv4Network | IPv6Network]) -> Iterable[IPv4Address | IPv6Address]:
    return dict.fromkeys(each.network_address for each in networks if each.num_addresses == 1)


def _ranges(networks: Iterable[IPv4Network | IPv6Network]) -> Iterator[IPv4Network | IPv6Network]:
    """Merged, since the kernel refuses ranges that overlap."""
    by_version: dict[int, list[Any]] = {4: [], 6: []}
    for network in networks:
        if network.num_addresses > 1:
            by_version[network.version].append(network)
    return (merged for alike in by_version.values() for merged in collapse_addresses(alike))
