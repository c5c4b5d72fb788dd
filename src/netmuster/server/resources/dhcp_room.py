"""Refuses a change that would leave a subnet's DHCP server with no address to serve from."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.server.resources import allocation
from netmuster.server.resources.subnet_rules import is_automatic
from netmuster.server.store.tables import ports, subnets


@contextmanager
def keeping_room_for_dhcp(tx: Transaction, network_id: str) -> Iterator[None]:
    """Around the change and its scheduling. A subnet that was short already does not stand in its way."""
    before = _short_of_room(tx, network_id)
    yield
    if short := sorted(_short_of_room(tx, network_id) - before):
        raise Conflict(
            "IpAddressGenerationFailure",
            f"{short[0]} would have no address left for its DHCP server. "
            "Widen its allocation_pools, delete a port, or set enable_dhcp to false.",
        )


def _short_of_room(tx: Transaction, network_id: str) -> set[str]:
    replicas = tx.find(ports, work_id=network_id)
    serving = [port for port in replicas if port["host_id"]] or replicas[:1]
    served = tx.find(subnets, network_id=network_id, enable_dhcp=True)
    return {subnet["cidr"] for subnet in served if not _has_room(tx, subnet, serving)}


def _has_room(tx: Transaction, subnet: Row, replicas: list[Row]) -> bool:
    if replicas:
        return all(any(ip["subnet_id"] == subnet["id"] for ip in port["fixed_ips"]) for port in replicas)
    if is_automatic(subnet):
        return True
    to_come = {"id": "", "network_id": subnet["network_id"], "work_id": subnet["network_id"], "fixed_ips": []}
    with suppress(allocation.Exhausted):
        return bool(allocation.assign(tx, to_come, [{"subnet_id": subnet["id"]}]))
    return False
