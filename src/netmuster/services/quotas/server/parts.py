"""Quotas of things that are parts of a row, and so are no collection's members."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.quotas.server.addresses import EXTERNAL, SHARED, external_of_project, of_port, shared_of_project
from netmuster.services.quotas.server.bounds import raise_bound, set_bound
from netmuster.services.quotas.server.held_back import held_back
from netmuster.services.quotas.server.tally import refuse_excess


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    table: str
    column: str  # The list that holds them.
    in_row: Callable[[Transaction, Row], list[str]]
    in_project: Callable[[Transaction, str], int]

    def on_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        """Only growth is refused, so a project that is over its limit can still change and shed what it has."""
        if not (after and after["project_id"] and after[self.column]):
            return
        if before and before[self.column] == after[self.column]:
            return
        project_id, has, had = after["project_id"], self.in_row(tx, after), self.in_row(tx, before) if before else ()
        if not (added := len(set(has).difference(had))):
            return
        bound = raise_bound(tx, self.name, project_id, added)
        if not tx.caller.project_id:  # As with any quota, the server itself is not refused. It alone has no project.
            return
        if bound is not None and bound <= tx.registry.quotas.limit(tx, self.name, project_id):
            return
        # To swap an address for another is growth too, while the first is held back.
        if len(has) > len(had) or held_back(tx, self.name, project_id).count:
            count = refuse_excess(tx, self.name, project_id, lambda: self.in_project(tx, project_id))
            if count is not None:  # What it gives up now may yet be held back.
                set_bound(tx, self.name, project_id, count + len(set(had).difference(has)))


def _routes_of_router(tx: Transaction, router: Row) -> list[str]:
    return [f"{route['destination']} {route['nexthop']}" for route in router["routes"]]


def _routes_of_project(tx: Transaction, project_id: str) -> int:
    routers = tx.table("router")
    return sum(map(len, tx.values(select(routers.c.routes).where(routers.c.project_id == project_id))))


PARTS = (
    Part("router_route", "routers", "routes", _routes_of_router, _routes_of_project),
    # A port may have 256 addresses, so on a shared network no quota of ports would leave any for others.
    Part(EXTERNAL, "ports", "fixed_ips", partial(of_port, EXTERNAL), external_of_project),
    Part(SHARED, "ports", "fixed_ips", partial(of_port, SHARED), shared_of_project),
)
