"""The nftables rules that a namespace gets beside its role's. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from netmuster.extensions.agent.drops import drop_counter
from netmuster.extensions.agent.machine import Interface
from netmuster.extensions.agent.nft import NftChain, NftTable, rules_by_source
from netmuster.model.drops import PORT_SECURITY

_NEVER_FORWARDED = ("fe80::/10", "::")  # From these, a packet is the namespace's own.
# It sees each packet as it leaves: forwarded or the namespace's own, and translated already.
_LEAVING = "type filter hook postrouting priority srcnat + 10"
_ARRIVING = "type filter hook input priority filter"


def with_common_rules(table: NftTable | str | None, interfaces: Sequence[Interface]) -> NftTable | str | None:
    chains = {
        "confined": NftChain(list(_confinement(interfaces)), _LEAVING),
        "echoes": NftChain(list(_echoes(interfaces)), _ARRIVING),
    }
    if not (chains := {name: chain for name, chain in chains.items() if chain.rules}):
        return table or None
    counters = [_counter(each) for each in interfaces if _sources(each) is not None]
    if isinstance(table, str):
        written = ("\n".join([f"chain {name} {{", f"{it.hook};", *it.rules, "}"]) for name, it in chains.items())
        return "\n".join([table, *(f"counter {name} {{}}" for name in counters), *written])
    table = table or NftTable()
    return replace(table, chains={**table.chains, **chains}, counters=[*table.counters, *counters])


def _confinement(interfaces: Sequence[Interface]) -> Iterator[str]:
    """Holds each untrusted port to its own addresses. ARP needs no rule: only the kernel speaks it there."""
    for each in interfaces:
        if (sources := _sources(each)) is not None:
            drop = f"counter name {_counter(each)} drop"
            verdicts = [
                f"udp sport {{ 67, 547 }} {drop}",
                f"icmpv6 type {{ nd-router-advert, nd-redirect }} {drop}",
                *rules_by_source([*sources, *_NEVER_FORWARDED], "accept"),
                drop,
            ]
            yield from (f'oifname "{each.name}" {verdict}' for verdict in verdicts)


def _sources(interface: Interface) -> Sequence[str] | None:
    return confinement.sources if (confinement := interface.attachment.confinement) else None


def _counter(interface: Interface) -> str:
    return drop_counter(PORT_SECURITY, "egress", interface.attachment.port.id)


def _echoes(interfaces: Sequence[Interface]) -> Iterator[str]:
    """The agent's announcements of a port reach the port too, and the kernel would log a clash of addresses."""
    if macs := [it.attachment.port.mac for it in interfaces if any(":" in each for each in it.attachment.addresses)]:
        yield f"icmpv6 type nd-neighbor-advert ether saddr {{ {', '.join(sorted(set(macs)))} }} drop"
