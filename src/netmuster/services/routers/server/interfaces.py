"""Adding and removing a router's interfaces."""

from ipaddress import ip_address, ip_network

from netmuster.extensions.server import Access, Call, Conflict, NotFound, Route, Row, Transaction, is_service_port
from netmuster.extensions.server.values import Body, Uuid
from netmuster.services.routers.server.gateway import check_routes_survive
from netmuster.services.routers.server.tables import floating_ips
from netmuster.services.routers.server.wiring import INTERFACE, bad_router_request, check_no_overlap


class InterfaceRequest(Body):
    subnet_id: Uuid | None = None
    port_id: Uuid | None = None


def interface_routes() -> list[Route]:
    return [
        Route(
            "PUT",
            "/routers/{id}/add_router_interface",
            _add,
            Access.MEMBER,
            "Connect a subnet or port",
            body=InterfaceRequest,
        ),
        Route(
            "PUT",
            "/routers/{id}/remove_router_interface",
            _remove,
            Access.MEMBER,
            "Disconnect one",
            body=InterfaceRequest,
        ),
    ]


def on_subnet_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after and before["gateway_ip"] != after["gateway_ip"]:
        held = {"subnet_id": before["id"], "ip_address": before["gateway_ip"]}
        for port in INTERFACE.on(tx, before["network_id"]):
            if held in port["fixed_ips"]:
                raise Conflict("GatewayIpInUse", f"Router {port['work_id']} holds the gateway {before['gateway_ip']}.")


def _add(call: Call) -> Row:
    tx, router = call.tx, call.load_to_change("router")
    if (call.body.subnet_id is None) == (call.body.port_id is None):
        raise bad_router_request("Give either subnet_id or port_id")
    port = (
        _by_subnet(tx, router, call.body.subnet_id) if call.body.subnet_id else _by_port(tx, router, call.body.port_id)
    )
    tx.registry.scheduler.settle(tx, "router", router["id"])
    return _reply(router, port, [ip["subnet_id"] for ip in port["fixed_ips"]])


def _by_subnet(tx: Transaction, router: Row, subnet_id: str) -> Row:
    subnet = tx.load("subnet", subnet_id)
    if not tx.caller.owns(subnet):
        raise bad_router_request(f"Subnet {subnet_id} belongs to another project")
    if subnet["gateway_ip"] is None:
        raise bad_router_request(f"Subnet {subnet_id} has no gateway IP for the router to take")
    if subnet["ipv6_address_mode"] and not subnet["ipv6_ra_mode"]:
        raise bad_router_request(f"Subnet {subnet_id} has no ipv6_ra_mode, and so expects an outside router")
    values = {
        "network_id": subnet["network_id"],
        "fixed_ips": [{"subnet_id": subnet_id, "ip_address": subnet["gateway_ip"]}],
    }
    check_no_overlap(tx, router["id"], values)
    with tx.elevated():
        return INTERFACE.create(
            tx, router["id"], values | {"device_id": router["id"], "project_id": router["project_id"]}
        )


def _by_port(tx: Transaction, router: Row, port_id: str) -> Row:
    port = tx.load("port", port_id)
    if not tx.caller.owns(port):
        raise bad_router_request(f"Port {port_id} belongs to another project")
    if port["device_id"] or is_service_port(port) or port["binding:host_id"] or tx.find(floating_ips, port_id=port_id):
        raise Conflict("PortInUse", f"Port {port_id} is in use: it has a device, a host or a floating IP.")
    if not port["fixed_ips"]:
        raise bad_router_request(f"Port {port_id} has no fixed IP")
    if sum(":" not in ip["ip_address"] for ip in port["fixed_ips"]) > 1:
        raise bad_router_request(f"Port {port_id} has more than one IPv4 address")
    check_no_overlap(tx, router["id"], port)
    is_untrusted = not tx.caller.owns(tx.get(tx.table("network"), port["network_id"])) and not _is_a_gateway(tx, port)
    return INTERFACE.adopt(tx, router["id"], port, device_id=router["id"], untrusted=is_untrusted)


def _is_a_gateway(tx: Transaction, port: Row) -> bool:
    """Only the network's own project can have given it that address."""
    return any(
        ip["ip_address"] == tx.get(tx.table("subnet"), ip["subnet_id"])["gateway_ip"] for ip in port["fixed_ips"]
    )


def _remove(call: Call) -> Row:
    tx, router = call.tx, call.load_to_change("router")
    port, leaving = _find(tx, router, call.body.port_id, call.body.subnet_id)
    cidrs = [ip_network(tx.get(tx.table("subnet"), id)["cidr"]) for id in leaving]
    for floating in tx.find(floating_ips, router_id=router["id"]):
        if floating["port_id"] and any(ip_address(floating["fixed_ip_address"]) in cidr for cidr in cidrs):
            message = (
                f"The floating IP {floating['floating_ip_address']} needs this interface of router {router['id']}."
            )
            raise Conflict("RouterInterfaceInUseByFloatingIP", message)
    if kept := [ip for ip in port["fixed_ips"] if ip["subnet_id"] not in leaving]:
        tx.update(tx.table("port"), port, {"fixed_ips": kept})
    else:
        tx.delete(tx.table("port"), port)
    check_routes_survive(tx, router["id"])
    tx.registry.scheduler.settle(tx, "router", router["id"])
    return _reply(router, port, leaving)


def _find(tx: Transaction, router: Row, port_id: str | None, subnet_id: str | None) -> tuple[Row, list[str]]:
    """The port, and the subnets that it is to leave."""
    if port_id is None and subnet_id is None:
        raise bad_router_request("Give subnet_id or port_id")
    for port in INTERFACE.of(tx, router["id"]):
        on = [ip["subnet_id"] for ip in port["fixed_ips"]]
        if port["id"] == port_id:
            if subnet_id not in (None, *on):
                raise bad_router_request(f"Port {port_id} is not on subnet {subnet_id}")
            return port, on
        if port_id is None and subnet_id in on:
            return port, [str(subnet_id)]
    if port_id:
        raise NotFound("RouterInterfaceNotFound", f"Router {router['id']} has no interface with id {port_id}.")
    raise NotFound("RouterInterfaceNotFoundForSubnet", f"Router {router['id']} has no interface on subnet {subnet_id}.")


def _reply(router: Row, port: Row, subnet_ids: list[str]) -> Row:
    return {
        "id": router["id"],
        "project_id": port["project_id"],
        "tenant_id": port["project_id"],
        "port_id": port["id"],
        "network_id": port["network_id"],
        "subnet_id": subnet_ids[0],
        "subnet_ids": subnet_ids,
    }
