"""Reads the kernel's counters of dropped packets, and says by how much each has grown."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext

from msgspec import Struct

from netmuster.agent.linux import netns, nft_kernel
from netmuster.agent.linux.nft_kernel import Count
from netmuster.extensions.agent.drops import PREFIX
from netmuster.extensions.agent.nft import NftTable

Growth = tuple[str, str | None, Count]  # A counter's name, or a set's with a device's, and what it has gained.


class Reading(Struct, frozen=True, array_like=True):
    """Of one table."""

    namespace: str
    table: str
    handle: int
    counts: dict[str, Count]  # By a name, a space, and the counter's handle or the device.
    missed: dict[str, Count]  # Those of the reading before that this one lacks. A listing may skip one, as a set grows.


def read(kept: Mapping[tuple[str, str], NftTable | str], earlier: list[Reading]) -> tuple[list[Reading], list[Growth]]:
    """A table that is loaded but not kept yet, as after a restart, stays at its earlier reading."""
    last, readings, growth = {(it.namespace, it.table): it for it in earlier}, list[Reading](), list[Growth]()
    for place in {*last, *(place for place, table in kept.items() if _has_counters(table) or _sets(table))}:
        before, (namespace, name) = last.get(place), place
        if namespace and not netns.exists(namespace):
            continue
        with netns.inside(namespace) if namespace else nullcontext():
            if (handle := nft_kernel.table_handle(name)) is None:
                continue
            counts = dict(_counts(name, kept[place])) if place in kept else None
            if counts is None or nft_kernel.table_handle(name) != handle:
                readings += filter(None, [before])
                continue
        if before is None or before.handle != handle:
            before = Reading(namespace, name, handle, {}, {})
        growth += _growth(before.missed | before.counts, counts, _sets(kept[place]))
        missed = {key: count for key, count in before.counts.items() if key not in counts}
        readings += [Reading(namespace, name, handle, counts, missed)] if counts or missed else []
    return sorted(readings, key=lambda it: (it.namespace, it.table)), growth


def _counts(name: str, table: NftTable | str) -> Iterator[tuple[str, Count]]:
    for counter, handle, count in nft_kernel.counters(name) if _has_counters(table) else ():
        if counter.startswith(PREFIX) and count[0]:
            yield f"{counter} {handle}", count
    for each in _sets(table):
        yield from ((f"{each} {device}", count) for device, count in nft_kernel.counts_by_name(name, each))


def _growth(before: Mapping[str, Count], after: Mapping[str, Count], sets: list[str]) -> Iterator[Growth]:
    for key, (packets, size) in after.items():
        old_packets, old_size = before.get(key, (0, 0))
        if packets < old_packets or size < old_size:  # It has been reset, or made anew.
            old_packets = old_size = 0
        if (packets, size) != (old_packets, old_size):
            name, _, detail = key.partition(" ")
            yield name, detail if name in sets else None, (packets - old_packets, size - old_size)


def _has_counters(table: NftTable | str) -> bool:
    return PREFIX in table if isinstance(table, str) else any(name.startswith(PREFIX) for name in table.counters)


def _sets(table: NftTable | str) -> list[str]:
    return [] if isinstance(table, str) else [name for name in table.sets if name.startswith(PREFIX)]
