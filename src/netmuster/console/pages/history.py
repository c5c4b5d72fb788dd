"""Events, newest first."""

from netmuster.console.api import Json
from netmuster.console.pages.project import about_project
from netmuster.console.paging import ROWS
from netmuster.console.visit import View, Visit

_FILTERS = ("kind", "fleet", "resource", "user", "since", "host", "resource_id", "request_id")


async def timeline(visit: Visit) -> View:
    filters = {key: visit[key] for key in _FILTERS if visit[key]}
    values: Json = {}
    if visit["project"]:
        filters["project_id"] = visit.project_id
        values = await about_project(visit)
    return "events.html", values | {"events": await events_of(visit, ROWS, visit["before"], visit["after"], **filters)}


async def events_of(visit: Visit, most: int, before: str = "", after: str = "", **filters: str) -> Json:
    """With the ids from which `older` and `newer` ones go on, if there are any. New events do not shift such pages."""
    place = {"marker": before or after} if before or after else {}
    direction = "asc" if after and not before else "desc"
    query = {"sort_key": "id", "sort_dir": direction, "limit": most + 1} | place | filters
    found = await visit.api.get("events", **query)
    rows, goes_on = found[:most], len(found) > most
    has_older, has_newer = (goes_on, bool(before)) if direction == "desc" else (True, goes_on)
    rows.sort(key=lambda event: event["id"], reverse=True)
    return {
        "rows": rows,
        "older": rows and has_older and rows[-1]["id"],
        "newer": rows and has_newer and rows[0]["id"],
        "filters": filters,
    }
