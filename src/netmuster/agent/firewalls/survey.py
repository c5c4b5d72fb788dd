"""Finds and reads the tables that other programs have, in the calling thread's network namespace."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from netmuster.agent.firewalls import iptables_text, nft_json
from netmuster.agent.firewalls.rules import Table
from netmuster.agent.linux import nft_kernel, nft_script, programs

BR_NETFILTER = Path("/proc/sys/net/bridge")  # Its sysctls, which are there while it is loaded.
_IPTABLES = {"ip": "iptables", "ip6": "ip6tables"}
_FILTERING = ("filter", "raw", "mangle")  # Among the tables of iptables.
_OURS_UNMARKED = ("netmuster", "ext-")  # How the names of the first release's tables begin.


@dataclass(frozen=True, slots=True)
class Outline:
    """What can be known with no process. While it stays equal, no rule of nftables has come, gone or moved."""

    filters: Mapping[str, object]  # By "FAMILY NAME".
    legacy: tuple[str, ...]  # Likewise named. The kernel says no more of these.
    translates: bool  # Some table has a chain for NAT.
    sees_bridges: bool  # br_netfilter is loaded, which may show these tables what a bridge carries.

    @classmethod
    def take(cls) -> "Outline":
        foreign = {each for each in nft_kernel.tables() if not _is_ours(each)}
        families = sorted({each.partition(" ")[0] for each in foreign} & nft_json.VERSIONS.keys())
        theirs = [each for family in families for each in nft_kernel.chains(family) if each.table in foreign]
        filters = {
            table: ([each for each in theirs if each.table == table], nft_kernel.rule_handles(table))
            for table in sorted({each.table for each in theirs if each.type == "filter"})
        }
        legacy = legacy_tables()
        translates = any(each.type == "nat" for each in theirs) or any(name.endswith(" nat") for name in legacy)
        return cls(filters, legacy, translates, has_br_netfilter())

    def read(self) -> Iterator[Table]:
        for name in self.filters:
            with suppress(_Gone):
                yield _as_iptables(name, "nft") or _as_nftables(name)
        yield from filter(None, (_as_iptables(name, "legacy") for name in self.legacy))


class _Gone(Exception):
    pass


def _is_ours(table: str) -> bool:
    return table.partition(" ")[2].startswith(_OURS_UNMARKED) or nft_kernel.has_chain(table, nft_script.MARK)


def has_br_netfilter() -> bool:
    return BR_NETFILTER.exists()


def legacy_tables() -> tuple[str, ...]:
    names: list[str] = []
    for family in _IPTABLES:
        with suppress(FileNotFoundError):
            listed = Path(f"/proc/thread-self/net/{family}_tables_names").read_text().split()
            names += (f"{family} {name}" for name in sorted(listed))
    return tuple(names)


def _as_iptables(table: str, backend: str) -> Table | None:
    """None if it is not one that iptables can read, or iptables is not installed."""
    family, _, name = table.partition(" ")
    if family not in _IPTABLES or name not in _FILTERING:
        return None
    program = f"{_IPTABLES[family]}-{backend}"
    if not shutil.which(f"{program}-save", path=programs.SEARCH_PATH):
        return None
    try:
        found = iptables_text.parse(program, name, programs.run(f"{program}-save", "-t", name))
    except programs.ProgramFailed:
        if backend == "legacy":
            raise
        return None
    return found if found.hooks else None


def _as_nftables(table: str) -> Table:
    try:
        listed = programs.run("nft", "--json", "--terse", "list", "table", *table.split(" ", 1))
    except programs.ProgramFailed:
        if nft_kernel.exists(table):
            raise
        raise _Gone from None
    return nft_json.parse(table, json.loads(listed)["nftables"])
