"""Builds and removes a project's topology, as the caller's own requests would, but in one transaction."""

from ipaddress import ip_network

from netmuster.extensions.server import Conflict, PortKind, Row, Transaction, ports_of, subnets_of
from netmuster.services.auto_allocation.server.tables import default_networks, topologies
from netmuster.services.routers.model import GATEWAY_OWNER, INTERFACE_OWNER

_INTERFACE, _GATEWAY = PortKind(INTERFACE_OWNER), PortKind(GATEWAY_OWNER)
_SLAAC = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
_DHCPV6 = {"ipv6_ra_mode": "dhcpv6-stateful", "ipv6_address_mode": "dhcpv6-stateful"}


def check_requirements(tx: Transaction, project_id: str) -> None:
    _external_network_id(tx, project_id)
    _default_pools(tx, project_id)


def provide(tx: Transaction, project_id: str) -> str:
    """Makes whatever is missing, and returns the network's id. One that is on a router is left as it is."""
    topology = tx.first(topologies, project_id=project_id) or tx.insert(topologies, {"project_id": project_id})
    network_id, router_id, owner = topology["network_id"], topology["router_id"], {"project_id": project_id}
    if network_id and _INTERFACE.on(tx, network_id):
        return str(network_id)
    network_id = network_id or tx.create("network", owner | {"name": "auto_allocated_network"})["id"]
    subnets = subnets_of(tx, network_id) or [
        tx.create("subnet", owner | {"network_id": network_id} | _subnet_from(pool))
        for pool in _default_pools(tx, project_id)
    ]
    router_id = router_id or tx.create("router", owner | {"name": "auto_allocated_router"})["id"]
    _connect(tx, tx.load("router", router_id), subnets)
    tx.update(topologies, topology, {"network_id": network_id, "router_id": router_id})
    return str(network_id)


def remove(tx: Transaction, project_id: str) -> None:
    """The router and the network each refuse while something else depends on them."""
    for topology in tx.find(topologies, project_id=project_id):
        if router_id := topology["router_id"]:
            for port in _INTERFACE.of(tx, router_id):
                if port["network_id"] == topology["network_id"]:
                    tx.delete(tx.table("port"), port)
            tx.remove("router", router_id)
        if topology["network_id"]:
            tx.remove("network", topology["network_id"])


def on_part_change(key: str, tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches networks and routers, each with its column."""
    if before and after is None and (topology := tx.first(topologies, **{key: before["id"]})):
        topology = tx.update(topologies, topology, {key: None})
        if not (topology["network_id"] or topology["router_id"]):
            tx.delete(topologies, topology)


def _external_network_id(tx: Transaction, project_id: str) -> str:
    for default in tx.find(default_networks):
        if tx.may("use_as_external", "network", tx.get(tx.table("network"), default["id"]), project_id):
            return str(default["id"])
    raise _failure("there is no default external network that the project may use")


def _default_pools(tx: Transaction, project_id: str) -> list[Row]:
    defaults = sorted(tx.find(tx.table("subnetpool"), is_default=True), key=lambda pool: pool["ip_version"])
    if usable := [pool for pool in defaults if tx.may("use", "subnetpool", pool, project_id)]:
        return usable
    raise _failure("there is no default subnet pool that the project may use")


def _subnet_from(pool: Row) -> Row:
    version = pool["ip_version"]
    modes = {} if version == 4 else _SLAAC if pool["default_prefixlen"] == 64 else _DHCPV6
    return {"name": f"auto_allocated_subnet_v{version}", "ip_version": version, "subnetpool_id": pool["id"]} | modes


def _connect(tx: Transaction, router: Row, subnets: list[Row]) -> None:
    """The gateway comes last, so that the router checks it against the interfaces."""
    held = [
        ip_network(tx.get(tx.table("subnet"), ip["subnet_id"])["cidr"])
        for port in ports_of(tx, router["id"])
        for ip in port["fixed_ips"]
    ]
    if not (routable := list(filter(_takes_a_router, subnets))):
        raise _failure(f"no subnet of network {subnets[0]['network_id']} has a gateway for a router to take")
    for subnet in routable:
        if any(map(ip_network(subnet["cidr"]).overlaps, held)):
            raise _failure(f"{subnet['cidr']} overlaps a subnet that router {router['id']} is on")
        fixed_ips = [{"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}]
        values = {"network_id": subnet["network_id"], "fixed_ips": fixed_ips, "device_id": router["id"]}
        with tx.elevated():
            _INTERFACE.create(tx, router["id"], values | {"project_id": router["project_id"]})
    if not _GATEWAY.of(tx, router["id"]):
        gateway = {"network_id": _external_network_id(tx, router["project_id"])}
        tx.change("router", router["id"], {"external_gateway_info": gateway})
    tx.registry.scheduler.settle(tx, "router", router["id"])


def _takes_a_router(subnet: Row) -> bool:
    expects_an_outside_one = subnet["ipv6_address_mode"] and not subnet["ipv6_ra_mode"]
    return bool(subnet["gateway_ip"]) and not expects_an_outside_one


def _failure(reason: str) -> Conflict:
    return Conflict("AutoAllocationFailure", f"A topology cannot be made: {reason}.")
