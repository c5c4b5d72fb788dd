"""Notices the changes to the fleet that work must follow, and looks again at the work that waits for one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import Select, bindparam, func, or_, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import Watcher
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.scheduling import simulation, troubles
from netmuster.server.scheduling.scheduler import HOLD_SECONDS, Scheduler
from netmuster.server.store.database import Database
from netmuster.server.store.tables import agents, bindings, fleet_state, nsdb_hosts, ports, workloads

_BATCH = 20  # So that requests get their turn at the writer in between.
_RELEASED = select(workloads.c.id).where(
    (workloads.c.retry_at <= bindparam("now")) | (workloads.c.retry_at > bindparam("latest"))
)
_WAITING = select(workloads.c.id).where(workloads.c.waiting)
_UNPLACED = _WAITING.where(workloads.c.id.not_in(select(bindings.c.resource_id)))
_ON_HOST = select(bindings.c.resource_id).where(
    or_(bindings.c.host_id == bindparam("host"), bindings.c.standby_host_id == bindparam("host"))
)
_RECONSIDER = workloads.update().where(workloads.c.id.in_(_ON_HOST)).values(waiting=True)
_FLEET_CHANGED = fleet_state.update().values(changes=fleet_state.c.changes + 1)
_OWNER, _STANDBY = agents.alias(), agents.alias()
_IN_ONE_ZONE = (
    select(bindings.c.resource_id)
    .join(_OWNER, _OWNER.c.id == bindings.c.agent_id)
    .join(_STANDBY, _STANDBY.c.id == bindings.c.standby_agent_id)
    .where(_OWNER.c.availability_zone == _STANDBY.c.availability_zone)
)
_ZONES = select(func.count(func.distinct(agents.c.availability_zone)))
_IN_ZONE = (
    select(agents.c.id)
    .where(agents.c.agent_type == bindparam("type"), agents.c.availability_zone == bindparam("zone"), ~agents.c.deleted)
    .limit(2)
)
_IN_ERROR = select(ports.c.work_id).where(ports.c.work_id.is_not(None), ports.c.status == "ERROR").distinct()


class Backlog:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._changes_seen: int | None = None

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
        if tx.values(_ZONES)[0] > 1:
            _look_again(tx, _IN_ONE_ZONE)
        self._recount_real_members(tx)
        self._scheduler.review_failures_apart(tx, tx.values(_IN_ERROR))

    async def cycle(self, database: Database) -> None:
        changes, due, troubled = await database.read(self._due)
        if self._changes_seen is None:
            unplaced = await database.read(lambda tx: tx.values(_UNPLACED))
            for start in range(0, len(unplaced), _BATCH):
                await database.write(partial(self._resume, unplaced[start : start + _BATCH]))
        for start in range(0, len(troubled), _BATCH):
            await database.write(
                partial(self._scheduler.review_failures_apart, ids=troubled[start : start + _BATCH], may_move=True)
            )
        for start in range(0, len(due), _BATCH):
            await database.write(partial(self._scheduler.review_apart, ids=due[start : start + _BATCH]))
        self._changes_seen = changes

    def _resume(self, ids: Sequence[str], tx: Transaction) -> None:
        tx.registry.set_aside.run_batch(tx, ids, self._scheduler.resume, "Resuming {}".format, retry=True)

    def _due(self, tx: Transaction) -> tuple[int, list[str], list[str]]:
        (state,) = tx.find(fleet_state)
        waiting = tx.values(_WAITING) if state["changes"] != self._changes_seen else ()
        released = tx.values(_RELEASED, now=tx.now, latest=tx.now + HOLD_SECONDS)
        return state["changes"], [*waiting, *released], troubles.due(tx)

    def watchers(self, collections: Sequence[object]) -> list[tuple[str, Watcher]]:
        placed = [each for each in collections if isinstance(each, Resource) and each.name in self._scheduler.work]
        return [
            ("agents", self._on_agent_change),
            ("agents", _on_zone_change),
            ("troubles", _on_blame_change),
            ("ports", self._on_port_change),
            ("nsdb_hosts", self._on_host_change),
            ("tunnel_zone_hosts", self._on_membership_change),
            *((each.table.name, _forget) for each in placed),
        ]

    def _on_agent_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before is None or after is None:
            tx.execute(_FLEET_CHANGED)
        elif after["deleted"] != before["deleted"] or _extensions(before) != _extensions(after):
            self._review_host(tx, after["host_id"])
        elif any(before[key] != after[key] for key in ("admin_state_up", "availability_zone")):
            reconsider(tx, after["host_id"])
        elif after["alive"] and not before["alive"]:
            tx.execute(_FLEET_CHANGED)

    def _on_port_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after and after["work_id"] and before["required_extensions"] != after["required_extensions"]:
            self._scheduler.review(tx, [after["work_id"]])

    def _on_host_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and after and before["physical_networks"] != after["physical_networks"]:
            self._review_host(tx, after["id"])
        elif before and after and any(before[key] != after[key] for key in ("condition", "verdict", "pulse")):
            reconsider(tx, after["id"])
        if before and after and before["condition"] != after["condition"]:
            if simulation.is_simulated(before) != simulation.is_simulated(after):
                self._recount_real_members(tx)
            self._scheduler.review_failures_apart(tx, sorted(troubles.newly_failing_or_mended(before, after)))
        if before and after and troubles.is_stuck(before) != troubles.is_stuck(after):
            self._scheduler.review_failures_apart(tx, tx.values(_ON_HOST, host=after["id"]))

    def _on_membership_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        is_real = not simulation.is_simulated(tx.get(nsdb_hosts, (after or before or {})["host_id"]))
        if before and after is None:
            if is_real:
                tx.when_gone(before, partial(self._recount_real_members, tx))
            tx.when_gone(before, partial(self._review_host, tx, before["host_id"]))
        else:
            if is_real and not tx.find(fleet_state)[0]["has_real_members"]:
                self._recount_real_members(tx)
            tx.execute(_FLEET_CHANGED)

    def _recount_real_members(self, tx: Transaction) -> None:
        if simulation.recount(tx):
            _look_again(tx, simulation.WORK_ON_SIMULATED)

    def _review_host(self, tx: Transaction, host_id: str) -> None:
        tx.execute(_FLEET_CHANGED)
        self._scheduler.review_apart(tx, tx.values(_ON_HOST, host=host_id))


def reconsider(tx: Transaction, host_id: str) -> None:
    """Has the next cycle look at a host's work and standbys, and at all that waits."""
    tx.execute(_RECONSIDER, host=host_id)
    tx.execute(_FLEET_CHANGED)


def _look_again(tx: Transaction, ids: Select[Any]) -> None:
    tx.execute(workloads.update().where(workloads.c.id.in_(ids)).values(waiting=True))
    tx.execute(_FLEET_CHANGED)


def _on_zone_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """The first agent of a zone may give standbys somewhere to go that is not their owner's."""
    if after is None or (before and all(before[key] == after[key] for key in ("availability_zone", "deleted"))):
        return
    if len(tx.rows(_IN_ZONE, type=after["agent_type"], zone=after["availability_zone"])) == 1:
        _look_again(tx, _IN_ONE_ZONE)


def _on_blame_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Hosts that are cleared of a failure may take work that waits."""
    if after and after["blame"] and not (before and before["blame"]):
        tx.execute(_FLEET_CHANGED)


def _extensions(agent: Row) -> object:
    return agent["configurations"].get("extensions")


def _forget(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        for binding in tx.find(bindings, resource_id=before["id"]):
            tx.delete(bindings, binding)
        tx.delete(workloads, before)
