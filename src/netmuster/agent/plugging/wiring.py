"""A guest's addresses and routes, and how to set them with no DHCP client."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_interface
from typing import Any

from msgspec import Struct

from netmuster.model.wanted import StaticRoute

_FIRST_METRIC = 100


class Address(Struct, frozen=True):
    address: str  # With its prefix length.
    gateway: str | None


class Wiring(Struct, frozen=True):
    port: dict[str, Any]  # As in the API.
    network_name: str
    is_enabled: bool
    mtu: int
    addresses: tuple[Address, ...]
    host_routes: tuple[StaticRoute, ...]
    name_servers: tuple[str, ...]
    domain: str

    @property
    def id(self) -> str:
        return str(self.port["id"])

    @property
    def mac(self) -> str:
        return str(self.port["mac_address"])

    def routes(self) -> list[StaticRoute]:
        """A subnet's own come before the default route through the first gateway of each IP version."""
        defaults = (StaticRoute("::/0" if ":" in it else "0.0.0.0/0", it) for it in self._gateways())
        chosen: dict[str, StaticRoute] = {}
        for route in filter(self._is_usable, (*self.host_routes, *defaults)):
            chosen.setdefault(route.destination, route)
        return list(chosen.values())

    def commands(self, interface: str, index: int) -> Iterator[str]:
        """For `ip`, in the guest's namespace. By its index, a later interface's routes come after an earlier one's."""
        yield from ("link set dev lo up", f"link set dev {interface} up")
        for each in self.addresses:
            yield f"address replace {each.address} dev {interface}{' nodad' if ':' in each.address else ''}"
        for route in self.routes():
            via = "" if ip_address(route.nexthop).is_unspecified else f" via {route.nexthop}"
            on_link = " onlink" if via and not self._is_near(route.nexthop) else ""
            yield f"route replace {route.destination}{via} dev {interface}{on_link} metric {_FIRST_METRIC + index}"

    def _gateways(self) -> list[str]:
        return [each.gateway for each in self.addresses if each.gateway]

    def _is_usable(self, route: StaticRoute) -> bool:
        """The kernel refuses a route through the guest's own address, or through a broadcast."""
        hop, own = ip_address(route.nexthop), [ip_interface(each.address) for each in self.addresses]
        broadcasts = (it.network.broadcast_address for it in own if it.version == 4 and it.network.prefixlen < 31)
        return hop not in (*(it.ip for it in own), *broadcasts) and not (hop.is_multicast or hop.is_loopback)

    def _is_near(self, nexthop: str) -> bool:
        hop = ip_address(nexthop)
        is_connected = any(hop in ip_interface(each.address).network for each in self.addresses)
        return is_connected or (hop.version == 6 and hop.is_link_local)
