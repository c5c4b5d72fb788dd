"""Which way a packet leaves a namespace that has certain interfaces. No I/O."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_interface, ip_network
from typing import NamedTuple

from netmuster.extensions.agent.machine import Interface


class Way(NamedTuple):
    """A route, as the kernel has it."""

    destination: str
    interface: Interface
    nexthop: str | None  # None for what is on the interface's own wire.


def ways_to(interfaces: Sequence[Interface], destination: str, source: str | None = None) -> list[Way]:
    """The best routes to an address: none, one, or several among which the kernel shares connections."""
    steered = [it for it in interfaces if it.table and source in {ip.ip_address for ip in it.attachment.port.fixed_ips}]
    return _best(steered, destination) or _best(interfaces, destination)


def _best(interfaces: Sequence[Interface], destination: str) -> list[Way]:
    connected = [Way(it.cidr, each, None) for each in interfaces for it in each.attachment.subnets.values()]
    routes = [Way(it.destination, each, it.nexthop) for each in interfaces for it in each.routes]
    near = [Way(prefix, each, None) for prefix, each in on_link(interfaces)]
    address = ip_address(destination)
    ranked = [
        ((prefix.prefixlen, -rank), way)
        for rank, ways in enumerate((connected, routes, near))
        for way in ways
        if address in (prefix := ip_network(way.destination, strict=False))
    ]
    best = max((rank for rank, _ in ranked), default=None)
    return [way for rank, way in ranked if rank == best]


def on_link(interfaces: Sequence[Interface]) -> Iterator[tuple[str, Interface]]:
    """Each prefix with its interface, but for those that would take neighbours from another interface."""
    connected = [ip_interface(address).network for each in interfaces for address in each.attachment.addresses]
    for each in (it for it in interfaces if it.on_link):
        # The kernel refuses a next hop that a route puts on another device.
        hops = [ip_address(route.nexthop) for other in interfaces if other is not each for route in other.routes]
        remote = [hop for hop in hops if not any(hop in subnet for subnet in connected)]
        for prefix in map(ip_network, each.on_link):
            is_connected = any(prefix[0] in subnet and prefix[-1] in subnet for subnet in connected)
            if not is_connected and not any(hop in prefix for hop in remote):
                yield str(prefix), each
