"""What a router's host is told of its firewalls."""

from typing import Literal

from msgspec import Struct

from netmuster.extensions import Tracked

EXTENSION = "firewall"

PortRange = tuple[int, int]


class Rule(Struct, frozen=True, omit_defaults=True):
    action: Literal["allow", "deny", "reject"]
    ip_version: int
    protocol: int | None = None
    source: str | None = None
    destination: str | None = None
    source_ports: PortRange | None = None
    destination_ports: PortRange | None = None


class PortFirewall(Tracked, frozen=True):
    """All that guards one port, whose id it has. In one value, so that a host never sees half of a change."""

    kind = "port_firewall"
    ingress: tuple[Rule, ...]  # For connections into the port's subnet. The first match decides, and none means deny.
    egress: tuple[Rule, ...]
