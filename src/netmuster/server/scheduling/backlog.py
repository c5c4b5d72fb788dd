"""Notices the changes to the fleet that work must follow, and looks again at the work that waits for one."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import bindparam, func, or_, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import Watcher
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.scheduling.scheduler import HOLD_SECONDS, Scheduler
from netmuster.server.store.database import Database
from netmuster.server.store.tables import bindings, fleet_state, workloads

_BATCH = 20  # So that requests get their turn at the writer in between.
_RELEASED = select(workloads.c.id).where(
    (workloads.c.retry_at <= bindparam("now")) | (workloads.c.retry_at > bindparam("latest"))
)
_WAITING = select(workloads.c.id).where(workloads.c.waiting)
_ON_HOST = select(bindings.c.resource_id).where(
    or_(bindings.c.host_id == bindparam("host"), bindings.c.standby_host_id == bindparam("host"))
)
_RECONSIDER = workloads.update().where(workloads.c.id.in_(_ON_HOST)).values(waiting=True)
_FLEET_CHANGED = fleet_state.update().values(changes=fleet_state.c.changes + 1)


class Backlog:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._changes_seen = -1

    def prepare(self, tx: Transaction) -> None:
        """At start-up, since the number of replicas and whether there are standbys are settings."""
        own = select(func.count()).where(bindings.c.resource_id == workloads.c.id)
        backed = own.where(bindings.c.standby_agent_id.is_not(None)).scalar_subquery()
        for resource, work in self._scheduler.work.items():
            replicas = work.replicas(tx.settings)
            is_off = (
                backed < replicas
                if work.may_fail_over(tx.settings)
                else (backed > 0) | (own.scalar_subquery() < replicas)
            )
            tx.execute(workloads.update().where(workloads.c.resource == resource, is_off).values(waiting=True))

    async def cycle(self, database: Database) -> None:
        changes, due = await database.read(self._due)
        for start in range(0, len(due), _BATCH):
            await database.write(partial(self._scheduler.review, ids=due[start : start + _BATCH]))
        self._changes_seen = changes

    def _due(self, tx: Transaction) -> tuple[int, list[str]]:
        (state,) = tx.find(fleet_state)
        waiting = tx.values(_WAITING) if state["changes"] != self._changes_seen else ()
        return state["changes"], [*waiting, *tx.values(_RELEASED, now=tx.now, latest=tx.now + HOLD_SECONDS)]

    def watchers(self, collections: Sequence[object]) -> list[tuple[str, Watcher]]:
        placed = [each for each in collections if isinstance(each, Resource) and each.name in self._scheduler.work]
        return [
            ("agents", self._follow_agent),
            ("ports", self._follow_port),
            ("nsdb_hosts", self._follow_host),
            ("tunnel_zone_hosts", self._follow_membership),
            *((each.table.name, _forget) for each in placed),
        ]

    def _follow_agent(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before is None or after is None:
            tx.execute(_FLEET_CHANGED)
        elif after["deleted"] != before["deleted"] or _extensions(before) != _extensions(after):
            self._review_host(tx, after["host_id"])
        elif any(before[key] != after[key] for key in ("admin_state_up", "availability_zone")):
            reconsider(tx, after["host_id"])
        elif after["alive"] and not before["alive"]:
            tx.execute(_FLEET_CHANGED)

    def _follow_port(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after and after["work_id"] and before["required_extensions"] != after["required_extensions"]:
            self._scheduler.review(tx, [after["work_id"]])

    def _follow_host(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after and before["physical_networks"] != after["physical_networks"]:
            self._review_host(tx, after["id"])
        elif before and after and any(before[key] != after[key] for key in ("condition", "verdict", "pulse")):
            reconsider(tx, after["id"])

    def _follow_membership(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after is None:
            tx.when_gone(before, partial(self._review_host, tx, before["host_id"]))
        else:
            tx.execute(_FLEET_CHANGED)

    def _review_host(self, tx: Transaction, host_id: str) -> None:
        tx.execute(_FLEET_CHANGED)
        self._scheduler.review(tx, tx.values(_ON_HOST, host=host_id))


def reconsider(tx: Transaction, host_id: str) -> None:
    """Has the next cycle look at a host's work and standbys, and at all that waits."""
    tx.execute(_RECONSIDER, host=host_id)
    tx.execute(_FLEET_CHANGED)


def _extensions(agent: Row) -> object:
    return agent["configurations"].get("extensions")


def _forget(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        for binding in tx.find(bindings, resource_id=before["id"]):
            tx.delete(bindings, binding)
        tx.delete(workloads, before)
