"""Where DHCP, routers and load balancers run, and the moving of them."""

from netmuster.console.api import Json, Refusal
from netmuster.console.pages.history import events_of
from netmuster.console.paging import page_of
from netmuster.console.visit import View, Visit
from netmuster.console.wording import naturally

_COLLECTIONS = {"network": ("networks",), "router": ("routers",), "pool": ("lb", "pools")}


async def all_work(visit: Visit) -> View:
    work = await visit.api.get("placements")
    placed = {each["resource_id"] for each in work}
    for resource in ("router", "network"):  # Until it has a port or DHCP, it needs no host and has no placement.
        work += [
            each | {"resource": resource, "resource_id": each["id"], "host": None, "is_idle": True}
            for each in await visit.api.get(*_COLLECTIONS[resource], fields=["id", "name", "status"])
            if each["id"] not in placed
        ]
    found = [each for each in work if visit.finds(each["name"], each["resource_id"])]
    found.sort(key=lambda it: ("is_idle" in it, it["status"] == "ACTIVE" and bool(it["host"]), naturally(it["name"])))
    return "work.html", {"work": page_of(visit, found)}


async def placement(visit: Visit) -> View:
    api, id = visit.api, visit["id"]
    it = next((each for each in await api.get("explanations", resource=id) if each["id"] == id), None)
    if it is None:
        raise Refusal(404, "There is no such network, router or load balancer.")
    shown = await api.get(*path, id) if (path := _COLLECTIONS.get(it["resource"])) else {}
    if it["resource"] == "loadbalancer":
        shown = next(iter(await api.load_balancers(id=id)), {})
    standbys = {each["standby"] for each in it["placements"]}
    others = sorted(it["other_agents"], key=lambda agent: (agent["host"] not in standbys, naturally(agent["host"])))
    return "placement.html", {
        "it": it,
        "shown": shown,
        "standbys": standbys,
        "others": page_of(visit, others, size=20),
        "events": await events_of(visit, 20, resource_id=id),
    }


async def preview(visit: Visit) -> View:
    drained = await visit.api.get("hosts", visit["id"]) if visit["id"] else None
    moves = await visit.api.send("POST", ("relocation_plans",), {"relocation": _relocation(visit)})
    return "preview.html", {"host": drained, "moves": page_of(visit, moves)}


async def relocate(visit: Visit) -> str:
    await visit.api.send("POST", ("relocations",), {"relocation": _relocation(visit)})
    return "/console"


def _relocation(visit: Visit) -> Json:
    return {"kind": "drain", "host_id": visit["id"]} if visit["id"] else {"kind": "rebalance"}
