"""What hosts are told of a row, from the publishers that tell them."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from netmuster.extensions import Confinement, Network, Port, Subnet, Value, WantedState
from netmuster.extensions.server import Item, Row, Transaction, subnets_of

V = TypeVar("V", bound=Value)


class Told:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._published = cache(self._publish)
        self._subnet_ids = cache(lambda network_id: [each["id"] for each in subnets_of(tx, network_id)])

    def values(self, type: type[V], id: str, publisher: str | None = None) -> list[V]:
        return [each for each in self._published(publisher or type.kind, id) if isinstance(each, type)]

    def port(self, id: str) -> Port:
        """As its own host has it, and not a standby. It must be on one."""
        return next(each for each in self.values(Port, id) if not each.standby_for)

    def wanted(self, ports: Sequence[Row], types: Sequence[type[Value]], values: Iterable[Value]) -> WantedState:
        own = list(values)
        for id in (each["id"] for each in ports if each["host_id"]):
            own += (self.port(id), *self.values(Confinement, id, Port.kind))
        for id in {each["network_id"] for each in ports}:
            own += self.values(Network, id)
            own += (subnet for subnet_id in self._subnet_ids(id) for subnet in self.values(Subnet, subnet_id))
        (wanted := WantedState("", [Port, Network, Subnet, Confinement, *types])).amend(own)
        return wanted

    def _publish(self, name: str, id: str) -> list[Value]:
        source = self._tx.registry.sources.get(name)
        if source is None or not source.publisher.reaches_hosts:
            return []
        facts = (fact for row in self._tx.find(source.table, id=id) for fact in source.publisher.publish(self._tx, row))
        return [each.value for each in facts if isinstance(each, Item)]
