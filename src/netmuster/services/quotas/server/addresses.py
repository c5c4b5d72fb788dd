"""The IPv4 addresses that a project's ports have on other projects' networks, and which quota each counts towards."""

from sqlalchemy import ColumnElement, Select, Table, func, select

from netmuster.extensions.server import Row, Transaction

EXTERNAL, SHARED = "external_address", "shared_address"
_IS_EXTERNAL, _TYPE = "router:external", "provider:network_type"
_PHYSICAL = ("flat", "vlan")


def quota_on(network: Row) -> str:
    return EXTERNAL if network[_IS_EXTERNAL] or network[_TYPE] in _PHYSICAL else SHARED


def of_port(name: str, tx: Transaction, port: Row) -> list[str]:
    known, network_id = tx.memo(_networks), port["network_id"]
    if network_id not in known:
        known[network_id] = tx.get(tx.table("network"), network_id)
    if known[network_id]["project_id"] == port["project_id"] or quota_on(known[network_id]) != name:
        return []
    return [f"{ip['subnet_id']} {ip['ip_address']}" for ip in port["fixed_ips"] if ":" not in ip["ip_address"]]


def external_of_project(tx: Transaction, project_id: str) -> int:
    """From the networks' addresses, which are few, and not from the project's ports, which may be a million."""
    networks, subnets, ports = map(tx.table, ("network", "subnet", "port"))
    of_others = select(networks.c.id).where(_is_scarce(networks), networks.c.project_id != project_id)
    scarce = select(subnets.c.id).where(subnets.c.network_id.in_(of_others), subnets.c.ip_version == 4)
    addresses = tx.registry.allocations
    holder = select(ports.c.project_id).where(ports.c.id == addresses.c.port_id).scalar_subquery()
    return _count(tx, select(func.count()).where(addresses.c.subnet_id.in_(scarce), holder == project_id))


def shared_of_project(tx: Transaction, project_id: str) -> int:
    """From the project's ports, since these networks are nearly all that the cloud has."""
    networks, ports, addresses = tx.table("network"), tx.table("port"), tx.registry.allocations
    on_others = (
        select(ports.c.id)
        .join_from(ports, networks, networks.c.id == ports.c.network_id)
        .where(ports.c.project_id == project_id, networks.c.project_id != project_id, ~_is_scarce(networks))
    )
    is_ipv4 = ~addresses.c.ip_address.contains(":")
    return _count(tx, select(func.count()).where(addresses.c.port_id.in_(on_others), is_ipv4))


def _is_scarce(networks: Table) -> ColumnElement[bool]:
    return networks.c[_IS_EXTERNAL] | networks.c[_TYPE].in_(_PHYSICAL)


def _count(tx: Transaction, statement: Select[int]) -> int:
    count: int = tx.values(statement)[0]
    return count


def _networks(tx: Transaction) -> dict[str, Row]:
    return {}
