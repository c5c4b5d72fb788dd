"""What becomes of forwardings when a port changes: a guest's that they lead to, or a router's that they go through."""

from ipaddress import ip_address, ip_network

from netmuster.extensions.server import Conflict, Row, Transaction, is_service_port
from netmuster.services.port_forwarding.server.floating_ips import after_removal
from netmuster.services.port_forwarding.server.tables import forwardings
from netmuster.services.routers.model import INTERFACE_OWNER


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before is None:
        return
    if (
        after
        and _is_interface(after)
        and not _is_interface(before)
        and tx.find(forwardings, internal_port_id=after["id"])
    ):
        raise Conflict("PortInUse", f"Port {after['id']} is in use: a port forwarding leads to it.")
    if lost := [ip for ip in before["fixed_ips"] if after is None or ip not in after["fixed_ips"]]:
        if _is_interface(before):
            _check_subnets_are_unused(tx, before["work_id"], [ip["subnet_id"] for ip in lost])
        else:
            _delete_those_to(tx, before["id"], {ip["ip_address"] for ip in lost})


def _is_interface(port: Row) -> bool:
    return is_service_port(port) and port["device_owner"] == INTERFACE_OWNER


def _check_subnets_are_unused(tx: Transaction, router_id: str, subnet_ids: list[str]) -> None:
    cidrs = [ip_network(tx.get(tx.table("subnet"), id)["cidr"]) for id in subnet_ids]
    for floating in tx.find(tx.table("floatingip"), router_id=router_id):
        targets = {row["internal_ip_address"] for row in tx.find(forwardings, floatingip_id=floating["id"])}
        if any(ip_address(target) in cidr for target in targets for cidr in cidrs):
            raise Conflict(
                "RouterInterfaceInUseByFloatingIP",
                f"A port forwarding of {floating['floating_ip_address']} needs this interface of router {router_id}.",
            )


def _delete_those_to(tx: Transaction, port_id: str, addresses: set[str]) -> None:
    doomed = [row for row in tx.find(forwardings, internal_port_id=port_id) if row["internal_ip_address"] in addresses]
    for row in doomed:
        tx.delete(forwardings, row)
    for floatingip_id in sorted({row["floatingip_id"] for row in doomed}):
        after_removal(tx, floatingip_id)
