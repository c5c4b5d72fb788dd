"""What a router's host is told of address scopes."""

from netmuster.extensions import Value


class SubnetScope(Value, frozen=True):
    """The address scope of the subnet with this id, in its network's topic. A subnet that is in no scope has none."""

    kind = "subnet_scope"
    network_id: str
    scope_id: str
