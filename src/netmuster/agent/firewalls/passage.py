"""Gets what guests send past the host's own rules, which br_netfilter shows it to as though the host routed it.

No table can overrule another's drop, so that takes an exception in the table that drops. NAT can be forestalled.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from netmuster.agent.firewalls.rules import Hook, Table
from netmuster.agent.firewalls.survey import Outline
from netmuster.agent.linux import bridges, programs
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.model.names import OPEN, SEALED

# It takes many bits, so that no mark of the operator's is ever mistaken for it.
MARK, _MASK = 0x6E6D0000, 0xFFFF0000
_MARKED = f"meta mark & {_MASK:#x} == {MARK:#x}"
_UNMARK = f"meta mark set meta mark & {0xFFFFFFFF ^ _MASK:#x}"
_ACCEPT = "-m comment --comment netmuster -j ACCEPT"
_BY_MARK = f"-m physdev --physdev-is-bridged -m mark --mark {MARK:#x}/{_MASK:#x} {_ACCEPT}", f"{_MARKED} accept"
# By hook, as iptables and as nft spell it. Before the bridge has chosen a port, only our own bridges can be told apart.
_EXCEPTIONS = {
    "prerouting": (f"-i {bridges.PREFIX}+ {_ACCEPT}", f'iifname "{bridges.PREFIX}*" accept'),
    "forward": _BY_MARK,
    "postrouting": _BY_MARK,
}
# What passes between our ports and the operator's own guests is not marked, and so meets the operator's rules.
_PATHS = (
    f"iifgroup {SEALED}",
    f"oifgroup {SEALED}",
    f"iifgroup {OPEN} oifgroup {OPEN}",
    f"iifgroup {OPEN} oifname @uplinks",
    f"iifname @uplinks oifgroup {OPEN}",
)


def own_tables(outline: Outline, theirs: Iterable[Table], uplinks: Iterable[str]) -> dict[str, NftTable | None]:
    """They cost every packet something, so a host that has no rules of its own goes without."""
    filters = (any(it.able_to_drop(hook.name)) for it in theirs if not it.is_of_bridges for hook in it.hooks)
    is_needed = outline.sees_bridges and (outline.translates or any(filters))
    marking = [f"meta protocol {{ ip, ip6 }} {path} {_UNMARK} | {MARK:#x} accept" for path in _PATHS]
    names = {"uplinks": NftSet("type ifname", [f'"{name}"' for name in uplinks])}
    chains = {
        # This spares what security groups have given a zone. The rest would share one with the host and other tenants.
        "untracked": _chain("filter", "prerouting", -440, [f"iifgroup {SEALED} notrack"]),
        "unmarking": _chain("filter", "postrouting", 310, [f"{_MARKED} {_UNMARK}"]),
    }
    if outline.translates:  # The first chain to translate a connection is the last, even if it changes nothing.
        chains["same-destination"] = _chain("nat", "prerouting", -190, _kept(f"iifgroup {SEALED}", "dnat", "daddr"))
        chains["same-source"] = _chain("nat", "postrouting", -190, _kept(_MARKED, "snat", "saddr"))
    tables = {
        "inet netmuster-passage": NftTable(chains=chains),
        "bridge netmuster-passage": NftTable(names, chains={"marking": _chain("filter", "forward", -5, marking)}),
    }
    return {name: table if is_needed else None for name, table in tables.items()}


@dataclass(frozen=True, slots=True)
class Exemption:
    """Our rule in a chain of iptables."""

    table: Table
    hook: Hook

    @property
    def is_first(self) -> bool:
        return self._chain[:1] == [self._rule]

    @property
    def is_there(self) -> bool:
        return self._rule in self._chain

    def put_first(self) -> None:
        self._commit([*self._deletions(), f"-I {self.hook.chain} {self._rule}"])

    def remove(self) -> None:
        self._commit(self._deletions())

    @property
    def _chain(self) -> list[str]:
        return [rule.text for rule in self.table.chains[self.hook.chain]]

    @property
    def _rule(self) -> str:
        return _EXCEPTIONS[self.hook.name][0]

    def _deletions(self) -> list[str]:
        return [f"-D {self.hook.chain} {self._rule}"] * self._chain.count(self._rule)

    def _commit(self, lines: list[str]) -> None:
        script = "\n".join([f"*{self.table.name}", *lines, "COMMIT", ""])
        programs.run(f"{self.table.program}-restore", "--wait", "5", "--noflush", input=script)


def missing(tables: Iterable[Table]) -> list[Exemption]:
    """Those that are needed, and are not first in their chains."""
    needed = (Exemption(it, hook) for it in _of_iptables(tables) for hook in it.hooks if _is_in_the_way(it, hook))
    return [each for each in needed if not each.is_first]


def present(tables: Iterable[Table]) -> list[Exemption]:
    possible = (Exemption(it, hook) for it in _of_iptables(tables) for hook in it.hooks if hook.name in _EXCEPTIONS)
    return [each for each in possible if each.is_there]


def by_hand(table: Table, hook: Hook) -> str:
    """The command that makes the exception."""
    for_iptables, for_nft = _EXCEPTIONS[hook.name]
    if table.is_of_bridges:
        inserts = (f"insert rule {table.name} {hook.chain} {it}ifgroup {{ {SEALED}, {OPEN} }} accept" for it in "io")
        return f"nft '{'; '.join(inserts)}'"
    if table.program == "nft":
        return f"nft 'insert rule {table.name} {hook.chain} {for_nft}'"
    return f"{table.program} -t {table.name} -I {hook.chain} {for_iptables.replace(_ACCEPT, '-j ACCEPT')}"


def _is_in_the_way(table: Table, hook: Hook) -> bool:
    marks = hook.name == "forward" and any(it.target.endswith("MARK") for each in table.chains.values() for it in each)
    return hook.name in _EXCEPTIONS and (any(table.able_to_drop(hook.name)) or (marks and table.name == "mangle"))


def _of_iptables(tables: Iterable[Table]) -> Iterator[Table]:
    return (each for each in tables if each.program != "nft")


def _kept(condition: str, verb: str, end: str) -> list[str]:
    return [f"{condition} {verb} {version} to {version} {end}" for version in ("ip", "ip6")]


def _chain(type: str, hook: str, priority: int, rules: list[str]) -> NftChain:
    return NftChain(rules, f"type {type} hook {hook} priority {priority}")
