"""What a router's host is told of port forwardings."""

from typing import ClassVar, Literal

from msgspec import Struct

from netmuster.extensions import Value

Protocol = Literal["tcp", "udp", "sctp"]


class Forwarding(Struct, frozen=True):
    """The ports from `first` to `last` of a floating IP lead to as many of a guest's, or all to one."""

    protocol: Protocol
    first: int
    last: int
    fixed_address: str
    fixed_first: int
    fixed_last: int

    @property
    def is_plain_range(self) -> bool:
        """Several ports that keep their numbers, so that only the address is translated."""
        return self.first == self.fixed_first < self.last == self.fixed_last

    @property
    def entries(self) -> int:
        """How many elements its router's maps need for it. nftables cannot add an offset to a port."""
        return 1 if self.is_plain_range else self.last - self.first + 1

    def fixed_port(self, port: int) -> int:
        return min(self.fixed_first + port - self.first, self.fixed_last)


class ForwardedAddress(Value, frozen=True):
    """The floating IP with this id, with all its forwardings, so that its one status can speak for them."""

    kind = "forwarded_address"
    reported_as: ClassVar[str] = "floatingip"
    router_id: str
    address: str
    forwardings: tuple[Forwarding, ...]
    epoch: int
