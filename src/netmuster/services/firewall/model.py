"""What a router's host is told of its firewalls."""

from typing import Literal

from msgspec import Struct

from netmuster.extensions import Tracked, Value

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


class PolicyIds(Struct, frozen=True):
    id: str | None  # None where the group has no policy.
    rule_ids: tuple[str, ...]  # One for each of the `PortFirewall`'s rules.


class FirewallIds(Value, frozen=True):
    """What the API calls the parts of a port's `PortFirewall`. Apart from that, which earlier hosts must still read."""

    kind = "port_firewall_ids"
    epoch: int  # That of the rules that it is for.
    group_id: str
    ingress: PolicyIds
    egress: PolicyIds
