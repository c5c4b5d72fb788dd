"""A router's gateway: its port on an external network."""

from contextlib import suppress

from sqlalchemy import select

from netmuster.extensions.server import BadRequest, Conflict, NoFreeAddress, NotAllowed, Row, Transaction
from netmuster.extensions.server.values import Body, FixedIps, Uuid
from netmuster.services.routers.model import GATEWAY_OWNER
from netmuster.services.routers.server.tables import floating_ips, routers
from netmuster.services.routers.server.wiring import (
    GATEWAY,
    bad_router_request,
    check_no_overlap,
    gateway_of,
    stranded_route,
)


class GatewayInfo(Body):
    network_id: Uuid | None = None
    enable_snat: bool | None = None
    external_fixed_ips: FixedIps | None = None


def set_gateway(tx: Transaction, router: Row, info: Row | None) -> None:
    """An empty `info` removes the gateway."""
    info = {key: value for key, value in (info or {}).items() if value is not None}
    if info and "network_id" not in info:
        raise bad_router_request("external_gateway_info needs a network_id")
    port = gateway_of(tx, router["id"])
    is_new = info and (port is None or port["network_id"] != info["network_id"])
    if is_new and not tx.may("use_as_external", "network", tx.load("network", info["network_id"])):
        raise bad_router_request(f"Network {info['network_id']} is not an external network for this project")
    if port and port["network_id"] != info.get("network_id"):
        _remove(tx, router, port)
        port = None

    snat = router["enable_snat"] if port else True
    asked = info.get("external_fixed_ips") or None
    chooses = info.get("enable_snat", snat) != snat or asked not in (None, port and port["fixed_ips"])
    if chooses and not tx.caller.is_admin:
        raise NotAllowed("Choosing enable_snat or external_fixed_ips needs the admin role.")
    if info:
        provided = _provide(tx, router, port, info["network_id"], asked)
        if port is None or provided["fixed_ips"] != port["fixed_ips"]:
            check_no_overlap(tx, router["id"], provided)
    tx.update(routers, router, {"enable_snat": info.get("enable_snat", snat)})


def check_routes_survive(tx: Transaction, router_id: str) -> None:
    if route := stranded_route(tx, tx.get(routers, router_id)):
        raise Conflict(
            "RouterInterfaceInUseByRoute",
            f"Router {router_id} needs that subnet for its route to {route['destination']} via {route['nexthop']}.",
        )


def on_subnet_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches subnets: a gateway with no address of this IP version takes one from a new subnet."""
    if before or not after:
        return
    for port in GATEWAY.on(tx, after["network_id"]):
        versions = {tx.get(tx.table("subnet"), ip["subnet_id"])["ip_version"] for ip in port["fixed_ips"]}
        if after["ip_version"] not in versions:
            # One router that cannot take it must not keep the subnet from all the others.
            with suppress(NoFreeAddress, BadRequest):
                asked = [*port["fixed_ips"], {"subnet_id": after["id"]}]
                fixed_ips = tx.registry.service_ports.choose_addresses(tx, port, asked)
                check_no_overlap(tx, port["work_id"], port | {"fixed_ips": fixed_ips})
                tx.update(tx.table("port"), port, {"fixed_ips": fixed_ips})


def projects_on(tx: Transaction, network: Row) -> set[str]:
    """Those with a gateway or a floating IP on it. The ports of these belong to no project."""
    ports = tx.table("port")
    gateways = select(ports.c.work_id).where(ports.c.network_id == network["id"], ports.c.device_owner == GATEWAY_OWNER)
    by_gateway = select(routers.c.project_id).where(routers.c.id.in_(gateways))
    by_floating_ip = select(floating_ips.c.project_id).where(floating_ips.c.floating_network_id == network["id"])
    return {*tx.values(by_gateway.distinct()), *tx.values(by_floating_ip.distinct())}


def _provide(tx: Transaction, router: Row, port: Row | None, network_id: str, asked: list[Row] | None) -> Row:
    if port and asked:
        return tx.update(
            tx.table("port"), port, {"fixed_ips": tx.registry.service_ports.choose_addresses(tx, port, asked)}
        )
    if port:
        return port
    # It belongs to no project, since it is on a network that the router's project may not put ports on.
    values = {"network_id": network_id, "project_id": "", "device_id": router["id"]}
    with tx.elevated():
        return GATEWAY.create(tx, router["id"], values | ({"fixed_ips": asked} if asked else {}))


def _remove(tx: Transaction, router: Row, port: Row) -> None:
    if in_use := tx.find(floating_ips, router_id=router["id"]):
        raise Conflict(
            "RouterExternalGatewayInUseByFloatingIp",
            f"The floating IP {in_use[0]['floating_ip_address']} needs the gateway of router {router['id']}.",
        )
    tx.delete(tx.table("port"), port)
