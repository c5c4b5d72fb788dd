"""A router's own routes."""

from collections import Counter
from functools import partial
from ipaddress import ip_address, ip_network
from typing import Annotated

from pydantic import Field

from netmuster.extensions.server import Access, BadRequest, Call, Route, Row, Transaction, is_usable
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, RouteBody, check_unique
from netmuster.services.routers.server.wiring import addresses_of

_MOST = 256
_MOST_NEXT_HOPS = 100  # To one destination, of either IP version. `ip` takes no longer command.
Routes = Annotated[list[RouteBody], Field(max_length=_MOST), NULL_IS_EMPTY]


class RouteList(Body):
    routes: Routes


class RoutesRequest(Body):
    router: RouteList


def check_routes(tx: Transaction, router: Row, routes: list[Row]) -> None:
    if len(routes) > _MOST:
        raise BadRequest("RoutesExhausted", f"A router may have at most {_MOST} routes.")
    check_unique("routes", routes)
    added = [route for route in routes if route not in router["routes"]]
    next_hops = Counter(route["destination"] for route in routes)
    if crowded := next((it["destination"] for it in added if next_hops[it["destination"]] > _MOST_NEXT_HOPS), None):
        raise BadRequest(
            "InvalidRoutes",
            f"A destination may have at most {_MOST_NEXT_HOPS} next hops, and {crowded} has {next_hops[crowded]}.",
        )
    own = addresses_of(tx, router["id"])
    for route in added:
        nexthop, fault = route["nexthop"], None
        if ip_network(route["destination"]).version != ip_address(nexthop).version:
            fault = "is of another IP version"
        elif any(nexthop == address for address, _ in own):
            fault = "is the router itself"
        elif not any(_is_a_neighbour(subnet, nexthop) for _, subnet in own):
            fault = "is on none of the router's subnets"
        if fault:
            raise BadRequest("InvalidRoutes", f"The next hop {nexthop} of the route to {route['destination']} {fault}.")


def _is_a_neighbour(subnet: Row, address: str) -> bool:
    """An IPv6 gateway may have the first address of its prefix, which no other port can."""
    cidr = ip_network(subnet["cidr"])
    return is_usable(cidr, address) or (address == subnet["gateway_ip"] and ip_address(address) in cidr)


def atomic_routes() -> list[Route]:
    return [
        Route(
            "PUT",
            f"/routers/{{id}}/{verb}_extraroutes",
            partial(_change, verb),
            Access.MEMBER,
            f"{verb.title()} routes",
            body=RoutesRequest,
        )
        for verb in ("add", "remove")
    ]


def _change(verb: str, call: Call) -> Row:
    router, given = call.load_to_change("router"), call.body.router.model_dump()["routes"]
    routes = [route for route in router["routes"] if route not in given]
    if verb == "add":
        routes += [route for n, route in enumerate(given) if route not in given[:n]]
    call.tx.change("router", router["id"], {"routes": routes})
    return {"router": call.view("router", router["id"])}
