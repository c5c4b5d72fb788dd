"""The nftables rules that hold each untrusted port of a namespace to its own addresses. No I/O."""

from collections.abc import Iterable
from dataclasses import replace

from netmuster.extensions.agent.machine import Interface
from netmuster.extensions.agent.nft import NftChain, NftTable, rules_by_source

_NEVER_FORWARDED = ("fe80::/10", "::")  # From these, a packet is the namespace's own.
# It sees each packet as it leaves: forwarded or the namespace's own, and translated already.
_HOOK = "type filter hook postrouting priority srcnat + 10"


def with_confinement(table: NftTable | str | None, interfaces: Iterable[Interface]) -> NftTable | str | None:
    """ARP needs no rule: only the kernel speaks it there, for the interface's own addresses."""
    rules = []
    for each in interfaces:
        if (confinement := each.attachment.confinement) and confinement.sources is not None:
            verdicts = [
                "udp sport { 67, 547 } drop",
                "icmpv6 type { nd-router-advert, nd-redirect } drop",
                *rules_by_source([*confinement.sources, *_NEVER_FORWARDED], "accept"),
                "drop",
            ]
            rules += [f'oifname "{each.name}" {verdict}' for verdict in verdicts]
    if not rules:
        return table or None
    if isinstance(table, str):
        return "\n".join([table, "chain confined {", f"{_HOOK};", *rules, "}"])
    table = table or NftTable()
    return replace(table, chains={**table.chains, "confined": NftChain(rules, _HOOK)})
