"""What each address shows, what each button does, and which tabs a user gets."""

from netmuster.console.pages import fleet, history, project, things, trace, work
from netmuster.console.sessions import Viewer
from netmuster.console.visit import Handler, View, Visit


async def _start(visit: Visit) -> View:
    return await (fleet.overview if visit.viewer.is_admin else project.drawing)(visit)


_ADMIN_TABS = {
    "Fleet": "",
    "Map": "/map",
    "Work": "/work",
    "Projects": "/projects",
    "Trace": "/trace",
    "Events": "/events",
}
_MEMBER_TABS = {"Networks": "", "Groups": "/groups", "Quotas": "/quotas", "Trace": "/trace", "History": "/events"}
_FOR_ADMINS = {"map", "hosts", "work", "rebalance", "projects"}

PAGES: dict[str, Handler] = {
    "": _start,
    "/map": fleet.tunnel_map,
    "/hosts/{id}": fleet.host,
    "/work": work.all_work,
    "/work/{id}": work.placement,
    "/hosts/{id}/drain": work.preview,
    "/rebalance": work.preview,
    "/events": history.timeline,
    "/trace": trace.trace,
    "/projects": project.projects,
    "/networks": project.drawing,
    "/groups": project.groups,
    "/quotas": project.quotas,
    "/networks/{id}": things.network,
    "/subnets/{id}": things.subnet,
    "/routers/{id}": things.router,
    "/ports/{id}": things.port,
    "/floatingips/{id}": things.floating_ip,
    "/loadbalancers/{id}": things.load_balancer,
    "/pools/{id}": things.pool,
    "/groups/{id}": things.group,
    "/rules/{id}": things.rule,
}
ACTIONS: dict[str, Handler] = {
    "/hosts/{id}/admit": fleet.admit,
    "/hosts/{id}/cordon": fleet.cordon,
    "/hosts/{id}/drain": work.relocate,
    "/rebalance": work.relocate,
    "/trace": trace.probe,
}


def tabs_of(viewer: Viewer | None) -> dict[str, str]:
    if viewer is None or not viewer.is_reader:
        return {}
    return _ADMIN_TABS if viewer.is_admin else _MEMBER_TABS


def is_for_admins(address: str) -> bool:
    return address.partition("?")[0].removeprefix("/console/").partition("/")[0] in _FOR_ADMINS
