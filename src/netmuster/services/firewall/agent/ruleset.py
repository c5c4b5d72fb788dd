"""The nftables rules of one router's firewalls. No I/O.

A connection is judged once, and marked with a checksum of the rules that allowed it, and of the routes that chose
its ports. When either changes the mark stops matching, so its next packet is judged again, whichever way that goes.
"""

import zlib
from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from msgspec.structs import replace

from netmuster.services.firewall.model import PortFirewall, Rule

_VERDICTS = {"allow": "return", "deny": "drop", "reject": "reject"}  # The other port may have a firewall too.


def render(by_device: Mapping[str, PortFirewall], routes: object) -> str:
    chains: dict[tuple[Rule, ...], str] = {}  # The ports of a group share theirs.
    jumps = []
    for direction, inward, outward in (("original", "oifname", "iifname"), ("reply", "iifname", "oifname")):
        for device, firewall in sorted(by_device.items()):
            for side, rules in ((outward, firewall.egress), (inward, firewall.ingress)):
                seen = rules if direction == "original" else tuple(map(_mirrored, rules))
                chain = chains.setdefault(seen, f"policy{len(chains)}")
                jumps.append(f'ct direction {direction} {side} "{device}" jump {chain}')

    policies = "".join(_chain(name, [*map(_statement, rules), "counter drop"]) for rules, name in chains.items())
    mark = zlib.crc32("".join([policies, *jumps, repr(routes)]).encode()) or 1
    devices = "{ " + ", ".join(f'"{device}"' for device in sorted(by_device)) + " }"
    forward = [
        "type filter hook forward priority filter + 10;",
        f"ct mark {mark} accept",
        # An ICMP error has its connection's mark, so one that gets here is about a connection that has been cut.
        *(f"ct state related,invalid,untracked {side} {devices} drop" for side in ("iifname", "oifname")),
        "ct state related accept",
        *jumps,
        f"ct mark set {mark}",
    ]
    return policies + _chain("forward", forward)


def _chain(name: str, lines: list[str]) -> str:
    return f"chain {name} {{\n" + "\n".join(lines) + "\n}\n"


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
