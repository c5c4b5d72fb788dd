"""The nftables rules of one router's firewalls. No I/O.

A connection is judged once, and marked with a checksum of the rules that allowed it, and of the routes that chose
its ports. When either changes the mark stops matching, so its next packet is judged again, whichever way that goes.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_network
from types import MappingProxyType
from typing import Literal, NamedTuple

from msgspec.structs import replace

from netmuster.extensions import NftChain, NftSet, NftTable, drop_counter
from netmuster.services.firewall.model import EXTENSION, FirewallIds, PolicyIds, PortFirewall, Rule

Side = Literal["ingress", "egress"]

# A chain is loaded at once, and without root the kernel takes few more than this. Nor may it lead through over 16.
_RULES_IN_A_CHAIN = 80
_SIDES: tuple[tuple[Side, str, str], ...] = ("egress", "iifname", "oifname"), ("ingress", "oifname", "iifname")
_VERDICTS = {"allow": "return", "deny": "drop", "reject": "reject"}  # The other port may have a firewall too.


class _Policy(NamedTuple):
    """One direction of a group. The ports of a group share its chains."""

    side: Side
    rules: Sequence[Rule]
    group_id: str | None = None  # None if the server has not said. Nothing is then counted for the API.
    ids: PolicyIds = PolicyIds(None, ())

    def name(self, first_device: str) -> str:
        if self.group_id is None:
            return f"{self.side}-{first_device}"
        return f"{self.side}-policy-{self.ids.id or 'none'}-group-{self.group_id}"

    def counters(self) -> Iterator[str]:
        if self.group_id:
            dropping = (id for id, rule in zip(self.ids.rule_ids, self.rules, strict=True) if rule.action != "allow")
            yield from (drop_counter(EXTENSION, self.side, self.group_id, id) for id in (None, *dropping))

    def verdict(self, position: int | None) -> str:
        """Of a rule, or of a packet that matches none."""
        action = "deny" if position is None else self.rules[position].action
        if self.group_id is None:
            return f"counter {_VERDICTS[action]}"
        id = None if position is None else self.ids.rule_ids[position]
        if action == "allow":
            return f'counter {_VERDICTS[action]} comment "rule {id}"'
        return f"counter name {drop_counter(EXTENSION, self.side, self.group_id, id)} {_VERDICTS[action]}"


def render(
    by_device: Mapping[str, PortFirewall], routes: object, ids: Mapping[str, FirewallIds] = MappingProxyType({})
) -> NftTable:
    """`ids` are by port."""
    names: dict[_Policy, str] = {}
    jumps = []
    for device, firewall in sorted(by_device.items()):
        for side, there, back in _SIDES:
            policy = _policy_of(firewall, ids.get(firewall.id), side)
            if policy not in names:
                # Two ports of a group differ while one has the rules of before a change.
                name = policy.name(device)
                names[policy] = f"{name}-{device}" if name in names.values() else name
            jumps.append(f'ct direction original {there} "{device}" jump {names[policy]}')
            jumps.append(f'ct direction reply {back} "{device}" jump {names[policy]}')

    policies = dict(chain for policy, name in names.items() for chain in _chains(name, policy))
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
    counters = [counter for policy in names for counter in policy.counters()]
    return NftTable({"judged": NftSet("type mark", [str(mark)])}, chains=chains, counters=counters)


def _policy_of(firewall: PortFirewall, ids: FirewallIds | None, side: Side) -> _Policy:
    rules = getattr(firewall, side)
    if ids and ids.epoch == firewall.epoch and len((own := getattr(ids, side)).rule_ids) == len(rules):
        return _Policy(side, rules, ids.group_id, own)
    return _Policy(side, rules)


def _chains(name: str, policy: _Policy) -> Iterator[tuple[str, NftChain]]:
    count = len(policy.rules)
    parts = [range(count)[start : start + _RULES_IN_A_CHAIN] for start in range(0, count or 1, _RULES_IN_A_CHAIN)]
    names = [name, *(f"{name}-{number}" for number in range(2, len(parts) + 1))]
    ends = [*(f"goto {each}" for each in names[1:]), policy.verdict(None)]
    for each, part, end in zip(names, parts, ends, strict=True):
        yield each, NftChain([*(line for n in part for line in _lines(policy.rules[n], policy.verdict(n))), end])


def _lines(rule: Rule, verdict: str) -> Iterator[str]:
    if (reply := _mirrored(rule)) == rule:
        yield " ".join([*_matches(rule), verdict])
    else:
        yield " ".join(["ct direction original", *_matches(rule), verdict])
        yield " ".join(["ct direction reply", *_matches(reply), verdict])


def _mirrored(rule: Rule) -> Rule:
    """As the replies of the connections that it matches look."""
    return replace(
        rule,
        source=rule.destination,
        destination=rule.source,
        source_ports=rule.destination_ports,
        destination_ports=rule.source_ports,
    )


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
