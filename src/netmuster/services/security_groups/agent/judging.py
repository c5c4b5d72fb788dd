"""The table that judges each frame: by its sender's groups, and then by its receiver's. No I/O."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import product

from netmuster.extensions import OPEN, SEALED, GuestDrops, NftChain, NftMap, NftSet, NftTable, changed_keys
from netmuster.services.security_groups.agent import marks, rules
from netmuster.services.security_groups.agent.plan import Plan
from netmuster.services.security_groups.agent.remotes import RemoteSets
from netmuster.services.security_groups.agent.roster import Filtered, Kind
from netmuster.services.security_groups.agent.rules import GroupChains, Remote
from netmuster.services.security_groups.model import DROP_CAUSE, Direction, Group

TABLE = "bridge netmuster-security-groups"
# It stops all guests. Their devices are named after their ports, unless they are a hypervisor's own taps.
STOPGAP = "\n".join(
    f"chain {hook} {{ type filter hook {hook} priority 0; "
    f'{side}group {{ {SEALED}, {OPEN} }} {side}name "tap*" drop; '
    f'{side}group {{ {SEALED}, {OPEN} }} meta {side}kind "tun" drop; }}'
    for hook, side in (("prerouting", "iif"), ("postrouting", "oif"))
)

_DIRECTIONS: tuple[Direction, ...] = ("ingress", "egress")
_DROPS = {direction: GuestDrops(DROP_CAUSE, direction) for direction in _DIRECTIONS}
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


_FIXED_CHAINS = {
    "sender": _hooked("prerouting", 10, _dispatch("iif", "egress")),  # After the tracking, which may be at 0.
    # A tunnel's outer packet would inherit the marks, and so would one that the host routes.
    "receiver": _hooked("forward", -10, [*_dispatch("oif", "ingress"), f"oifgroup {SEALED} {marks.CLEAR}"]),
    "receiver-from-host": _hooked("output", -10, _dispatch("oif", "ingress")),
    "for-host": _hooked("input", 0, [f"iifgroup {OPEN} {marks.CLEAR}"]),
    **{f"link-{direction}": NftChain(lines) for direction, lines in _ON_THE_LINK.items()},
    # Only IP is counted, or each failover's claims would look like traffic that the groups had refused.
    **{f"dropped-{way}": NftChain([f"meta protocol {{ ip, ip6 }} {it.rule}"]) for way, it in _DROPS.items()},
}


class Judging:
    """It remembers what it has written, so that a change costs only the groups and kinds of port that it touches."""

    def __init__(self) -> None:
        self._sets = RemoteSets()
        self._groups: dict[str, tuple[Group, dict[Remote, list[str]], GroupChains]] = {}
        self._kinds: dict[Kind, tuple[list[GroupChains], dict[str, NftChain]]] = {}
        self._ports: Mapping[str, Filtered] = {}
        self._leads: dict[str, dict[str, str]] = {direction: {} for direction in _DIRECTIONS}
        self._counts = Counter[Kind]()

    def table(self, plan: Plan, ports: Mapping[str, Filtered], closed: Collection[str]) -> NftTable:
        """The devices that are `closed` pass nothing."""
        self._follow(ports)
        sets, chains = self._render_groups(plan), dict(_FIXED_CHAINS)
        for _, _, own in self._groups.values():
            chains |= own.all
        for _, shared in self._render_kinds().values():
            chains |= shared
        for id, direction in product({kind.network_id for kind in self._counts}, _DIRECTIONS):
            chains[f"dhcp-{id}-{direction}"] = _dhcp(direction, plan.cidrs.get(id, {}).values())
        maps = {direction: NftMap("type ifname : verdict", leads) for direction, leads in self._leads.items()}
        sets["filtered"] = NftSet("type ifname", [*self._leads["ingress"], *(f'"{name}"' for name in closed)])
        sets |= _DROPS["ingress"].sets | _DROPS["egress"].sets
        counters = [name for _, _, own in self._groups.values() for name in own.counters]
        return NftTable(sets, maps, chains, counters)

    def _follow(self, ports: Mapping[str, Filtered]) -> None:
        changed = changed_keys(self._ports, ports)
        old, new = ([each[id] for id in changed if id in each] for each in (self._ports, ports))
        for direction, leads in self._leads.items():
            for each in old:
                leads.pop(f'"{each.device}"', None)
            leads |= {f'"{each.device}"': f"jump {_chain_of(each.kind, direction)}" for each in new}
        self._counts.update(each.kind for each in new)
        self._counts -= Counter(each.kind for each in old)
        self._ports = ports

    def _render_kinds(self) -> Mapping[Kind, tuple[list[GroupChains], dict[str, NftChain]]]:
        earlier, self._kinds = self._kinds, {}
        for kind in self._counts:
            groups = [self._groups[id][2] for id in kind.group_ids if id in self._groups]
            if kind in earlier and earlier[kind][0] == groups:
                self._kinds[kind] = earlier[kind]
            else:
                chains = {_chain_of(kind, way): NftChain(list(_rules_for(kind, way, groups))) for way in _DIRECTIONS}
                self._kinds[kind] = groups, chains
        return self._kinds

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


def _chain_of(kind: Kind, direction: str) -> str:
    return f"ports-{sha256(repr(tuple(kind)).encode()).hexdigest()[:16]}-{direction}"


def _rules_for(kind: Kind, direction: Direction, groups: list[GroupChains]) -> Iterator[str]:
    # Replies first, so that they count for the rule that let their connection begin.
    by_groups = [f"{marks.has(marks.REPLY)} jump {name}" for each in groups for name in each.replies[direction]]
    by_groups += (f"jump {name}" for each in groups for name in each.openings[direction])
    yield from by_groups
    if kind.is_stateful:
        yield f"{marks.has(marks.RELATED)} accept"
    yield f"jump link-{direction}"
    yield f"{_DHCP[direction][0]} jump dhcp-{kind.network_id}-{direction}"
    # An address that moves between two remotes while its packet is between their rules is in neither, the first time.
    if len({id for each in groups for id in each.remote_ids}) > 1:
        yield from by_groups
    yield from ["accept"] if kind.is_open else [f"jump dropped-{direction}", "counter drop"]


def _dhcp(direction: Direction, cidrs: Iterable[str]) -> NftChain:
    """Only with the network's own addresses, or these ports would be a way in through any floating IP."""
    far_end = _DHCP[direction][1]
    return NftChain(["ip daddr 255.255.255.255 accept", *(f"ip {far_end} {cidr} accept" for cidr in sorted(cidrs))])
