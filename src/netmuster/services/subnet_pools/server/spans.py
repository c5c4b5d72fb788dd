"""Arithmetic on runs of addresses, each a `range` of numbers. Nothing here depends on how long a run is."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_network

BITS = {4: 32, 6: 128}


def span_of(cidr: str) -> range:
    network = ip_network(cidr)
    return range(int(network.network_address), int(network.broadcast_address) + 1)


def spell(version: int, address: int) -> str:
    return str(IPv4Address(address) if version == 4 else IPv6Address(address))


def host_bits(block: range) -> int:
    return (block.stop - block.start).bit_length() - 1


def cidr_of(version: int, block: range) -> str:
    return f"{spell(version, block.start)}/{BITS[version] - host_bits(block)}"


def blocks(span: range) -> Iterator[range]:
    """The fewest runs that make it up, and that each have a CIDR."""
    start = span.start
    while start < span.stop:
        size = 1 << host_bits(range(start, span.stop))
        size = min(size, start & -start or size)  # A block starts at a multiple of its size.
        yield range(start, start + size)
        start += size


def merged(spans: Iterable[range]) -> list[range]:
    """In order, with those that overlap or touch made one."""
    result: list[range] = []
    for span in sorted(spans, key=lambda each: each.start):
        if result and span.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, span.stop))
        else:
            result.append(span)
    return result


def without(spans: Iterable[range], holes: Iterable[range]) -> Iterator[range]:
    ahead = merged(holes)[::-1]
    for span in merged(spans):
        start = span.start
        while ahead and (hole := ahead[-1]).start < span.stop:
            if start < hole.start:
                yield range(start, hole.start)
            start = max(start, hole.stop)
            if hole.stop > span.stop:  # It may reach into the next as well.
                break
            ahead.pop()
        if start < span.stop:
            yield range(start, span.stop)
