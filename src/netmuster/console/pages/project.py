"""One project as a whole: its drawing, groups and quotas."""

import asyncio
from collections import Counter

from netmuster.console import estate, topology
from netmuster.console.api import Json
from netmuster.console.paging import page_of
from netmuster.console.visit import View, Visit
from netmuster.console.wording import naturally, noun

_BRANCHES_ON_A_PAGE = 20
_ALWAYS_SHOWN = {"network", "subnet", "port", "router", "floatingip", "security_group", "security_group_rule"}


async def projects(visit: Visit) -> View:
    """With Keystone there are no names to be had, so a project is known by what it owns."""
    api = visit.api
    await api.get("quotas", project_id=visit.project_id)  # Refused, unless the caller is an administrator.
    names = {each["id"]: each["name"] for each in await api.if_served("v3", "projects") or ()}
    names.setdefault(visit.viewer.project_id, visit.viewer.project)
    counts = {
        kind: Counter(each["project_id"] for each in await api.get(kind, fields="project_id"))
        for kind in ("networks", "routers", "floatingips")
    }
    found = [{"id": id, "name": names.get(id, id)} for id in set(names).union(*counts.values()) if id]
    found = sorted((it for it in found if visit.finds(it["id"], it["name"])), key=lambda it: naturally(it["name"]))
    return "projects.html", {"projects": page_of(visit, found), "counts": counts}


async def drawing(visit: Visit) -> View:
    owned = await estate.fetch(visit)
    # On a thread, as rendering is: a large project must not hold up the hosts' heartbeats.
    return "drawing.html", await asyncio.to_thread(_drawn, visit, owned) | await about_project(visit)


async def groups(visit: Visit) -> View:
    found = await visit.api.get("security-groups", **estate.in_view(visit))
    lent, names = await estate.lent(visit), {each["id"]: each for each in found}
    found = [it for it in found if visit.finds(it["name"], it["id"])]
    found.sort(key=lambda it: (it["project_id"] != visit.project_id, naturally(it["name"])))
    page = page_of(visit, [it | {"marks": topology.marks_of(it, visit.project_id, lent)} for it in found], size=10)
    remotes = await remotes_of(visit, [rule for it in page.rows for rule in it["security_group_rules"]], names)
    return "groups.html", {"groups": page, "remotes": remotes} | await about_project(visit)


async def quotas(visit: Visit) -> View:
    details = await visit.api.get("quotas", visit.project_id, "details")
    rows = [each | {"key": key, "taken": each["used"] + each["reserved"]} for key, each in details.items()]
    rows.sort(key=lambda it: noun(it["key"]))
    rows.sort(key=lambda it: -round(it["taken"] / it["limit"], 2) if it["limit"] > 0 else -(it["limit"] == 0))
    used = [it for it in rows if it["taken"] or it["limit"] == 0 or it["key"] in _ALWAYS_SHOWN]
    return "quotas.html", {"used": used, "unused": [it for it in rows if it not in used]} | await about_project(visit)


async def about_project(visit: Visit) -> Json:
    id = visit.project_id
    if id == visit.viewer.project_id:
        return {"project": {"id": id, "name": visit.viewer.project}}
    return {"project": await visit.api.if_served("v3", "projects", id) or {"id": id, "name": id}}


async def remotes_of(visit: Visit, rules: list[Json], known: dict[str, Json]) -> dict[str, Json]:
    """By id, the groups and address groups that these rules name."""
    remotes = dict(known)
    for collection, key in (("security-groups", "remote_group_id"), ("address-groups", "remote_address_group_id")):
        ids = {rule[key] for rule in rules if rule[key]} - known.keys()
        remotes |= {each["id"]: each for each in await estate.having(visit, collection, "id", ids)}
    return remotes


def _drawn(visit: Visit, owned: estate.Estate) -> Json:
    branches = topology.branches(owned)
    nodes = topology.every_node(branches)
    page = page_of(visit, topology.matching(branches, visit.finds), size=_BRANCHES_ON_A_PAGE)
    counts = Counter("loadbalancer" if node.type == "pool" else node.type for node in nodes if not node.marks)
    counts["network"] = sum(each["project_id"] == owned.project_id for each in owned.networks)
    counts["floatingip"] = len(owned.floating_ips)
    return {
        "tree": topology.tree(page.rows),
        "page": page,
        "counts": counts,
        "ailing": sorted((node for node in nodes if node.is_ailing), key=lambda node: naturally(node.label)),
        "most_ports": owned.lacks_ports and estate.MOST_PORTS,
        "start": next((node for node in nodes if node.end == visit["from"]), None),
    }
