"""Refuses a change that would leave a subnet's DHCP server with no address to serve from."""

from collections.abc import Iterator
from contextlib import contextmanager

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.server.networks import allocation
from netmuster.server.networks.subnet_rules import is_automatic
from netmuster.server.store.tables import ports, subnets


@contextmanager
def keeping_room_for_dhcp(tx: Transaction, network_id: str, **which: str) -> Iterator[None]:
    """Around the change and its scheduling. A subnet that was short already does not stand in its way.

    A change to one subnet says `which`, or each would cost a search of all its siblings.
    """
    before = _short_of_room(tx, network_id, which)
    yield
    for cidr, cause in _short_of_room(tx, network_id, which).items():
        if cidr not in before:
            refusal = Conflict(
                "IpAddressGenerationFailure",
                f"{cidr} would have no address left for its DHCP server. "
                "Widen its allocation_pools, delete a port, or set enable_dhcp to false.",
            )
            refusal.is_passing = cause.is_passing
            raise refusal


def _short_of_room(tx: Transaction, network_id: str, which: Row) -> dict[str, allocation.Exhausted]:
    replicas = tx.find(ports, work_id=network_id)
    to_come = {"id": "", "network_id": network_id, "work_id": network_id, "fixed_ips": []}
    serving = [port for port in replicas if port["host_id"]] or replicas[:1] or [to_come]
    short = {}
    for subnet in tx.find(subnets, network_id=network_id, enable_dhcp=True, **which):
        if not is_automatic(subnet) and not all(_is_on(port, subnet) for port in serving):
            try:
                allocation.free_address(tx, to_come, [subnet], ())
            except allocation.Exhausted as cause:
                short[subnet["cidr"]] = cause
    return short


def _is_on(port: Row, subnet: Row) -> bool:
    return any(ip["subnet_id"] == subnet["id"] for ip in port["fixed_ips"])
