"""The core's side of `ServicePorts`."""

from collections.abc import Iterable, Sequence

from netmuster.extensions.server.service_ports import PortKind, is_service_port
from netmuster.extensions.server.subnets import is_automatic
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NetmusterError
from netmuster.server.networks import allocation, port_binding, remnants
from netmuster.server.store.tables import ports

_PLAIN = PortKind("")


class CoreServicePorts:
    def __init__(self, kinds: Iterable[PortKind]) -> None:
        self._by_owner: dict[str, PortKind] = {}
        for kind in kinds:
            if self._by_owner.setdefault(kind.device_owner, kind) is not kind:
                raise NetmusterError(f"Two service plugins both have ports of {kind.device_owner}. Load only one.")
        self.kinds = self._by_owner.values()

    def kind_of(self, port: Row) -> PortKind:
        return self._by_owner.get(port["device_owner"], _PLAIN) if is_service_port(port) else _PLAIN

    def move(self, tx: Transaction, port: Row, host_id: str | None, **changes: object) -> Row:
        return port_binding.move(tx, port, host_id, **changes)

    def give_back(self, tx: Transaction, port: Row) -> Row:
        port_binding.back(tx, port, None)
        port = port_binding.move(tx, tx.get(ports, port["id"]), None)
        return tx.update(ports, port, {"work_id": None, "device_owner": "", "device_id": "", "untrusted": False})

    def choose_addresses(self, tx: Transaction, port: Row, asked: Sequence[Row]) -> list[Row]:
        return allocation.assign(tx, port, asked)

    def check_room(self, tx: Transaction, subnet: Row) -> None:
        if not is_automatic(subnet):
            to_come = {"id": "", "network_id": subnet["network_id"], "work_id": "any", "device_owner": ""}
            allocation.free_address(tx, to_come, [subnet], ())

    def take_over(self, tx: Transaction, port: Row, address: str) -> bool:
        if remnants.in_the_way(tx, remnants.on_segment(tx, remnants.segment_of(tx, port)).of(address), port):
            return False
        remnants.inherit_claims(tx, port, [address])
        return True

    def give_up(self, tx: Transaction, port: Row, address: str) -> None:
        remnants.leave(tx, port, [address])
