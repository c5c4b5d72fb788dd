"""What a router is connected to, and the checks that any change to that must pass."""

from ipaddress import ip_address, ip_network

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest
from netmuster.model.wanted import GATEWAY_OWNER, INTERFACE_OWNER
from netmuster.server.store.tables import ports, subnets


def gateway_of(tx: Transaction, router_id: str) -> Row | None:
    return tx.first(ports, work_id=router_id, device_owner=GATEWAY_OWNER)


def interfaces_of(tx: Transaction, router_id: str) -> list[Row]:
    return tx.find(ports, work_id=router_id, device_owner=INTERFACE_OWNER)


def addresses_of(tx: Transaction, router_id: str) -> list[tuple[str, Row]]:
    """Each of the router's own addresses, with its subnet."""
    own = (ip for port in tx.find(ports, work_id=router_id) for ip in port["fixed_ips"])
    return [(ip["ip_address"], tx.get(subnets, ip["subnet_id"])) for ip in own]


def check_no_overlap(tx: Transaction, router_id: str, port: Row) -> None:
    """`port` need not exist yet."""
    others = (
        ip for each in tx.find(ports, work_id=router_id) if each["id"] != port.get("id") for ip in each["fixed_ips"]
    )
    for held in [tx.get(subnets, ip["subnet_id"]) for ip in others]:
        for new in (tx.get(subnets, ip["subnet_id"]) for ip in port["fixed_ips"]):
            if new["id"] == held["id"]:
                raise bad_router_request(f"Router already has a port on subnet {new['id']}")
            if ip_network(new["cidr"]).overlaps(ip_network(held["cidr"])):
                raise bad_router_request(
                    f"Cidr {new['cidr']} of subnet {new['id']} overlaps with cidr {held['cidr']} of subnet {held['id']}"
                )


def stranded_route(tx: Transaction, router: Row) -> Row | None:
    """A route whose next hop is on none of the router's subnets."""
    connected = [ip_network(subnet["cidr"]) for _, subnet in addresses_of(tx, router["id"])] if router["routes"] else []
    return next(
        (route for route in router["routes"] if not any(ip_address(route["nexthop"]) in cidr for cidr in connected)),
        None,
    )


def bad_router_request(reason: str) -> BadRequest:
    return BadRequest("BadRequest", f"Bad router request: {reason}.")
