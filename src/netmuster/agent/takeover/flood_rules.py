"""The nftables rules that give a crowded network's service ports only those floods that concern them. No I/O."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv6Address, IPv6Network

from netmuster.agent.linux.frames import CLAIM_TYPE, FOR_SWITCHES
from netmuster.agent.linux.leaves import TRUNKS, Leaf
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.model.changes import changed_keys
from netmuster.model.wanted import Subnet, link_local

TABLE = "bridge netmuster-floods"

_SETS = {"sheltered": "type ifname", "macs": "type ifname . ether_addr", "ipv4": "type ifname . ipv4_addr"}
# An ARP request is gratuitous if its sender asks for itself. A rule cannot compare two fields, but can look up a pair.
_BYTE_PAIRS = [f"@nh,{112 + bit},8 . @nh,{192 + bit},8" for bit in (24, 16, 8, 0)]
_TWINS = NftSet(f"typeof {_BYTE_PAIRS[0]}", [f"{byte:#x} . {byte:#x}" for byte in range(256)])
_AFTER_THE_FENCE = "priority filter - 19"
_CHAINS = {
    "forward": NftChain(
        [f"ether type {CLAIM_TYPE} oifname {TRUNKS} accept", "oifname @sheltered goto shelter"],
        f"type filter hook forward {_AFTER_THE_FENCE}",
    ),
    "output": NftChain(["oifname @sheltered goto shelter"], f"type filter hook output {_AFTER_THE_FENCE}"),
    "shelter": NftChain(
        [
            f"ether type {CLAIM_TYPE} drop",
            "oifname . ether daddr @macs accept",
            "ether daddr & 01:00:00:00:00:00 == 00:00:00:00:00:00 drop",
            "ether type arp goto asking",
            "ether daddr & ff:ff:ff:00:00:00 == 33:33:ff:00:00:00 drop",  # A solicitation of another's address.
            "ether daddr 33:33:00:00:00:16 drop",  # Multicast listeners' reports, which are for switches.
            f"ip6 flowlabel {FOR_SWITCHES} icmpv6 type nd-neighbor-advert drop",
        ]
    ),
    "asking": NftChain(
        [
            f"@nh,224,32 {FOR_SWITCHES} drop",
            "oifname . arp daddr ip @ipv4 accept",
            " ".join(f"{pair} @twins" for pair in _BYTE_PAIRS) + " accept",
            "arp operation request drop",
        ]
    ),
}


@dataclass(frozen=True, slots=True)
class Listener:
    """A service port, whether it serves or stands by: a failover changes none of this."""

    leaf: Leaf | None
    mac: str
    addresses: tuple[str, ...]
    subnets: tuple[Subnet, ...]


class FloodRules:
    """It remembers each port's elements, so that one more costs only its own."""

    def __init__(self) -> None:
        self._listeners: Mapping[str, Listener] = {}
        self._elements = {name: Counter[str]() for name in _SETS}  # A trunk may have one for several ports.
        self._table: NftTable | None = None

    def table(self, listeners: Mapping[str, Listener]) -> NftTable | None:
        """`listeners` are by device."""
        if changed := changed_keys(self._listeners, listeners):
            for version, step in ((self._listeners, -1), (listeners, 1)):
                for device in filter(version.__contains__, changed):
                    for name, element in _elements(device, version[device]):
                        self._elements[name][element] += step
            self._listeners, self._elements = listeners, {name: +each for name, each in self._elements.items()}
            sets = {name: NftSet(declaration, self._elements[name]) for name, declaration in _SETS.items()}
            self._table = NftTable({**sets, "twins": _TWINS}, chains=_CHAINS) if listeners else None
        return self._table


def _elements(device: str, listener: Listener) -> Iterator[tuple[str, str]]:
    """Each after the name of its set: for the port, and for each trunk on the way to it."""
    ipv4, ipv6 = ([it for it in listener.addresses if (":" in it) == is_ipv6] for is_ipv6 in (False, True))
    # Where it forwards, Linux answers for the first address of each prefix. Not if that is another's: see the routers.
    firsts = (str(IPv6Network(it.cidr)[0]) for it in listener.subnets if it.version == 6 and not _starts_at_gateway(it))
    macs = [listener.mac, *map(_solicited, (link_local(listener.mac), *ipv6, *firsts))]
    for name in (device, *(each.trunk for each in (listener.leaf.path if listener.leaf else ()))):
        yield "sheltered", f'"{name}"'
        yield from (("macs", f'"{name}" . {mac}') for mac in macs)
        yield from (("ipv4", f'"{name}" . {address}') for address in ipv4)


def _starts_at_gateway(subnet: Subnet) -> bool:
    return subnet.cidr.startswith(f"{subnet.gateway}/")


def _solicited(address: str) -> str:
    """The MAC that questions for an IPv6 address are sent to."""
    return "33:33:ff:" + IPv6Address(address).packed[-3:].hex(":")
