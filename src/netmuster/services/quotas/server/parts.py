"""Quotas of things that are parts of a row, and so are no collection's members."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import func, select

from netmuster.extensions.server import Row, Transaction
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
        # As with any quota, the server itself is not refused. It alone acts for no project.
        if not (after and after["project_id"] and tx.caller.project_id) or not after[self.column]:
            return
        if before and before[self.column] == after[self.column]:
            return
        project_id, has, had = after["project_id"], self.in_row(tx, after), self.in_row(tx, before) if before else ()
        # To swap an address for another is growth too, while the first is held back.
        if (new := set(has).difference(had)) and (len(has) > len(had) or held_back(tx, self.name, project_id).count):
            refuse_excess(tx, self.name, project_id, len(new), lambda: self.in_project(tx, project_id))


def _routes_of_router(tx: Transaction, router: Row) -> list[str]:
    return [f"{route['destination']} {route['nexthop']}" for route in router["routes"]]


def _routes_of_project(tx: Transaction, project_id: str) -> int:
    routers = tx.table("router")
    return sum(map(len, tx.values(select(routers.c.routes).where(routers.c.project_id == project_id))))


def _external_addresses_of_port(tx: Transaction, port: Row) -> list[str]:
    known, network_id = tx.memo(_networks), port["network_id"]
    if network_id not in known:
        known[network_id] = tx.get(tx.table("network"), network_id)
    if not known[network_id]["router:external"] or known[network_id]["project_id"] == port["project_id"]:
        return []
    return [f"{ip['subnet_id']} {ip['ip_address']}" for ip in port["fixed_ips"] if ":" not in ip["ip_address"]]


def _networks(tx: Transaction) -> dict[str, Row]:
    return {}


def _external_addresses_of_project(tx: Transaction, project_id: str) -> int:
    """From the networks' addresses, which are few, and not from the project's ports, which may be a million."""
    networks, subnets, ports = map(tx.table, ("network", "subnet", "port"))
    of_others = select(networks.c.id).where(networks.c["router:external"], networks.c.project_id != project_id)
    scarce = select(subnets.c.id).where(subnets.c.network_id.in_(of_others), subnets.c.ip_version == 4)
    addresses = tx.registry.allocations
    holder = select(ports.c.project_id).where(ports.c.id == addresses.c.port_id).scalar_subquery()
    count: int = tx.values(select(func.count()).where(addresses.c.subnet_id.in_(scarce), holder == project_id))[0]
    return count


PARTS = (
    Part("router_route", "routers", "routes", _routes_of_router, _routes_of_project),
    # A port may have 256 addresses, so on a shared external network no quota of ports would leave any for others.
    Part("external_address", "ports", "fixed_ips", _external_addresses_of_port, _external_addresses_of_project),
)
