"""What the hosts of a network's DHCP are told of its ports."""

from collections.abc import Iterator

from netmuster.extensions import FixedIp
from netmuster.extensions.server import Include, Item, Row, Transaction, is_service_port, port_topic, work_topic
from netmuster.services.dhcp.model import DhcpOption, Lease
from netmuster.services.dhcp.server.replicas import REPLICA


def publish_lease(tx: Transaction, port: Row) -> Iterator[Item | Include]:
    leases, is_replica = work_topic(port["network_id"]), REPLICA.includes(port)
    if is_service_port(port) and not is_replica:
        # It asks for no lease, but its hosts must hear when a neighbour's address changes hands.
        if port["host_id"]:
            yield Include(port_topic(port["id"]), leases)
    elif port["fixed_ips"]:
        fixed_ips = tuple(FixedIp(**ip) for ip in port["fixed_ips"])
        options = tuple(DhcpOption(**option) for option in port["extra_dhcp_opts"])
        is_serving = is_replica and bool(port["host_id"])
        yield Item(leases, Lease(port["id"], port["network_id"], port["mac_address"], fixed_ips, options, is_serving))
