"""One group as nftables chains. No I/O.

Each rule is written twice: as it is, and mirrored for the replies. Nothing passes for being part of a connection
alone, so to remove a rule, or an address from a set, cuts its connections at once.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from socket import IPPROTO_UDP

from netmuster.extensions import NftChain
from netmuster.services.security_groups.model import Direction, Group, Rule

Remote = tuple[str, int]  # A rule's `remote_id` and IP version.

_RULES_IN_A_CHAIN = 100  # A change rewrites a chain, and without root the kernel takes only so much at once.
_IP = {4: "ip", 6: "ip6"}
_ICMP = {4: "icmp", 6: "icmpv6"}
_ICMP_ANSWERS = {4: {8: 0, 13: 14, 15: 16, 17: 18}, 6: {128: 129, 139: 140}}  # The kernel tracks no other types.
_LATER_FRAGMENT = {4: "ip frag-off & 0x1fff != 0", 6: "frag frag-off != 0"}


@dataclass(frozen=True, slots=True, eq=False)
class GroupChains:
    all: Mapping[str, NftChain]  # By name.
    openings: Mapping[Direction, Sequence[str]]  # Their names, by the direction of the packets that they judge.
    replies: Mapping[Direction, Sequence[str]]
    counters: Sequence[str]
    remote_ids: Collection[str]


def remotes_of(group: Group) -> set[Remote]:
    return {(rule.remote_id, rule.version) for rule in group.rules if rule.remote_id}


def chains_of(group: Group, sets: Mapping[Remote, Sequence[str]]) -> GroupChains:
    """`sets` has the names of those that hold each remote's addresses."""
    chains, openings, replies = dict[str, NftChain](), dict[Direction, list[str]](), dict[Direction, list[str]]()
    ways: list[tuple[Direction, Direction, str, str]] = [
        ("ingress", "egress", "saddr", "daddr"),
        ("egress", "ingress", "daddr", "saddr"),
    ]
    for direction, opposite, far_end, far_end_in_replies in ways:
        rules, name = [it for it in group.rules if it.direction == direction], f"group-{group.id}-{direction}"
        lines = [line for it in rules for line in _lines(it, _opening(it), far_end, sets)]
        lines += (line for it in rules for line in _lines(it, _later_fragment(it, group.stateful), far_end, sets))
        mirrors = [line for it in rules if group.stateful for line in _lines(it, _reply(it), far_end_in_replies, sets)]
        straight, mirrored = _chains(name, lines), _chains(f"{name}-replies", mirrors)
        chains |= straight | mirrored
        openings[direction], replies[opposite] = list(straight), list(mirrored)
    return GroupChains(chains, openings, replies, [_counter(rule) for rule in group.rules], {id for id, _ in sets})


def _opening(rule: Rule) -> str:
    return _transport(rule, "dport", rule.icmp_type)


def _reply(rule: Rule) -> str | None:
    answer = None if rule.icmp_type is None else _ICMP_ANSWERS[rule.version].get(rule.icmp_type)
    return None if answer is None and rule.icmp_type is not None else _transport(rule, "sport", answer)


def _later_fragment(rule: Rule, is_stateful: bool) -> str | None:
    """It has no ports. What is tracked is put together first, but multicast is not tracked."""
    names_a_part = rule.ports is not None or rule.icmp_type is not None
    if names_a_part and (rule.protocol == IPPROTO_UDP or not is_stateful):
        return f"{_LATER_FRAGMENT[rule.version]} meta l4proto {rule.protocol}"
    return None


def _transport(rule: Rule, port: str, icmp_type: int | None) -> str:
    if icmp_type is not None:
        icmp = _ICMP[rule.version]
        return f"{icmp} type {icmp_type}" + ("" if rule.icmp_code is None else f" {icmp} code {rule.icmp_code}")
    if rule.protocol is None:
        return ""
    ports = f" th {port} {'-'.join(map(str, dict.fromkeys(rule.ports)))}" if rule.ports else ""
    return f"meta l4proto {rule.protocol}{ports}"


def _lines(rule: Rule, transport: str | None, far_end: str, sets: Mapping[Remote, Sequence[str]]) -> Iterator[str]:
    ip = _IP[rule.version]
    if rule.remote_id:
        places = [f"{ip} {far_end} @{name}" for name in sets[rule.remote_id, rule.version]]
    else:
        places = [f"{ip} {far_end} {rule.prefix}" if rule.prefix else ""]
    for place in places if transport is not None else ():
        yield " ".join(filter(None, [f"meta protocol {ip}", transport, place, f"counter name {_counter(rule)} accept"]))


def _counter(rule: Rule) -> str:
    return f"rule-{rule.id}"


def _chains(name: str, lines: Sequence[str]) -> dict[str, NftChain]:
    starts = enumerate(range(0, len(lines), _RULES_IN_A_CHAIN), start=1)
    return {f"{name}-{n}": NftChain(lines[start : start + _RULES_IN_A_CHAIN]) for n, start in starts}
