"""The hosts: all of them, their map, and each one's page."""

from itertools import groupby
from urllib.parse import quote

from netmuster.console import fleet_map
from netmuster.console.api import Api, Json, Refusal
from netmuster.console.pages.history import events_of
from netmuster.console.paging import page_of
from netmuster.console.visit import View, Visit
from netmuster.console.wording import naturally

_MOST_CARDS = 12
_UNDER_WAY = ["RUNNING", "WAITING"]


async def overview(visit: Visit) -> View:
    api, find, zone = visit.api, visit["find"], visit["zone"]
    status, everyone = await api.get("status"), await _hosts(api)
    hosts = [
        host
        for host in everyone
        if zone in ("", host["availability_zone"])
        and (visit.finds(host["name"], host["tunnel_address"]) or find.casefold() in host["states"])
    ]
    members = [host for host in hosts if host["member"]]
    values = {
        "status": status,
        "counts": status["hosts"] | {"healthy": sum(it["member"] and "healthy" in it["states"] for it in everyone)},
        "waiting": page_of(visit, [host for host in hosts if not host["member"]], "waiting", 20),
        "relocations": await api.get("relocations", status=_UNDER_WAY),
        "names": {host["id"]: host["name"] for host in everyone},
        "events": await events_of(visit, 8, fleet="true"),
    }
    if (find or zone) and len(members) > _MOST_CARDS:
        members.sort(key=lambda host: (host["name"] != find, host["rank"]))
        return "overview.html", values | {"listed": page_of(visit, members)}
    members.sort(key=_zone_of)
    return "overview.html", values | {"zones": {name: _zone(list(alike)) for name, alike in groupby(members, _zone_of)}}


async def tunnel_map(visit: Visit) -> View:
    api = visit.api
    members, placements = [host for host in await _hosts(api) if host["member"]], await api.get("placements")
    found = [host["name"] for host in members if visit["around"] and visit.finds(host["name"], key="around")]
    around = min(found, key=lambda name: (name != visit["around"], len(name)), default="")
    shown = fleet_map.choose(members, placements, around)
    tunnels = await api.get("tunnels", host_id=[host["id"] for host in shown]) if shown else []
    maps = fleet_map.draw(shown, placements, tunnels)
    return "map.html", {"maps": maps, "drawn": len(shown), "members": len(members), "around": around}


async def host(visit: Visit) -> View:
    api = visit.api
    shown = _with_state(await api.get("hosts", visit["id"]))
    work = [each for each in await api.get("placements") if shown["id"] in (each["host_id"], each["standby_host_id"])]
    guests = sorted(await api.get("hosts", shown["id"], "guest_ports"), key=lambda port: naturally(port["name"]))
    return "host.html", {
        "host": shown,
        "work": page_of(visit, work),
        "guests": page_of(visit, guests, "guests", 20),
        "relocations": await api.get("relocations", host_id=shown["id"], status=_UNDER_WAY),
        "names": {shown["id"]: shown["name"]},
        "events": await events_of(visit, 20, host=shown["name"]),
    }


async def admit(visit: Visit) -> str:
    membership = {"agent_id": visit["id"], "ip_address": visit["address"]}
    try:
        await visit.api.send("POST", ("agent_memberships",), {"agent_membership": membership})
    except Refusal as refusal:
        # The second of a double click, or of two administrators, has got what it asked for.
        if refusal.status != 409 or not await visit.api.get("agent_memberships", **membership):
            raise
    return "/console"


async def cordon(visit: Visit) -> str:
    await visit.api.send("PUT", ("hosts", visit["id"]), {"host": {"cordoned": visit["cordoned"]}})
    return f"/console/hosts/{quote(visit['id'])}"


async def _hosts(api: Api) -> list[Json]:
    return sorted(map(_with_state, await api.get("hosts")), key=lambda host: naturally(host["name"]))


def _with_state(host: Json) -> Json:
    """All its states, and the worst as a word, a colour, and a rank that is lowest for the worst."""
    alive = host["alive"]  # Nothing is known of a dead host's health.
    states = (
        (not alive, "dead", "bad"),
        (host["fenced"], "fenced", "bad"),
        (alive and not host["healthy"], "degraded", "bad"),
        (not host["member"], "not admitted", "idle"),
        (host["cordoned"], "cordoned", "idle"),
        (alive and not host["in_sync"], "syncing", "busy"),
        (alive and host["healthy"], "healthy", "good"),
    )
    rank, state, tone = next((rank, state, tone) for rank, (holds, state, tone) in enumerate(states) if holds)
    load = sum(agent["load"] for agent in host["agents"])
    # Every change has hosts syncing for a moment, which must not reorder a list.
    return host | {
        "state": state,
        "states": [word for holds, word, _ in states if holds],
        "tone": tone,
        "rank": len(states) if tone in ("busy", "good") else rank,
        "load": load,
    }


def _zone_of(host: Json) -> str:
    return str(host["availability_zone"])


def _zone(hosts: list[Json]) -> Json:
    """A large zone has a square for each host, and cards only for those that need attention, the worst first."""
    if len(hosts) <= _MOST_CARDS:
        return {"count": len(hosts), "cards": hosts}
    ailing = sorted((host for host in hosts if host["tone"] in ("bad", "idle")), key=lambda host: host["rank"])
    return {"count": len(hosts), "cards": ailing[:_MOST_CARDS], "without_cards": ailing[_MOST_CARDS:], "squares": hosts}
