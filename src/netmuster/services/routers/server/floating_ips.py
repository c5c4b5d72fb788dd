"""Floating IPs. Each has a port on the external network, which only holds its address."""

import uuid
from collections.abc import Iterator
from functools import cache
from typing import Any

from sqlalchemy import Select, Table, select

from netmuster.extensions.server import (
    ADMIN,
    REQUIRED,
    STANDARD,
    Attribute,
    BadRequest,
    Conflict,
    Item,
    NoFreeAddress,
    NotFound,
    Resource,
    Row,
    Status,
    Transaction,
    fixed,
    grouped,
    is_service_port,
    subnets_of,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import IpAddress, Uuid
from netmuster.services.routers.model import FloatingIp
from netmuster.services.routers.server.tables import floating_ips, routers
from netmuster.services.routers.server.wiring import FLOATING_ADDRESS, INTERFACE, gateway_of

_UNASSOCIATED = dict.fromkeys(("port_id", "fixed_ip_address", "router_id"))
_PORT_DETAILS = ("name", "network_id", "mac_address", "admin_state_up", "status", "device_id", "device_owner")


@cache
def _port_details(ports: Table) -> Select[*tuple[Any, ...]]:
    return select(*ports.c["id", "project_id", *_PORT_DETAILS])


class FloatingIps(Resource):
    name = "floatingip"
    noun, named_by = "floating IP", "floating_ip_address"
    table = floating_ips
    service_operations = frozenset({"list", "show"})
    attributes = (
        *STANDARD,
        fixed("floating_network_id", Uuid, REQUIRED),
        fixed("subnet_id", Uuid | None, None),
        fixed("floating_ip_address", IpAddress | None, None, by=ADMIN),
        writable("port_id", Uuid | None, None),
        writable("fixed_ip_address", IpAddress | None, None),
        Attribute("router_id", str | None),
        Attribute("status"),
        Attribute("port_details", dict[str, Any] | None),
    )

    def not_found(self, id: str) -> NotFound:
        return NotFound("FloatingIPNotFound", f"Floating IP {id} could not be found.")

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        ports = grouped(tx, _port_details(tx.table("port")), [row["port_id"] for row in rows if row["port_id"]])
        for row in rows:
            row["port_details"] = None
            for project_id, *details in ports[row["port_id"]]:
                # An administrator may have pointed it at another project's port.
                if tx.may("see", "port", {"id": row["port_id"], "project_id": project_id}):
                    row["port_details"] = dict(zip(_PORT_DETAILS, details, strict=True))

    def create(self, tx: Transaction, values: Row) -> Row:
        network = tx.load("network", values["floating_network_id"])
        if not tx.may("use_as_external", "network", network):
            raise _bad_request(f"Network {network['id']} is not an external network for this project")
        floating = values | {"id": str(uuid.uuid4())}
        association = _association(tx, floating, values["port_id"], values["fixed_ip_address"])
        holder = _hold_address(tx, floating)
        (ip,) = holder["fixed_ips"]
        address = {
            "floating_port_id": holder["id"],
            "subnet_id": ip["subnet_id"],
            "floating_ip_address": ip["ip_address"],
        }
        return tx.insert(floating_ips, floating | address | association)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if not changes or changes.keys() & {
            "port_id",
            "fixed_ip_address",
        }:  # An empty update disassociates, in Neutron.
            port_id = changes.get("port_id", row["port_id"] if changes else None)
            address = changes.get("fixed_ip_address", row["fixed_ip_address"] if port_id == row["port_id"] else None)
            if port_id or address or row["port_id"]:  # With no port, it may be on a router for another feature.
                changes = changes | _association(tx, row, port_id, address)
        _revise(tx, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(floating_ips, row)
        tx.delete(tx.table("port"), tx.get(tx.table("port"), row["floating_port_id"]))

    def find_target(self, tx: Transaction, floating: Row, port_id: str, address: str | None) -> tuple[str, str]:
        ip = _fixed_ip(tx, floating, port_id, address)
        return ip["ip_address"], _router_between(tx, floating, tx.get(tx.table("subnet"), ip["subnet_id"]))

    def put_on_router(self, tx: Transaction, id: str, router_id: str | None) -> None:
        floating = tx.get(floating_ips, id)
        tx.update(floating_ips, floating, {"router_id": router_id, "status": "DOWN", "epoch": floating["epoch"] + 1})

    def publish(self, row: Row) -> Iterator[Item]:
        if (router_id := row["router_id"]) and row["port_id"] and not row.get("is_waiting"):
            addresses = row["floating_ip_address"], row["fixed_ip_address"]
            yield Item(
                work_topic(router_id), FloatingIp(row["id"], router_id, *addresses, row["port_id"], row["epoch"])
            )

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        floating = tx.first(floating_ips, id=status.id, epoch=status.epoch)
        if floating and tx.find(routers, id=floating["router_id"], host_id=host_id):
            tx.note(floating_ips, status.id, status=status.state)


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches ports: a floating IP lets go of an address that is gone, and goes with its own port."""
    if before is None or (after and after["fixed_ips"] == before["fixed_ips"]):
        return
    kept = [ip["ip_address"] for ip in after["fixed_ips"]] if after else []
    for floating in tx.find(floating_ips, port_id=before["id"]):
        if floating["fixed_ip_address"] not in kept:
            _revise(tx, floating, _UNASSOCIATED)
    if after is None:
        for floating in tx.find(floating_ips, floating_port_id=before["id"]):
            tx.delete(floating_ips, floating)


def _revise(tx: Transaction, floating: Row, changes: Row) -> None:
    is_repointed = any(changes.get(key, floating[key]) != floating[key] for key in _UNASSOCIATED)
    tx.update(
        floating_ips, floating, changes | ({"status": "DOWN", "epoch": floating["epoch"] + 1} if is_repointed else {})
    )


def _hold_address(tx: Transaction, floating: Row) -> Row:
    network_id = floating["floating_network_id"]
    choices = [{"subnet_id": each["id"]} for each in subnets_of(tx, network_id) if each["ip_version"] == 4]
    if not choices:
        raise _bad_request(f"Network {network_id} has no IPv4 subnet")
    if floating["subnet_id"] or floating["floating_ip_address"]:
        choices = [{"subnet_id": floating["subnet_id"], "ip_address": floating["floating_ip_address"]}]
    port = {"network_id": network_id, "project_id": "", "device_id": floating["id"], "status": "N/A"}
    refusals = []
    for choice in choices:
        try:
            with tx.elevated():
                holder = FLOATING_ADDRESS.create(tx, floating["id"], port | {"fixed_ips": [choice]})
        except NoFreeAddress as refusal:
            refusals.append(refusal)
            continue
        (ip,) = holder["fixed_ips"]
        if ":" in ip["ip_address"] or ip["ip_address"] == tx.get(tx.table("subnet"), ip["subnet_id"])["gateway_ip"]:
            raise _bad_request(f"{ip['ip_address']} is not IPv4, or is its subnet's gateway")
        return holder
    raise next((each for each in refusals if each.is_passing), refusals[-1])


def _association(tx: Transaction, floating: Row, port_id: str | None, address: str | None) -> Row:
    if port_id is None:
        if address:
            raise _bad_request("fixed_ip_address needs a port_id")
        return _UNASSOCIATED
    ip = _fixed_ip(tx, floating, port_id, address)
    same = {"port_id": port_id, "fixed_ip_address": ip["ip_address"]}
    for other in tx.find(floating_ips, floating_network_id=floating["floating_network_id"], **same):
        if other["id"] != floating["id"]:
            message = (
                f"{ip['ip_address']} on port {port_id} already has the floating IP {other['floating_ip_address']}."
            )
            raise Conflict("FloatingIPPortAlreadyAssociated", message)
    return same | {"router_id": _router_between(tx, floating, tx.get(tx.table("subnet"), ip["subnet_id"]))}


def _fixed_ip(tx: Transaction, floating: Row, port_id: str, address: str | None) -> Row:
    port = tx.load("port", port_id)
    if port["project_id"] != floating["project_id"] and not tx.caller.is_admin:
        raise _bad_request(f"Port {port_id} belongs to another project")
    if is_service_port(port) and port["device_owner"].startswith("network:"):
        raise _bad_request(f"Port {port_id} belongs to {port['device_owner']}, and not to a guest or a VIP")
    candidates = [ip for ip in port["fixed_ips"] if ":" not in ip["ip_address"] and address in (None, ip["ip_address"])]
    if not candidates:
        raise _bad_request(
            f"Port {port_id} does not have {f'the IPv4 address {address}' if address else 'an IPv4 address'}"
        )
    if len(candidates) > 1:
        raise _bad_request(f"Port {port_id} has several IPv4 addresses, so give the one that is meant")
    return dict(candidates[0])


def _router_between(tx: Transaction, floating: Row, subnet: Row) -> str:
    """Of several, the one that is the subnet's gateway, since replies will go there."""
    external_network_id = floating["floating_network_id"]
    on_subnet = [
        (ip["ip_address"] != subnet["gateway_ip"], str(port["work_id"]))
        for port in INTERFACE.on(tx, subnet["network_id"])
        for ip in port["fixed_ips"]
        if ip["subnet_id"] == subnet["id"] and _may_carry(port, floating)
    ]
    for _, router_id in sorted(on_subnet):
        if (gateway := gateway_of(tx, router_id)) and gateway["network_id"] == external_network_id:
            return router_id
    raise NotFound(
        "ExternalGatewayForFloatingIPNotFound",
        f"External network {external_network_id} is not reachable from subnet {subnet['id']}: no router joins them.",
    )


def _may_carry(interface: Row, floating: Row) -> bool:
    """An untrusted one serves its own project alone, and only if the network's owner lets it send from anywhere."""
    if not interface["untrusted"]:
        return True
    allowed = [pair["ip_address"] for pair in interface["allowed_address_pairs"]]
    is_free = not interface["port_security_enabled"] or "0.0.0.0/0" in allowed
    return is_free and bool(interface["project_id"] == floating["project_id"])


def _bad_request(reason: str) -> BadRequest:
    return BadRequest("BadRequest", f"Bad floatingip request: {reason}.")
