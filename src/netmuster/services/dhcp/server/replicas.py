"""The port of each replica of a network's DHCP, and the room that it needs on every subnet."""

from collections.abc import Iterator
from contextlib import contextmanager

from netmuster.extensions.server import Conflict, NoFreeAddress, PortKind, Row, Transaction
from netmuster.services.dhcp.model import DHCP_OWNER

# What it serves is the network itself, so that is the id of its work.
REPLICA = PortKind(
    DHCP_OWNER,
    purpose="DHCP server",
    goes_with_network=True,
    leaves_subnet=True,
    is_editable=True,
    prefers_old_address=True,
)


@contextmanager
def keeping_room(tx: Transaction, network_id: str, **which: str) -> Iterator[None]:
    """Refuses a change that leaves a subnet no address to serve from. One that was short already does not count.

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


def _short_of_room(tx: Transaction, network_id: str, which: Row) -> dict[str, NoFreeAddress]:
    served = tx.find(tx.table("subnet"), network_id=network_id, enable_dhcp=True, **which)
    replicas = REPLICA.of(tx, network_id) if served else []
    serving = [subnet_ids_of(port) for port in [it for it in replicas if it["host_id"]] or replicas[:1]]
    short = {}
    for subnet in served:
        if not (serving and all(subnet["id"] in each for each in serving)):
            try:
                tx.registry.service_ports.check_room(tx, subnet)
            except NoFreeAddress as cause:
                short[subnet["cidr"]] = cause
    return short


def subnet_ids_of(port: Row) -> set[str]:
    return {ip["subnet_id"] for ip in port["fixed_ips"]}
