"""A network's DHCP as scheduled work: each replica has a port, which keeps its address when the replica moves."""

from contextlib import suppress

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.placement import Needs
from netmuster.model.settings import Settings
from netmuster.server.networks import allocation, port_binding
from netmuster.server.networks.segments import PHYSICAL_NETWORK
from netmuster.server.networks.zones import HINTS
from netmuster.server.store.tables import ports, subnets
from netmuster.services.dhcp.model import DHCP_AGENT, DHCP_OWNER
from netmuster.services.dhcp.settings import DhcpSettings

RESERVED = "reserved_dhcp_port"


class DhcpWork(Work):
    resource = "network"
    agent = DHCP_AGENT
    hosted_path = "dhcp-networks"
    hosts_path = "dhcp-agents"
    due = "when it gets a subnet with DHCP"
    exclusive = False
    errors = ("InvalidDHCPAgent", "NetworkHostedByDHCPAgent", "NetworkNotHostedByDhcpAgent")

    def replicas(self, settings: Settings) -> int:
        return settings.section("DEFAULT", DhcpSettings).dhcp_agents_per_network

    def is_due(self, tx: Transaction, row: Row) -> bool:
        return bool(tx.find(subnets, network_id=row["id"], enable_dhcp=True))

    def may_fail_over(self, settings: Settings) -> bool:
        return settings.section("DEFAULT", DhcpSettings).allow_automatic_dhcp_failover

    def needs(self, tx: Transaction, row: Row) -> Needs:
        return Needs(frozenset(filter(None, [row[PHYSICAL_NETWORK]])), frozenset(row[HINTS]))

    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        served = [subnet for subnet in allocation.subnets_of(tx, row["id"]) if subnet["enable_dhcp"]]
        own = tx.find(ports, work_id=row["id"])
        if not served:
            for port in own:
                tx.delete(ports, port)
            return
        hosts = [binding["host_id"] for binding in bindings]
        placed = {port["host_id"]: port for port in own if port["host_id"] in hosts}
        # The port that was just vacated is taken up first: it is the address that guests know.
        spare = sorted(
            (port for port in own if port["host_id"] not in hosts),
            key=lambda port: (bool(port["host_id"]), port["updated_at"]),
        )
        for host_id in hosts:
            port = placed.get(host_id) or (spare.pop() if spare else _new_port(tx, row))
            _give_addresses(tx, port_binding.move(tx, port, host_id, device_id=f"dhcp{host_id}-{row['id']}"), served)
        for port in spare:
            _give_addresses(tx, port_binding.move(tx, port, None, device_id=RESERVED), served)


def _new_port(tx: Transaction, network: Row) -> Row:
    values = {"network_id": network["id"], "work_id": network["id"], "project_id": network["project_id"]}
    with tx.elevated():
        return tx.create("port", values | {"device_owner": DHCP_OWNER, "fixed_ips": []})


def _give_addresses(tx: Transaction, port: Row, served: list[Row]) -> None:
    gateways = {subnet["id"]: subnet["gateway_ip"] for subnet in served}
    fixed_ips = [ip for ip in port["fixed_ips"] if gateways.get(ip["subnet_id"], ip["ip_address"]) != ip["ip_address"]]
    for subnet_id in gateways:
        if all(ip["subnet_id"] != subnet_id for ip in fixed_ips):
            # A full subnet must not stop the others. The host reports the missing address on the port.
            with suppress(allocation.Exhausted):
                fixed_ips += allocation.assign(tx, port | {"fixed_ips": []}, [{"subnet_id": subnet_id}])
    tx.update(ports, port, {"fixed_ips": fixed_ips})
