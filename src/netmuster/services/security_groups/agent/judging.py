"""The table that judges each frame: by its sender's groups, and then by its receiver's. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

from netmuster.extensions import OPEN, SEALED, NftChain, NftMap, NftSet, NftTable
from netmuster.services.security_groups.agent import marks, rules
from netmuster.services.security_groups.agent.plan import Plan
from netmuster.services.security_groups.agent.remotes import RemoteSets
from netmuster.services.security_groups.agent.rules import GroupChains, Remote
from netmuster.services.security_groups.model import Direction, Group

TABLE = "bridge netmuster-security-groups"
# It stops all guests. Their devices are named after their ports, unless they are a hypervisor's own taps.
STOPGAP = "\n".join(
    f"chain {hook} {{ type filter hook {hook} priority 0; "
    f'{side}group {{ {SEALED}, {OPEN} }} {side}name "tap*" drop; '
    f'{side}group {{ {SEALED}, {OPEN} }} meta {side}kind "tun" drop; }}'
    for hook, side in (("prerouting", "iif"), ("postrouting", "oif"))
)

_DIRECTIONS: tuple[Direction, ...] = ("ingress", "egress")
# What a guest needs to get an address and find its neighbours. None of it can have come through a router.
_ON_THE_LINK = {
    "ingress": [
        "ether type arp accept",
        "icmpv6 type { nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept",
        "ip6 saddr fe80::/10 icmpv6 type mld-listener-query accept",
        "ip6 saddr fe80::/10 udp sport 547 udp dport 546 accept",
    ],
    "egress": [
        "ether type arp accept",
        "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept",
        "ip6 daddr ff02::/16 icmpv6 type { mld-listener-report, mld-listener-done, mld2-listener-report } accept",
        "ip6 daddr ff02::1:2 udp sport 546 udp dport 547 accept",
        "ip6 daddr fe80::/10 udp sport 546 udp dport 547 accept",
    ],
}
_DHCP = {"ingress": ("udp sport 67 udp dport 68", "saddr"), "egress": ("udp sport 68 udp dport 67", "daddr")}


def _hooked(hook: str, priority: int, lines: Iterable[str]) -> NftChain:
    return NftChain(list(lines), f"type filter hook {hook} priority {priority}")


def _dispatch(side: str, direction: Direction) -> list[str]:
    """The second rule is for a device whose port has left, or whose element is being replaced."""
    return [f"{side}name vmap @{direction}", f"{side}name @filtered drop"]


def _unmarking(side: str) -> list[str]:
    return [f"{marks.has(marks.REPLY | marks.RELATED)} {side}group {{ {SEALED}, {OPEN} }} {marks.CLEAR}"]


_FIXED_CHAINS = {
    "sender": _hooked("prerouting", 10, _dispatch("iif", "egress")),  # After the tracking, which may be at 0.
    "receiver": _hooked("forward", -10, _dispatch("oif", "ingress")),
    "receiver-from-host": _hooked("output", -10, _dispatch("oif", "ingress")),
    "unmark-leaving": _hooked("postrouting", 0, _unmarking("oif")),  # Or a tunnel's outer packet would inherit it.
    "unmark-for-host": _hooked("input", 0, _unmarking("iif")),
    **{f"link-{direction}": NftChain(lines) for direction, lines in _ON_THE_LINK.items()},
}


class _Kind(NamedTuple):
    """Ports that are alike in these share their chains."""

    network_id: str
    group_ids: tuple[str, ...]
    is_open: bool


class Judging:
    """It remembers each group's chains, so that a change costs only the groups that it touches."""

    def __init__(self) -> None:
        self._sets = RemoteSets()
        self._groups: dict[str, tuple[Group, dict[Remote, list[str]], GroupChains]] = {}

    def table(self, plan: Plan, devices: Mapping[str, str], closed: Collection[str]) -> NftTable:
        """`devices` has the name of each filtered port's. Those that are `closed` pass nothing."""
        by_kind: dict[_Kind, list[str]] = {}
        for port, group_ids in plan.filtered():
            by_kind.setdefault(_Kind(port.network_id, group_ids, port.is_open), []).append(f'"{devices[port.id]}"')
        sets = self._render_groups(plan)
        chains, maps = dict(_FIXED_CHAINS), dict[str, NftMap]()
        for direction in _DIRECTIONS:
            leads: dict[str, str] = {}
            for kind, alike in by_kind.items():
                name = f"ports-{sha256(repr(kind).encode()).hexdigest()[:16]}-{direction}"
                chains[name] = NftChain(list(self._rules_for(kind, direction, plan)))
                leads |= dict.fromkeys(alike, f"jump {name}")
            maps[direction] = NftMap("type ifname : verdict", leads)
            for network_id in {kind.network_id for kind in by_kind}:
                chains[f"dhcp-{network_id}-{direction}"] = _dhcp(direction, plan.cidrs.get(network_id, {}).values())
            for _, _, own in self._groups.values():
                chains |= {**own.openings[direction], **own.replies[direction]}
        sets["filtered"] = NftSet("type ifname", [*leads, *(f'"{name}"' for name in closed)])
        counters = [name for _, _, own in self._groups.values() for name in own.counters]
        return NftTable(sets, maps, chains, counters)

    def _render_groups(self, plan: Plan) -> dict[str, NftSet]:
        """Returns the sets that they name."""
        earlier, self._groups = self._groups, {}
        known = {id: each for id, each in earlier.items() if each[0] is plan.groups.get(id)}
        named = {id: set(known[id][1]) if id in known else rules.remotes_of(it) for id, it in plan.groups.items()}
        sets = self._sets.of(set[Remote]().union(*named.values()), plan.addresses)
        for id, group in plan.groups.items():
            names = {remote: list(sets[remote]) for remote in named[id]}
            is_current = id in known and known[id][1] == names
            self._groups[id] = known[id] if is_current else (group, names, rules.chains_of(group, names))
        return {name: each for own in sets.values() for name, each in own.items()}

    def _rules_for(self, kind: _Kind, direction: Direction, plan: Plan) -> Iterator[str]:
        groups = [self._groups[id][2] for id in kind.group_ids if id in self._groups]
        # Replies first, so that they count for the rule that let their connection begin.
        yield from (f"{marks.has(marks.REPLY)} jump {name}" for each in groups for name in each.replies[direction])
        yield from (f"jump {name}" for each in groups for name in each.openings[direction])
        if plan.is_stateful(kind.group_ids):
            yield f"{marks.has(marks.RELATED)} accept"
        yield f"jump link-{direction}"
        yield f"{_DHCP[direction][0]} jump dhcp-{kind.network_id}-{direction}"
        yield "accept" if kind.is_open else "counter drop"


def _dhcp(direction: Direction, cidrs: Iterable[str]) -> NftChain:
    """Only with the network's own addresses, or these ports would be a way in through any floating IP."""
    far_end = _DHCP[direction][1]
    return NftChain(["ip daddr 255.255.255.255 accept", *(f"ip {far_end} {cidr} accept" for cidr in sorted(cidrs))])
