"""Fetches what one project has, and what of others' it stands on."""

from collections.abc import Iterable
from dataclasses import dataclass

from netmuster.console.api import Json
from netmuster.console.visit import Visit

MOST_PORTS = 2000
_IDS_AT_ONCE = 100
_OF_A_PORT = ("id", "name", "status", "project_id", "network_id", "fixed_ips", "device_id", "device_owner")
_OF_A_NETWORK = ("id", "name", "status", "project_id", "shared", "router:external")


@dataclass(frozen=True, slots=True)
class Estate:
    project_id: str
    networks: list[Json]
    subnets: list[Json]
    routers: list[Json]
    interfaces: list[Json]  # The routers' ports.
    ports: list[Json]
    lacks_ports: bool  # There are more than `MOST_PORTS`.
    floating_ips: list[Json]
    balancers: list[Json]  # Of either API, each with its `type` and Octavia's `vip_` attributes.
    lent: frozenset[str]  # The ids of what it shares with other projects.


async def fetch(visit: Visit) -> Estate:
    api, own = visit.api, {"project_id": visit.project_id}
    seen = in_view(visit)
    routers, floating_ips = await api.get("routers", **own), await api.get("floatingips", **own)
    interfaces = await api.get("ports", device_owner="network:router_interface", fields=_OF_A_PORT, **seen)
    ports, lacks_ports = await some_ports(visit, **seen)
    networks = await api.get("networks", fields=_OF_A_NETWORK, **seen)
    subnets = await api.get("subnets", fields=("id", "network_id", "cidr"), **seen)
    used = {each["network_id"] for each in (*ports, *interfaces, *filter(None, map(gateway_of, routers)))}
    others = (used | {each["floating_network_id"] for each in floating_ips}) - {each["id"] for each in networks}
    networks += await having(visit, "networks", "id", others)
    subnets += await having(visit, "subnets", "network_id", others)
    balancers = [each | {"type": "loadbalancer"} for each in await api.load_balancers(**own)]
    balancers += await _pools(visit, {each["id"]: each["network_id"] for each in subnets})
    return Estate(
        visit.project_id, networks, subnets, routers, interfaces, ports, lacks_ports, floating_ips, balancers,
        await lent(visit),
    )  # fmt: skip


def in_view(visit: Visit) -> Json:
    """The filter for a project's pages. A member needs none, and so also gets what is shared with it."""
    return {"project_id": visit.project_id} if visit.viewer.is_admin else {}


def gateway_of(router: Json) -> Json:
    return dict(router["external_gateway_info"] or {})


async def lent(visit: Visit, **filters: object) -> frozenset[str]:
    policies = await visit.api.get("rbac-policies", fields="object_id", **(filters or {"project_id": visit.project_id}))
    return frozenset(each["object_id"] for each in policies)


async def some_ports(visit: Visit, **filters: object) -> tuple[list[Json], bool]:
    """At most `MOST_PORTS` and whether there are more. Find then has the API search the rest, as far as it can."""
    api, find = visit.api, visit["find"]
    filters["fields"] = _OF_A_PORT
    ports = await api.get("ports", limit=MOST_PORTS + 1, sort_key="name", sort_dir="asc", **filters)
    if len(ports) <= MOST_PORTS:
        return ports, False
    del ports[MOST_PORTS:]
    for search in ({"name": find}, {"id": find}, {"fixed_ips": f"ip_address_substr={find}"}) if find else ():
        ports += await api.get("ports", limit=MOST_PORTS, **search, **filters)
    return list({port["id"]: port for port in ports}.values()), True


async def having(visit: Visit, collection: str, key: str, values: Iterable[str]) -> list[Json]:
    """Those whose `key` is one of `values`."""
    wanted, found = sorted(set(values)), []
    for start in range(0, len(wanted), _IDS_AT_ONCE):
        found += await visit.api.get(collection, **{key: wanted[start : start + _IDS_AT_ONCE]})
    return found


async def _pools(visit: Visit, network_of: dict[str, str]) -> list[Json]:
    if "lbaas" not in visit.extensions:
        return []
    pools = await visit.api.get("lb", "pools", project_id=visit.project_id)
    vips = {it["pool_id"]: it for it in await visit.api.get("lb", "vips", project_id=visit.project_id)} if pools else {}
    return [
        pool
        | {"type": "pool", "vip_address": vip.get("address"), "vip_port_id": vip.get("port_id")}
        | {"vip_network_id": network_of.get(vip.get("subnet_id", pool["subnet_id"]))}
        for pool in pools
        for vip in [vips.get(pool["id"], {})]
    ]
