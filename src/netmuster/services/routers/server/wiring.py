"""What a router is connected to, and the checks that any change to that must pass."""

from ipaddress import ip_address, ip_network
from itertools import product

from netmuster.extensions.server import BadRequest, PortKind, Row, Transaction, ports_of
from netmuster.services.routers.model import FLOATING_IP_OWNER, GATEWAY_OWNER, INTERFACE_OWNER
from netmuster.services.routers.server.floating_explanation import where_it_leads
from netmuster.services.routers.server.tables import routers

INTERFACE = PortKind(INTERFACE_OWNER, purpose="interface")
GATEWAY = PortKind(GATEWAY_OWNER, purpose="gateway")
FLOATING_ADDRESS = PortKind(
    FLOATING_IP_OWNER, holds_address_for="floating IP", goes_with_network=True, explain=where_it_leads
)


def gateway_of(tx: Transaction, router_id: str) -> Row | None:
    return next(iter(GATEWAY.of(tx, router_id)), None)


def addresses_of(tx: Transaction, router_id: str) -> list[tuple[str, Row]]:
    """Each of the router's own addresses, with its subnet."""
    own = (ip for port in ports_of(tx, router_id) for ip in port["fixed_ips"])
    return [(ip["ip_address"], tx.get(tx.table("subnet"), ip["subnet_id"])) for ip in own]


def check_no_overlap(tx: Transaction, router_id: str, port: Row) -> None:
    """`port` need not exist yet."""
    others = [each for each in ports_of(tx, router_id) if each["id"] != port.get("id")]
    for held in [subnet for each in others for subnet in _subnets_of(tx, each)]:
        for new in _subnets_of(tx, port):
            if new["id"] == held["id"]:
                raise bad_router_request(f"Router already has a port on subnet {new['id']}")
            if ip_network(new["cidr"]).overlaps(ip_network(held["cidr"])):
                raise bad_router_request(
                    f"Cidr {new['cidr']} of subnet {new['id']} overlaps with cidr {held['cidr']} of subnet {held['id']}"
                )
    _check_next_hops(tx, tx.get(routers, router_id), port, others)


def _check_next_hops(tx: Transaction, router: Row, port: Row, others: list[Row]) -> None:
    """The kernel refuses a route through the router's own address, or through one that is on another interface."""
    for route in router["routes"]:
        if any(ip["ip_address"] == route["nexthop"] for ip in port["fixed_ips"]):
            raise bad_router_request(f"{route['nexthop']} is the next hop of its route to {route['destination']}")
    for gateway, inner in (pair for other in others for pair in ((port, other), (other, port))):
        if gateway.get("device_owner") == GATEWAY_OWNER:
            for external, subnet in product(_subnets_of(tx, gateway), _subnets_of(tx, inner)):
                if (way_out := external["gateway_ip"]) and ip_address(way_out) in ip_network(subnet["cidr"]):
                    raise bad_router_request(f"Cidr {subnet['cidr']} holds {way_out}, the external network's gateway")


def _subnets_of(tx: Transaction, port: Row) -> list[Row]:
    return [tx.get(tx.table("subnet"), ip["subnet_id"]) for ip in port["fixed_ips"]]


def stranded_route(tx: Transaction, router: Row) -> Row | None:
    """A route whose next hop is on none of the router's subnets."""
    connected = [ip_network(subnet["cidr"]) for _, subnet in addresses_of(tx, router["id"])] if router["routes"] else []
    return next(
        (route for route in router["routes"] if not any(ip_address(route["nexthop"]) in cidr for cidr in connected)),
        None,
    )


def bad_router_request(reason: str) -> BadRequest:
    return BadRequest("BadRequest", f"Bad router request: {reason}.")
