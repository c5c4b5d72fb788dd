"""The nftables rules that hold each guest, and each untrusted service port, to its own addresses. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, collapse_addresses, ip_network
from typing import Any

from netmuster.extensions.agent.machine import Interface
from netmuster.model.wanted import Port, link_local

TABLE = "bridge netmuster-ports"
_ADDRESS_SETS = {
    "ipv4": "type ifname . ether_addr . ipv4_addr",
    "ipv6": "type ifname . ether_addr . ipv6_addr",
    "advertised": "typeof iifname . @th,64,128",
}
NEVER_FORWARDED = ("fe80::/10", "::")  # From these, a packet is the namespace's own.

# No verdict map: while the table is replaced, the old map is empty an instant before the old rules stop, and they drop.
# On Linux 6.1 a new set of ranges is empty for an instant after its rules start, so single addresses have plain sets.
_CHAINS = """
    chain prerouting {
        type filter hook prerouting priority filter - 15;
        iifname @guarded jump guard
    }
    chain guard {
        iifname . ether saddr != @macs counter drop
        ether type arp goto from_arp
        ether type ip goto from_ipv4
        ether type ip6 goto from_ipv6
        counter drop
    }
    chain from_arp {
        iifname . arp saddr ether . arp saddr ip @ipv4 return
        iifname . arp saddr ether . arp saddr ip @ipv4_ranges return
        arp saddr ip 0.0.0.0 return
        counter drop
    }
    chain from_ipv4 {
        udp sport 67 counter drop
        ip saddr 0.0.0.0 udp dport 67 return
        iifname . ether saddr . ip saddr @ipv4 return
        iifname . ether saddr . ip saddr @ipv4_ranges return
        counter drop
    }
    chain from_ipv6 {
        udp sport 547 counter drop
        icmpv6 type { nd-router-advert, nd-redirect } counter drop
        icmpv6 type nd-neighbor-advert iifname . @th,64,128 != @advertised jump advertising
        ip6 saddr :: icmpv6 type { nd-neighbor-solicit, nd-router-solicit } return
        ip6 saddr :: icmpv6 type { mld-listener-report, mld2-listener-report } return
        iifname . ether saddr . ip6 saddr @ipv6 return
        iifname . ether saddr . ip6 saddr @ipv6_ranges return
        counter drop
    }
    chain advertising {
        iifname . @th,64,128 != @advertised_ranges counter drop
    }"""


def rules(by_device: Mapping[str, Port]) -> str | None:
    guarded = {f'"{device}"': port.sources for device, port in sorted(by_device.items()) if port.sources is not None}
    if not guarded:
        return None
    elements = defaultdict[str, list[str]](list)
    for device, sources in guarded.items():
        elements["guarded"].append(device)
        allowed = {
            mac: [ip_network(it, strict=False) for it in (link_local(mac), *cidrs)] for mac, cidrs in sources.items()
        }
        for mac, networks in allowed.items():
            elements["macs"].append(f"{device} . {mac}")
            for address in _singles(networks):
                elements[f"ipv{address.version}"].append(f"{device} . {mac} . {address}")
            for network in _ranges(networks):
                elements[f"ipv{network.version}_ranges"].append(f"{device} . {mac} . {network}")
        ipv6 = [each for networks in allowed.values() for each in networks if each.version == 6]
        elements["advertised"] += [f"{device} . {int(address):#x}" for address in _singles(ipv6)]
        elements["advertised_ranges"] += [f"{device} . {int(it[0]):#x}-{int(it[-1]):#x}" for it in _ranges(ipv6)]

    def declare(name: str, type: str) -> str:
        listed = f"elements = {{ {', '.join(elements[name])} }}" if elements[name] else ""
        return f"set {name} {{ {type}; {listed} }}\n"

    return (
        declare("guarded", "type ifname")
        + declare("macs", "type ifname . ether_addr")
        + "".join(
            declare(name, type) + declare(f"{name}_ranges", f"{type}; flags interval")
            for name, type in _ADDRESS_SETS.items()
        )
        + _CHAINS
    )


def confinement_chain(interfaces: Iterable[Interface]) -> str:
    """For inside a namespace. ARP needs no rule there: only the kernel speaks it, for the interface's own addresses."""
    lines = []
    for each in interfaces:
        if (confinement := each.attachment.confinement) and confinement.sources is not None:
            verdicts = [
                "udp sport { 67, 547 } drop",
                "icmpv6 type { nd-router-advert, nd-redirect } drop",
                *from_any_of([*confinement.sources, *NEVER_FORWARDED], "accept"),
                "drop",
            ]
            lines += [f'oifname "{each.name}" {verdict}' for verdict in verdicts]
    return last_chain("confined", lines)


def from_any_of(sources: Iterable[str], verdict: str) -> Iterator[str]:
    merged = list(_merged(ip_network(each, strict=False) for each in sources))
    for version, header in ((4, "ip"), (6, "ip6")):
        if listed := ", ".join(str(each) for each in merged if each.version == version):
            yield f"{header} saddr {{ {listed} }} {verdict}"


def last_chain(name: str, lines: Sequence[str]) -> str:
    """It sees each packet as it leaves: forwarded or the namespace's own, and translated already."""
    head = f"chain {name} {{\ntype filter hook postrouting priority srcnat + 10;"
    return "\n".join([head, *lines, "}\n"]) if lines else ""


def _singles(networks: Iterable[IPv4Network | IPv6Network]) -> Iterable[IPv4Address | IPv6Address]:
    return dict.fromkeys(each.network_address for each in networks if each.num_addresses == 1)


def _ranges(networks: Iterable[IPv4Network | IPv6Network]) -> Iterator[IPv4Network | IPv6Network]:
    return _merged(each for each in networks if each.num_addresses > 1)


def _merged(networks: Iterable[IPv4Network | IPv6Network]) -> Iterator[IPv4Network | IPv6Network]:
    """The kernel refuses ranges that overlap."""
    by_version: dict[int, list[Any]] = {4: [], 6: []}
    for network in networks:
        by_version[network.version].append(network)
    return (merged for alike in by_version.values() for merged in collapse_addresses(alike))
