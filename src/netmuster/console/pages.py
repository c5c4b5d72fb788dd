"""What each page shows, and what each button does."""

import re
from itertools import groupby
from urllib.parse import quote

from netmuster.console import drawing
from netmuster.console.api import Api, Json, Refusal

_MOST_CARDS, _MOST_ROWS = 12, 200
_COLLECTIONS = {"network": ("networks",), "router": ("routers",), "pool": ("lb", "pools")}


async def overview(api: Api, given: Json) -> tuple[str, Json]:
    try:
        status = await api.get("status")
    except Refusal as refusal:
        if refusal.status != 403:
            raise
        return await _own_project(api)
    find = given.get("find", "").strip()
    hosts = [host for host in await _hosts(api) if find.lower() in host["name"].lower()]
    members = sorted((host for host in hosts if host["member"]), key=lambda host: host["availability_zone"])
    zones = {name: _zone(list(alike)) for name, alike in groupby(members, lambda host: host["availability_zone"])}
    return "overview.html", {
        "status": status,
        "find": find,
        "zones": zones,
        "waiting": [host for host in hosts if not host["member"]],
        "relocations": await api.get("relocations", status=["RUNNING", "WAITING"]),
        "names": {host["id"]: host["name"] for host in hosts},
        "events": await _events(api, 8),
    }


async def fleet_map(api: Api, given: Json) -> tuple[str, Json]:
    members, placements = [host for host in await _hosts(api) if host["member"]], await api.get("placements")
    shown = drawing.choose(members, placements, given.get("around", "").strip())
    tunnels = await api.get("tunnels", host_id=[host["id"] for host in shown]) if shown else []
    return "map.html", {
        "map": drawing.draw(shown, placements, tunnels),
        "members": len(members),
        "around": given.get("around", ""),
    }


async def host(api: Api, given: Json) -> tuple[str, Json]:
    shown = _with_state(await api.get("hosts", given["id"]))
    work = [each for each in await api.get("placements") if shown["id"] in (each["host_id"], each["standby_host_id"])]
    return "host.html", {
        "host": shown,
        "work": work[:_MOST_ROWS],
        "more": len(work[_MOST_ROWS:]),
        "relocations": await api.get("relocations", host_id=shown["id"], status=["RUNNING", "WAITING"]),
        "names": {shown["id"]: shown["name"]},
        "events": await _events(api, 20, host=shown["name"]),
    }


async def all_work(api: Api, given: Json) -> tuple[str, Json]:
    find = given.get("find", "").strip()
    work = [
        each for each in await api.get("placements") if find.lower() in f"{each['name']} {each['resource_id']}".lower()
    ]
    work.sort(key=lambda each: each["status"] == "ACTIVE" and bool(each["host"]))
    return "work.html", {"work": work[:_MOST_ROWS], "more": len(work[_MOST_ROWS:]), "find": find}


async def resource(api: Api, given: Json) -> tuple[str, Json]:
    found = [each for each in await api.get("explanations", resource=given["id"]) if each["id"] == given["id"]]
    if not found:
        raise Refusal(404, "There is no such network, router or load balancer.")
    path = _COLLECTIONS.get(found[0]["resource"])
    shown = await api.get(*path, given["id"]) if path else {}
    if found[0]["resource"] == "loadbalancer":
        shown = next(iter(await api.load_balancers(id=given["id"]) or ()), {})
    return "resource.html", {"it": found[0], "shown": shown, "events": await _events(api, 20, resource_id=given["id"])}


async def timeline(api: Api, given: Json) -> tuple[str, Json]:
    kind = given.get("kind", "")
    return "events.html", {"kind": kind, "events": await _events(api, _MOST_ROWS, **({"kind": kind} if kind else {}))}


async def preview(api: Api, given: Json) -> tuple[str, Json]:
    drained = await api.get("hosts", given["id"]) if "id" in given else None
    moves = await api.send("POST", ("relocation_plans",), {"relocation": _relocation(given)})
    return "preview.html", {"host": drained, "moves": moves[:_MOST_ROWS], "count": len(moves)}


async def admit(api: Api, given: Json) -> str:
    membership = {"agent_id": given["id"], "ip_address": given.get("address", "").strip()}
    await api.send("POST", ("agent_memberships",), {"agent_membership": membership})
    return ""


async def cordon(api: Api, given: Json) -> str:
    await api.send("PUT", ("hosts", given["id"]), {"host": {"cordoned": given.get("cordoned")}})
    return f"/hosts/{quote(given['id'])}"


async def relocate(api: Api, given: Json) -> str:
    await api.send("POST", ("relocations",), {"relocation": _relocation(given)})
    return ""


def _relocation(given: Json) -> Json:
    return {"kind": "drain", "host_id": given["id"]} if "id" in given else {"kind": "rebalance"}


async def _own_project(api: Api) -> tuple[str, Json]:
    aliases = {each["alias"] for each in await api.get("extensions")}
    kinds = {kind: path for kind, path in _COLLECTIONS.items() if kind != "pool" or "lbaas" in aliases}
    found = {kind: await api.get(*path, limit=_MOST_ROWS) for kind, path in kinds.items()}
    balancers = await api.load_balancers(limit=_MOST_ROWS)
    return "project.html", {"kinds": found | ({} if balancers is None else {"load balancer": balancers})}


async def _events(api: Api, limit: int, **filters: str) -> list[Json]:
    return list(await api.get("events", sort_key="id", sort_dir="desc", limit=limit, **filters))


async def _hosts(api: Api) -> list[Json]:
    def naturally(host: Json) -> list[str]:
        return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", host["name"])]

    return sorted(map(_with_state, await api.get("hosts")), key=naturally)


def _with_state(host: Json) -> Json:
    """Its worst fact, as a word and a colour."""
    states = (
        (not host["alive"], "dead", "bad"),
        (host["fenced"], "fenced", "bad"),
        (not host["healthy"], "degraded", "bad"),
        (not host["member"], "not admitted", "idle"),
        (host["cordoned"], "cordoned", "idle"),
        (not host["in_sync"], "syncing", "busy"),
        (True, "healthy", "good"),
    )
    state, tone = next((state, tone) for holds, state, tone in states if holds)
    return host | {"state": state, "tone": tone, "load": sum(agent["load"] for agent in host["agents"])}


def _zone(hosts: list[Json]) -> Json:
    """A large zone has cards only for those that need attention, and a square for each host."""
    is_large = len(hosts) > _MOST_CARDS
    cards = [host for host in hosts if not is_large or host["tone"] in ("bad", "idle")]
    return {"count": len(hosts), "cards": cards[:_MOST_CARDS], "squares": hosts if is_large else []}


PAGES = {
    "": overview,
    "/map": fleet_map,
    "/work": all_work,
    "/work/{id}": resource,
    "/events": timeline,
    "/hosts/{id}": host,
    "/hosts/{id}/drain": preview,
    "/rebalance": preview,
}
ACTIONS = {
    "/hosts/{id}/admit": admit,
    "/hosts/{id}/cordon": cordon,
    "/hosts/{id}/drain": relocate,
    "/rebalance": relocate,
}
