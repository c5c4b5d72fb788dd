"""The nftables rules of one router's firewalls. No I/O.

A connection is judged once, and marked with a checksum of the rules that allowed it, and of the routes that chose
its ports. When either changes the mark stops matching, so its next packet is judged again, whichever way that goes.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import ip_network

from msgspec.structs import replace

from netmuster.extensions import NftChain, NftSet, NftTable
from netmuster.services.firewall.model import PortFirewall, Rule

_RULES_IN_A_CHAIN = 100  # A chain is loaded at once, and without root the kernel takes few more than this.
_VERDICTS = {"allow": "return", "deny": "drop", "reject": "reject"}  # The other port may have a firewall too.


def render(by_device: Mapping[str, PortFirewall], routes: object) -> NftTable:
    names: dict[tuple[str, tuple[Rule, ...]], str] = {}  # The ports of a group share a chain, named after the first.
    jumps = []
    for device, firewall in sorted(by_device.items()):
        sides = ("egress", firewall.egress, "iifname", "oifname"), ("ingress", firewall.ingress, "oifname", "iifname")
        for side, rules, there, back in sides:
            name = names.setdefault((side, rules), f"{side}-{device}")
            jumps.append(f'ct direction original {there} "{device}" jump {name}')
            jumps.append(f'ct direction reply {back} "{device}" jump {name}')

    policies = dict(chain for (_, rules), name in names.items() for chain in _policy(name, rules))
    mark = zlib.crc32(repr([[each.rules for each in policies.values()], jumps, routes]).encode()) or 1
    devices = "{ " + ", ".join(f'"{device}"' for device in sorted(by_device)) + " }"
    forward = [
        "ct mark @judged accept",
        # An ICMP error has its connection's mark, so one that gets here is about a connection that has been cut.
        *(f"ct state related,invalid,untracked {side} {devices} drop" for side in ("iifname", "oifname")),
        "ct state related accept",
        *jumps,
        "goto allowed",
    ]
    chains = {
        **policies,
        # Not from a map: a packet that the old rules are judging sees new elements, and would get the new mark.
        "allowed": NftChain([f"ct mark set {mark}"]),
        "forward": NftChain(forward, "type filter hook forward priority filter + 10"),
    }
    return NftTable({"judged": NftSet("type mark", [str(mark)])}, chains=chains)


def _policy(name: str, rules: Sequence[Rule]) -> Iterator[tuple[str, NftChain]]:
    parts = [rules[start : start + _RULES_IN_A_CHAIN] for start in range(0, len(rules) or 1, _RULES_IN_A_CHAIN)]
    names = [name, *(f"{name}-{number}" for number in range(2, len(parts) + 1))]
    ends = [*(f"goto {each}" for each in names[1:]), "counter drop"]
    return ((each, NftChain([*_statements(part), end])) for each, part, end in zip(names, parts, ends, strict=True))


def _statements(rules: Iterable[Rule]) -> Iterator[str]:
    for rule in rules:
        if (reply := _mirrored(rule)) == rule:
            yield _statement(rule)
        else:
            yield f"ct direction original {_statement(rule)}"
            yield f"ct direction reply {_statement(reply)}"


def _mirrored(rule: Rule) -> Rule:
    """As the replies of the connections that it matches look."""
    return replace(
        rule,
        source=rule.destination,
        destination=rule.source,
        source_ports=rule.destination_ports,
        destination_ports=rule.source_ports,
    )


def _statement(rule: Rule) -> str:
    return " ".join([*_matches(rule), "counter", _VERDICTS[rule.action]])


def _matches(rule: Rule) -> Iterator[str]:
    yield f"meta nfproto ipv{rule.ip_version}"
    for field, address in (("saddr", rule.source), ("daddr", rule.destination)):
        if address:
            yield f"{'ip' if rule.ip_version == 4 else 'ip6'} {field} {ip_network(address, strict=False)}"
    if rule.protocol is not None:
        yield f"meta l4proto {rule.protocol}"
    for field, ports in (("sport", rule.source_ports), ("dport", rule.destination_ports)):
        if ports:
            yield f"th {field} {'-'.join(map(str, dict.fromkeys(ports)))}"
