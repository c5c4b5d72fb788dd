"""A network's DHCP as scheduled work: each replica has a port, which keeps its address when the replica moves."""

from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

from sqlalchemy import Select, Table, bindparam, select

from netmuster.extensions.server import Needs, NoFreeAddress, Row, Settings, Transaction, Work
from netmuster.services.dhcp.model import DHCP_AGENT
from netmuster.services.dhcp.server.replicas import REPLICA, keeping_room
from netmuster.services.dhcp.settings import DhcpSettings

RESERVED = "reserved_dhcp_port"


class DhcpWork(Work):
    resource = "network"
    agent = DHCP_AGENT
    hosted_path = "dhcp-networks"
    hosts_path = "dhcp-agents"
    due = "when it gets a subnet with DHCP"
    exclusive = False
    takes_zone_hints = True
    errors = ("InvalidDHCPAgent", "NetworkHostedByDHCPAgent", "NetworkNotHostedByDhcpAgent")

    def replicas(self, settings: Settings) -> int:
        return settings.section("DEFAULT", DhcpSettings).dhcp_agents_per_network

    def is_due(self, tx: Transaction, row: Row) -> bool:
        return bool(_served(tx, row["id"]))

    def may_fail_over(self, settings: Settings) -> bool:
        return settings.section("DEFAULT", DhcpSettings).allow_automatic_dhcp_failover

    def needs(self, tx: Transaction, row: Row) -> Needs:
        return Needs(frozenset(filter(None, [row["provider:physical_network"]])))

    def around_adding(self, tx: Transaction, row: Row) -> AbstractContextManager[None]:
        return keeping_room(tx, row["id"])

    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        served = _served(tx, row["id"])
        own = REPLICA.of(tx, row["id"])
        if not served:
            for port in own:
                tx.delete(tx.table("port"), port)
            return
        hosts, move = [binding["host_id"] for binding in bindings], tx.registry.service_ports.move
        placed = {port["host_id"]: port for port in own if port["host_id"] in hosts}
        # The port that was just vacated is taken up first: it is the address that guests know.
        spare = sorted(
            (port for port in own if port["host_id"] not in hosts),
            key=lambda port: (bool(port["host_id"]), port["updated_at"]),
        )
        for host_id in hosts:
            port = placed.get(host_id) or (spare.pop() if spare else _new_port(tx, row))
            _give_addresses(tx, move(tx, port, host_id, device_id=f"dhcp{host_id}-{row['id']}"), served)
        for port in spare:
            _give_addresses(tx, move(tx, port, None, device_id=RESERVED), served)


def _served(tx: Transaction, network_id: str) -> list[Row]:
    return tx.rows(_served_in(tx.table("subnet")), network=network_id)


@cache
def _served_in(subnets: Table) -> Select[*tuple[Any, ...]]:
    """Only what is needed, as each change to one of a network's subnets reads them all."""
    served = select(subnets.c.id, subnets.c.gateway_ip).where(subnets.c.enable_dhcp).order_by(subnets.c.position)
    return served.where(subnets.c.network_id == bindparam("network"))


def _new_port(tx: Transaction, network: Row) -> Row:
    values = {"network_id": network["id"], "project_id": network["project_id"], "fixed_ips": []}
    with tx.elevated():
        return REPLICA.create(tx, network["id"], values)


def _give_addresses(tx: Transaction, port: Row, served: list[Row]) -> None:
    gateways = {subnet["id"]: subnet["gateway_ip"] for subnet in served}
    fixed_ips = [ip for ip in port["fixed_ips"] if gateways.get(ip["subnet_id"], ip["ip_address"]) != ip["ip_address"]]
    reached = {ip["subnet_id"] for ip in fixed_ips}
    bare: Row = port | {"fixed_ips": []}
    for subnet_id in (each for each in gateways if each not in reached):
        # A full subnet must not stop the others. The host reports the missing address on the port.
        with suppress(NoFreeAddress):
            fixed_ips += tx.registry.service_ports.choose_addresses(tx, bare, [{"subnet_id": subnet_id}])
    tx.update(tx.table("port"), port, {"fixed_ips": fixed_ips})
