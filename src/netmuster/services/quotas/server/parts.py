"""Quotas of things that are parts of a row, and so are no collection's members."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import func, select

from netmuster.extensions.server import Conflict, Row, Transaction


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    table: str
    column: str  # The list that holds them.
    in_row: Callable[[Transaction, Row], int]
    in_project: Callable[[Transaction, str], int]

    def on_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        """Only growth is refused, so a project that is over its limit can still change and shed what it has."""
        # As with any quota, the server itself is not refused. It alone acts for no project.
        if not (after and after["project_id"] and tx.caller.project_id) or not after[self.column]:
            return
        if before and before[self.column] == after[self.column]:
            return
        added, project_id = self.in_row(tx, after) - (self.in_row(tx, before) if before else 0), after["project_id"]
        if added <= 0 or (most := tx.registry.quotas.limit(tx, self.name, project_id)) < 0:
            return
        # A bulk is counted once, and again only if it seems to have reached the limit.
        at_most, key = tx.memo(_upper_bounds), (self.name, project_id)
        is_within = key in at_most and at_most[key] + added <= most
        at_most[key] = at_most[key] + added if is_within else self.in_project(tx, project_id)
        if at_most[key] > most:
            raise Conflict("OverQuota", f"Quota exceeded for resources: ['{self.name}']. The project may have {most}.")


def _upper_bounds(tx: Transaction) -> dict[tuple[str, str], int]:
    return {}


def _routes_of_project(tx: Transaction, project_id: str) -> int:
    routers = tx.table("router")
    return sum(map(len, tx.values(select(routers.c.routes).where(routers.c.project_id == project_id))))


def _external_addresses_of_port(tx: Transaction, port: Row) -> int:
    known, network_id = tx.memo(_networks), port["network_id"]
    if network_id not in known:
        known[network_id] = tx.get(tx.table("network"), network_id)
    if not known[network_id]["router:external"] or known[network_id]["project_id"] == port["project_id"]:
        return 0
    return sum(":" not in ip["ip_address"] for ip in port["fixed_ips"])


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
    Part("router_route", "routers", "routes", lambda tx, router: len(router["routes"]), _routes_of_project),
    # A port may have 256 addresses, so on a shared external network no quota of ports would leave any for others.
    Part("external_address", "ports", "fixed_ips", _external_addresses_of_port, _external_addresses_of_project),
)
