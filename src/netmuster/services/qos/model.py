"""What a host is told of the QoS of its ports. Directions are as the guest sees them, and rates are in kbit/s."""

from msgspec import Struct

from netmuster.extensions import Value


class Limit(Struct, frozen=True):
    rate: int
    burst: int  # In kilobits. 0 leaves it to the driver.


class QosPolicy(Value, frozen=True):
    """A policy's rules. Directions are as the guest sees them, and a limit has a `rate` in kbit/s and a `burst`."""

    kind = "qos_policy"
    egress_limit: Limit | None = None
    ingress_limit: Limit | None = None
    egress_minimum: int | None = None
    dscp_mark: int | None = None


class QosBinding(Value, frozen=True):
    """Has the id of a port or of a network."""

    kind = "qos_binding"
    policy_id: str
