"""What a DHCP server's host is told, and the options that a port may set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from netmuster.extensions import AgentKind, FixedIp, StaticRoute, Value

__all__ = ["DhcpAddition", "DhcpOption", "Lease", "is_host_name"]

DHCP_AGENT = AgentKind("DHCP agent", "netmuster-dhcp-agent", "dhcp_agent")
DHCP_OWNER = "network:dhcp"
DHCP_NAMESPACE, DHCP_INTERFACE = "qdhcp-", "ns-"  # Before the network's id, and the `stem` of the port's.


class DhcpOption(Struct, frozen=True):
    """As in a port's `extra_dhcp_opts`: a name such as "ntp-server", or a number, perhaps after "tag:ipxe,"."""

    opt_name: str
    opt_value: str
    ip_version: int


class Lease(Value, frozen=True):
    """What to answer a port of a network whose DHCP the receiver serves."""

    kind = "lease"
    network_id: str
    mac: str
    fixed_ips: tuple[FixedIp, ...]
    options: tuple[DhcpOption, ...]
    is_replica: bool  # A port of the DHCP service itself, which guests are given as a name server.


@dataclass(frozen=True, slots=True)
class DhcpAddition:
    """What another feature adds to a network's DHCP and DNS. Its `HostBuilder` contributes these.

    What the network's owner has set comes first: a port's own options, and a subnet's own routes.
    """

    network_id: str
    options: Sequence[DhcpOption] = ()
    """For every guest. One that dnsmasq could not take, as for its length, is left out."""
    routes: Sequence[StaticRoute] = ()
    """Each goes to the IPv4 subnet that holds its next hop, if the reply has room for it."""
    names: Sequence[tuple[str, str]] = ()
    """Each name with an address, answered both ways. One that fails `is_host_name` is left out."""


@dataclass(frozen=True, slots=True)
class Naming:
    """How a network's DNS is to answer. The `dns` feature contributes one for each."""

    network_id: str = ""
    domain: str = "openstacklocal"
    forwarders: Sequence[str] = ()  # Where other questions go, in order. Each is an address, or ADDRESS#PORT.
    labels: Mapping[str, str] = field(default_factory=dict)  # By port, its name without the domain.


def is_host_name(text: str) -> bool:
    """Labels of letters, digits, dashes and underscores, joined by dots."""
    return len(text) <= 253 and re.fullmatch(r"\w[\w-]{0,62}(\.\w[\w-]{0,62})*", text, re.ASCII) is not None
