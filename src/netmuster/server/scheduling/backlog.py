"""Places the work that could not be placed when it was created, once the fleet changes or its hold ends."""

from functools import partial

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.database import Database
from netmuster.server.store.tables import bindings, workloads

_BATCH = 50  # So that requests get their turn at the writer in between.
_RELEASED = workloads.select().where(workloads.c.held_until <= bindparam("now"))
_WAITING = workloads.select().where(workloads.c.waiting, workloads.c.held_until.is_(None))


class Backlog:
    def __init__(self, database: Database, scheduler: Scheduler) -> None:
        self._database = database
        self._scheduler = scheduler

    def review(self, tx: Transaction) -> None:
        """At start-up, since the number of replicas is a setting."""
        replicas = select(func.count()).where(bindings.c.resource_id == workloads.c.id).scalar_subquery()
        for resource, work in self._scheduler.work.items():
            short = workloads.update().where(workloads.c.resource == resource)
            tx.execute(short.values(waiting=workloads.c.waiting | (replicas < work.replicas(tx.settings))))
        self._scheduler.fleet_changed = True

    async def cycle(self) -> None:
        changed, self._scheduler.fleet_changed = self._scheduler.fleet_changed, False
        try:
            due = await self._database.read(lambda tx: tx.rows(_RELEASED, now=tx.now))
            if changed:
                # On the writer, so as to come after the change, which may not have been committed yet.
                due += await self._database.write(lambda tx: tx.rows(_WAITING))
            for start in range(0, len(due), _BATCH):
                await self._database.write(partial(self._settle, due[start : start + _BATCH]))
        except Exception:
            self._scheduler.fleet_changed |= changed
            raise

    def _settle(self, due: list[Row], tx: Transaction) -> None:
        for workload in due:
            if workload["resource"] in self._scheduler.work and tx.find(workloads, id=workload["id"]):
                self._scheduler.settle(tx, workload["resource"], workload["id"])
