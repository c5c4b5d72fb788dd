"""What another program's rules would do with the first packet of a flow. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any, Literal

Verdict = Literal["accept", "drop", "return", "jump", "goto"]
Packet = Mapping[str, Any]
"""By field, its value. None stands for what the packet has none of, and a field that is left out is not known."""

PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "icmpv6": 58, "ipv6-icmp": 58, "esp": 50, "ah": 51, "sctp": 132}
ICMP_TYPES = {"echo-reply": 0, "echo-request": 8}


@dataclass(frozen=True, slots=True)
class Condition:
    field: str
    choices: Sequence[object]  # Values, ranges, networks, and names that end with a star.
    is_negated: bool = False
    mask: int | None = None

    def holds(self, packet: Packet) -> bool | None:
        if self.field not in packet:
            return None
        if (value := packet[self.field]) is None:
            return False
        value = value if self.mask is None else value & self.mask
        return any(_is_among(value, choice) for choice in self.choices) != self.is_negated


UNKNOWN = Condition("", ())


@dataclass(frozen=True, slots=True)
class Rule:
    conditions: Sequence[Condition]
    verdict: Verdict
    target: str = ""
    text: str = ""  # As iptables spells it.

    def applies(self, packet: Packet) -> bool | None:
        holds = {each.holds(packet) for each in self.conditions}
        return False if False in holds else None if None in holds else True


@dataclass(frozen=True, slots=True)
class Hook:
    """A chain that the kernel calls."""

    name: str  # Such as "input".
    chain: str
    policy: Verdict


@dataclass(slots=True)
class Table:
    program: str  # That which changes it, such as "nft" or "ip6tables-legacy".
    name: str  # As that program takes it.
    versions: Sequence[int]  # Of IP.
    hooks: list[Hook] = field(default_factory=list)
    chains: dict[str, list[Rule]] = field(default_factory=dict)

    @property
    def is_of_bridges(self) -> bool:
        return self.name.startswith("bridge ")

    def dropping(self, hook: str, packet: Packet) -> Iterator[Hook]:
        """Those that drop it for certain, whatever the conditions that cannot be judged come to."""
        return (it for it, fates in self._outcomes(hook, packet) if fates == {"drop"})

    def dropping_unless_excepted(self, hook: str, packet: Packet) -> Iterator[Hook]:
        """Those that drop it if none of the conditions that cannot be judged holds."""
        sure = {name: [it for it in rules if it.applies(packet)] for name, rules in self.chains.items()}
        return replace(self, chains=sure).dropping(hook, packet)

    def able_to_drop(self, hook: str) -> Iterator[Hook]:
        return (it for it, fates in self._outcomes(hook, {}) if "drop" in fates)

    def named_networks(self) -> Iterator[IPv4Network | IPv6Network]:
        conditions = (it for rules in self.chains.values() for rule in rules for it in rule.conditions)
        return (it for each in conditions for it in each.choices if isinstance(it, IPv4Network | IPv6Network))

    def _outcomes(self, name: str, packet: Packet) -> Iterator[tuple[Hook, set[Verdict]]]:
        known: dict[str, set[Verdict]] = {}
        if "version" not in packet or packet["version"] in self.versions:
            for hook in (each for each in self.hooks if each.name == name):
                yield hook, {hook.policy if it == "return" else it for it in self._fates(hook.chain, packet, known)}

    def _fates(self, chain: str, packet: Packet, known: dict[str, set[Verdict]]) -> set[Verdict]:
        """Each way in which the chain may end."""
        if chain in known:
            return known[chain]
        known[chain] = fates = set[Verdict]()
        for rule in self.chains.get(chain, ()):
            if (applies := rule.applies(packet)) is False:
                continue
            outcomes = self._fates(rule.target, packet, known) if rule.target else {rule.verdict}
            comes_back = rule.verdict == "jump" and "return" in outcomes
            fates |= outcomes - {"return"} if comes_back else outcomes
            if applies and not comes_back:
                return fates
        fates.add("return")
        return fates


def _is_among(value: Any, choice: object) -> bool:
    if isinstance(choice, IPv4Network | IPv6Network):
        return ip_address(value) in choice
    if isinstance(choice, range):
        return value in choice
    if isinstance(choice, str) and choice.endswith("*"):
        return str(value).startswith(choice[:-1])
    return bool(value == choice)
