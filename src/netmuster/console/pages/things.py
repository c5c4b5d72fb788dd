"""The page of one network, router, port, floating IP, load balancer or security group."""

from netmuster.console import estate, topology
from netmuster.console.api import OCTAVIA, Json, Refusal
from netmuster.console.pages.history import events_of
from netmuster.console.pages.project import remotes_of
from netmuster.console.paging import Page, page_of
from netmuster.console.visit import View, Visit
from netmuster.console.wording import naturally


async def network(visit: Visit) -> View:
    it = await visit.api.get("networks", visit["id"])
    subnets = await visit.api.get("subnets", network_id=it["id"])
    values = {"subnets": page_of(visit, subnets, "subnets", 10), "marks": await _marks(visit, it)}
    return await _view(visit, "network", it, values | await _ports(visit, network_id=it["id"]))


async def subnet(visit: Visit) -> str:
    return f"/console/networks/{(await visit.api.get('subnets', visit['id']))['network_id']}"


async def router(visit: Visit) -> View:
    api, it = visit.api, await visit.api.get("routers", visit["id"])
    gateway = estate.gateway_of(it)
    ports = await api.get("ports", device_id=it["id"], device_owner="network:router_interface")
    page = page_of(visit, sorted(ports, key=lambda port: naturally(" ".join(topology.addresses_of(port)))))
    values = {
        "gateway": gateway,
        "interfaces": page,
        "routes": page_of(visit, it["routes"], "routes", 20),
        "networks": await _by_id(visit, "networks", [each["network_id"] for each in (*page.rows, gateway) if each]),
        "floating_ips": await api.get("floatingips", router_id=it["id"]),
    }
    return await _view(visit, "router", it, values)


async def port(visit: Visit) -> View:
    api, it = visit.api, await visit.api.get("ports", visit["id"])
    groups = await estate.having(visit, "security-groups", "id", it["security_groups"])
    rules = [rule for group in groups for rule in group["security_group_rules"]]
    values = {
        "networks": await _by_id(visit, "networks", [it["network_id"]]),
        "floating_ips": await api.get("floatingips", port_id=it["id"]),
        "rules": page_of(visit, rules),
        "remotes": await remotes_of(visit, rules, {each["id"]: each for each in groups}),
        "hosts": await api.get("hosts", name=it["binding:host_id"]) if it.get("binding:host_id") else (),
    }
    if "netmuster-drops" in visit.extensions and (visit.viewer.is_admin or it["project_id"] == visit.project_id):
        values["drops"] = await api.get("ports", it["id"], "drops")
    return await _view(visit, "port", it, values)


async def floating_ip(visit: Visit) -> View:
    it = await visit.api.get("floatingips", visit["id"])
    forwardings = page_of(visit, await visit.api.get("floatingips", it["id"], "port_forwardings"))
    values = {
        "forwardings": forwardings,
        "networks": await _by_id(visit, "networks", [it["floating_network_id"]]),
        "routers": await _by_id(visit, "routers", [it["router_id"]]),
        "ports": await _by_id(
            visit, "ports", [it["port_id"], *(each["internal_port_id"] for each in forwardings.rows)]
        ),
    }
    return await _view(visit, "floatingip", it, values)


async def load_balancer(visit: Visit) -> View:
    api, it = visit.api, next(iter(await visit.api.load_balancers(id=visit["id"])), None)
    if it is None:
        raise Refusal(404, "There is no such load balancer.")
    tree = await api.if_served(*OCTAVIA, "loadbalancers", it["id"], "status") or {"loadbalancer": {"listeners": []}}
    pools = {pool["id"]: pool for listener in tree["loadbalancer"]["listeners"] for pool in listener["pools"]}
    members = [member | {"pool": pool} for pool in pools.values() for member in pool["members"]]
    values = {
        "listeners": await api.if_served(*OCTAVIA, "listeners", load_balancer_id=it["id"]) or (),
        "pools": pools,
        "members": _members(visit, [each | {"status": each["operating_status"]} for each in members]),
        "networks": await _by_id(visit, "networks", [it["vip_network_id"]]),
        "floating_ips": await api.get("floatingips", port_id=it["vip_port_id"]),
    }
    return await _view(visit, "loadbalancer", it, values)


async def pool(visit: Visit) -> View:
    api, it = visit.api, await visit.api.get("lb", "pools", visit["id"])
    vip = next(iter(await api.get("lb", "vips", pool_id=it["id"])), None)
    values = {
        "vip": vip,
        "members": _members(visit, await api.get("lb", "members", pool_id=it["id"])),
        "floating_ips": await api.get("floatingips", port_id=vip["port_id"]) if vip else (),
    }
    return await _view(visit, "pool", it, values)


async def group(visit: Visit) -> View:
    it = await visit.api.get("security-groups", visit["id"])
    rules = page_of(visit, it["security_group_rules"], "rules")
    values = {"rules": rules, "remotes": await remotes_of(visit, list(rules.rows), {it["id"]: it})}
    values |= {"marks": await _marks(visit, it)} | await _ports(visit, security_groups=it["id"])
    return await _view(visit, "security_group", it, values)


async def rule(visit: Visit) -> str:
    it = await visit.api.get("security-group-rules", visit["id"])
    return f"/console/groups/{it['security_group_id']}#rule-{it['id']}"


async def _view(visit: Visit, type: str, it: Json, values: Json) -> View:
    events = await events_of(visit, 10, resource_id=it["id"])
    return f"things/{type}.html", values | {"type": type, "it": it, "events": events}


async def _marks(visit: Visit, it: Json) -> list[str]:
    if visit.viewer.is_admin:
        marks = topology.marks_of(it, it["project_id"], await estate.lent(visit, object_id=it["id"]))
        return [mark.removesuffix(" by you") for mark in marks]
    return topology.marks_of(it, visit.project_id, await estate.lent(visit, object_id=it["id"]))


async def _ports(visit: Visit, **filters: object) -> Json:
    ports, has_more = await estate.some_ports(visit, **filters)
    found = [it for it in ports if visit.finds(it["name"], it["id"], *topology.addresses_of(it))]
    found.sort(key=lambda it: (it["status"] != "ERROR", not topology.is_a_guest(it), naturally(it["name"]), it["id"]))
    return {"ports": page_of(visit, found), "most_ports": has_more and estate.MOST_PORTS}


def _members(visit: Visit, members: list[Json]) -> Page[Json]:
    return page_of(visit, sorted(members, key=lambda it: (naturally(it["address"]), it["protocol_port"], it["id"])))


async def _by_id(visit: Visit, collection: str, ids: list[str | None]) -> dict[str, Json]:
    """One that the viewer may not see is left out."""
    return {each["id"]: each for each in await estate.having(visit, collection, "id", filter(None, ids))}
