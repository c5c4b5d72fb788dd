"""Which address scope each of a router's interfaces is in, and what follows from that. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netmuster.extensions import Interface


@dataclass(frozen=True, slots=True)
class Scopes:
    """For one IP version. To be in no scope is to be in one of its own, which has the id None."""

    version: int
    gateway: Interface | None
    internal: Sequence[Interface]
    by_subnet: Mapping[str, str]

    def of(self, interface: Interface | None) -> str | None:
        """A network's subnets of one IP version are all in the same."""
        subnets = interface.attachment.subnets.values() if interface else ()
        return next((self.by_subnet.get(it.id) for it in subnets if it.version == self.version), None)

    @property
    def external(self) -> str | None:
        return self.of(self.gateway)

    @property
    def groups(self) -> list[list[Interface]]:
        """The interfaces of each scope."""
        by_scope: dict[str | None, list[Interface]] = {}
        for each in filter(None, (*self.internal, self.gateway)):
            by_scope.setdefault(self.of(each), []).append(each)
        return list(by_scope.values())

    @property
    def apart(self) -> list[Interface]:
        """The internal interfaces that are in another scope than the gateway."""
        return [each for each in self.internal if self.of(each) != self.external]

    @property
    def routed(self) -> list[Interface]:
        """Those whose addresses are valid outside. A router that is a mere guest of a network cannot speak for it."""
        own = (each for each in self.internal if not each.attachment.confinement)
        return [each for each in own if self.of(each) == self.external] if self.external else []

    @property
    def routed_cidrs(self) -> list[str]:
        """Only subnets' own, which a pool gave out. A route may have any range that its project likes."""
        return [
            it.cidr for each in self.routed for it in each.attachment.subnets.values() if it.version == self.version
        ]
