"""A network's DHCP hosts follow its zone, its project's, and those of its routers' other networks."""

from collections.abc import Iterator

from netmuster.extensions.server import (
    Dependency,
    Include,
    Item,
    Publisher,
    Row,
    Transaction,
    is_service_port,
    port_topic,
)
from netmuster.services.dhcp.model import DHCP_OWNER
from netmuster.services.dns.model import Addresses, Label, NetworkZone, RouterLink
from netmuster.services.dns.server.tables import floating_names, network_domains, port_names
from netmuster.services.routers.model import INTERFACE_OWNER


def _network(tx: Transaction, network: Row) -> Iterator[Item | Include]:
    id, own = network["id"], tx.first(network_domains, id=network["id"])
    yield Item(_zone(id), NetworkZone(id, network["project_id"], own["dns_domain"].rstrip(".") if own else ""))
    yield from (Include(_seen_from(id), _zone(each)) for each in (id, network["project_id"]))


def _port(tx: Transaction, port: Row) -> Iterator[Item | Include]:
    id, network_id, role = port["id"], port["network_id"], port["device_owner"] if is_service_port(port) else None
    if addresses := tuple(ip["ip_address"] for ip in port["fixed_ips"]):
        yield Item(_zone(network_id), Addresses(id, network_id, addresses))
    if role == DHCP_OWNER:
        yield Include(port_topic(id), _seen_from(network_id))
    elif role == INTERFACE_OWNER:
        behind_router = f"dns_router/{port['work_id']}"
        yield Item(behind_router, RouterLink(id, port["work_id"], network_id, not port["untrusted"]))
        yield Include(behind_router, _zone(network_id))
        if not port["untrusted"]:
            yield Include(_seen_from(network_id), behind_router)


def _port_name(tx: Transaction, name: Row) -> Iterator[Item]:
    if name["is_served"]:
        yield Item(_zone(name["network_id"]), Label(name["id"], name["network_id"], name["project_id"], name["label"]))


def _floating_name(tx: Transaction, name: Row) -> Iterator[Item]:
    id, zone_id = name["id"], name["project_id"]
    yield Item(_zone(zone_id), Addresses(id, zone_id, (name["address"],)))
    yield Item(
        _zone(zone_id), Label(id, zone_id, name["project_id"], f"{name['dns_name']}.{name['dns_domain'].rstrip('.')}")
    )


def _zone(id: str) -> str:
    return f"dns_zone/{id}"


def _seen_from(network_id: str) -> str:
    return f"dns_view/{network_id}"


PUBLISHERS = (
    Publisher(NetworkZone.kind, "networks", _network, [Dependency(network_domains, "id")]),
    Publisher(Addresses.kind, "ports", _port),
    Publisher("port_name", port_names, _port_name),
    Publisher("floating_name", floating_names, _floating_name),
)
