"""The routes of the namespace that the calling thread is in."""

from collections.abc import Sequence
from ipaddress import ip_address, ip_interface
from typing import NamedTuple

import msgspec

from netmuster.agent.linux import programs
from netmuster.extensions.agent.machine import Interface
from netmuster.extensions.agent.ways import on_link

_OWNER = "proto static"
_METRIC = "metric 1024"  # So that a route to a connected subnet stands behind the kernel's own, not in its place.
_MAIN = "main"
LISTING = f"route show table all {_OWNER}"


class Place(NamedTuple):
    """Of a route."""

    table: str
    destination: str


def parse_places(listing: str) -> set[Place]:
    places = set()
    for route in msgspec.json.decode(listing):
        everywhere = "::/0" if "pref" in route else "0.0.0.0/0"  # Only IPv6 routes have a preference.
        destination = everywhere if route["dst"] == "default" else str(ip_interface(route["dst"]).network)
        places.add(Place(route.get("table", _MAIN), destination))
    return places


def route_commands(interfaces: Sequence[Interface], found: set[Place]) -> tuple[list[str], list[str]]:
    """For `ip`: those for before the interfaces get their addresses, and those for after."""
    wanted = {Place(_MAIN, destination): way for destination, way in _ways(interfaces).items()}
    for each in (it for it in interfaces if it.table):
        connected = {str(ip_interface(address).network): f"dev {each.name}" for address in each.attachment.addresses}
        # Its subnets go in first, as next hops are on them, and no route takes their place.
        wanted |= {Place(str(each.table), to): way for to, way in (connected | _ways([each]) | connected).items()}
    return (
        [f"route del {to} table {table} {_OWNER}" for table, to in sorted(found - wanted.keys())],
        [f"route replace {to} table {table} {_OWNER} {_METRIC} {way}" for (table, to), way in wanted.items()],
    )


def steer(interface: Interface, is_new: bool) -> None:
    """Sends the packets from its addresses to its table."""
    addresses = {ip_interface(address).ip for address in interface.attachment.addresses}
    for version in {address.version for address in addresses}:
        family, table = f"-{version}", f"table {interface.table}"
        listing = "[]" if is_new else programs.batch("ip", [f"rule show {table}"], family)
        found = {ip_address(rule["src"]) for rule in msgspec.json.decode(listing)}
        added = [f"rule add from {it} {table}" for it in addresses - found if it.version == version]
        programs.batch("ip", [*added, *(f"rule del from {it} {table}" for it in found - addresses)], family)


def _ways(interfaces: Sequence[Interface]) -> dict[str, str]:
    """By destination, what follows it in a route."""
    hops: dict[str, list[str]] = {}
    for each in interfaces:
        subnets = [ip_interface(address).network for address in each.attachment.addresses]
        for route in each.routes:
            nexthop = ip_address(route.nexthop)
            is_near = any(nexthop in subnet for subnet in subnets) or (nexthop.version == 6 and nexthop.is_link_local)
            flag = "" if is_near else " onlink"
            hops.setdefault(route.destination, []).append(f"nexthop via {route.nexthop} dev {each.name}{flag}")
    direct = {prefix: f"dev {each.name}" for prefix, each in on_link(interfaces) if prefix not in hops}
    return {destination: " ".join(nexthops) for destination, nexthops in hops.items()} | direct
