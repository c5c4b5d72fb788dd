"""Availability zones, which exist because agents say that they are in them."""

from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import select

from netmuster.extensions.server.attributes import Attribute, fixed
from netmuster.extensions.server.collection import Computed, ExtraFields, grouped
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import NULL_IS_EMPTY, Label
from netmuster.extensions.server.work import Work
from netmuster.model.errors import NotFound
from netmuster.server.store.tables import agents, bindings

HINTS = "availability_zone_hints"

_OFFERED = (
    select(agents.c.availability_zone, agents.c.agent_type, agents.c.alive & agents.c.admin_state_up)
    .where(~agents.c.deleted)
    .distinct()
)
_ZONES_OF = select(bindings.c.resource_id, agents.c.availability_zone).join(agents).distinct()


class Zones(Computed):
    name = "availability_zone"
    operations = frozenset({"list"})
    attributes = (Attribute("name"), Attribute("resource"), Attribute("state"))

    def everything(self, tx: Transaction) -> list[Row]:
        return [
            {"name": name, "resource": resource, "state": "available" if is_available else "unavailable"}
            for (name, resource), is_available in sorted(_zones(tx).items())
        ]

    def place(self, row: Row) -> tuple[Any, ...]:
        return row["name"], row["resource"]

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)


class ZoneFields(ExtraFields):
    """For the collection of any work that takes zone hints."""

    attributes = (
        fixed(HINTS, Annotated[list[Label], Field(max_length=32), NULL_IS_EMPTY], [], recorded=True),
        Attribute("availability_zones", list[str]),
    )

    def __init__(self, work: Work) -> None:
        self._work = work

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        zones = grouped(tx, _ZONES_OF, [row["id"] for row in rows])
        for row in rows:
            row["availability_zones"] = sorted(zones[row["id"]])

    def columns(self, tx: Transaction, row: Row | None, given: Row) -> Row:
        """A zone that is only unavailable passes: the resource waits for it."""
        zones = _zones(tx) if given.get(HINTS) else {}
        for hint in given.get(HINTS, ()):
            if (hint, self._work.resource) not in zones:
                raise NotFound("AvailabilityZoneNotFound", f"AvailabilityZone {hint} could not be found.")
        return given


def _zones(tx: Transaction) -> dict[tuple[str, str], bool]:
    """By zone and resource, whether any agent there takes work."""
    zoned = [work for work in tx.registry.scheduler.work.values() if work.takes_zone_hints]
    zones: dict[tuple[str, str], bool] = {}
    for name, agent_type, takes_work in tx.execute(_OFFERED):
        for key in ((name, work.resource) for work in zoned if work.agent.agent_type == agent_type):
            zones[key] = zones.get(key, False) or bool(takes_work)
    return zones
