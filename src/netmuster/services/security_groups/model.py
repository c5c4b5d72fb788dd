"""What a host is told of the security groups that its ports use."""

from typing import Literal

from msgspec import Struct

from netmuster.extensions import Value

REQUIREMENT = "security_groups"  # Of each port whose groups do not allow everything. A host that lacks it shuts those.
DROP_CAUSE = "security_groups"

Direction = Literal["ingress", "egress"]  # To the guest, and from it.


class Rule(Struct, frozen=True, omit_defaults=True):
    """Allows the packets that fit all of it."""

    id: str
    direction: Direction
    version: Literal[4, 6]
    protocol: int | None = None
    ports: tuple[int, int] | None = None  # The first and the last destination port.
    icmp_type: int | None = None
    icmp_code: int | None = None
    prefix: str | None = None  # That the other end is in.
    remote_id: str | None = None  # The group or the address group that the other end is in.


class Group(Value, frozen=True):
    kind = "security_group"
    stateful: bool
    rules: tuple[Rule, ...]  # The oldest first.


class PortGroups(Value, frozen=True):
    """Has the id of a guest's port that has port security, or of a service port that takes groups."""

    kind = "port_security_groups"
    group_ids: tuple[str, ...]  # Sorted.


class Addresses(Value, frozen=True):
    """Some of those that a rule's `remote_id` stands for: one member's of a group, or all of an address group."""

    kind = "remote_addresses"
    remote_id: str
    addresses: tuple[str, ...]  # One has no prefix length, unless it stands for several.
