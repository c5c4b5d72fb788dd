"""Keeps Placement in step with the agents' reports. A report only marks work as due; a loop of its own does it."""

import asyncio
import logging
from functools import partial

import msgspec
from sqlalchemy import bindparam, select

from netmuster.extensions.server.collection import ExtraFields, grouped
from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.server.app.leader import Duty
from netmuster.server.store.database import Database
from netmuster.server.store.tables import agents, placement_syncs
from netmuster.services.placement.server.client import PlacementClient, Unreachable
from netmuster.services.placement.server.providers import Provider, providers_of
from netmuster.services.placement.settings import Placement

log = logging.getLogger(__name__)

_LONGEST_RETRY = 5
_DUE = placement_syncs.select().where(placement_syncs.c.due_at <= bindparam("now")).order_by("due_at").limit(100)
_WANTED = select(placement_syncs.c.wanted)
_FAILURES = select(agents.c.host_id, placement_syncs.c.failure).where(
    agents.c.id == placement_syncs.c.id, placement_syncs.c.failure.is_not(None)
)


def placement_plugin() -> ServicePlugin:
    return ServicePlugin("placement", watchers=(("agents", _on_agent_change),), fields=(_Failures(),), on_start=_review)


def placement_duties(settings: Settings) -> dict[str, Duty]:
    if not settings.section("placement", Placement).target:
        return {}
    client = PlacementClient(settings.section("placement", Placement), settings.origin("placement", "auth_type"))
    return {"Placement sync": (PlacementSync(client).cycle, 0.25)}


class _Failures(ExtraFields):
    resource = "host"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        failures = grouped(tx, _FAILURES, [row["id"] for row in rows])
        for row in rows:
            row["warnings"] += failures[row["id"]]


def _review(tx: Transaction) -> None:
    """At start-up, since `[placement]` may be new. What is in step already is left alone."""
    elsewhere = placement_syncs.c.target != tx.settings.section("placement", Placement).target
    forgotten = agents.update().where(agents.c.id.in_(select(placement_syncs.c.id).where(elsewhere)))
    tx.execute(forgotten.values(resources_synced=None))
    tx.execute(placement_syncs.delete().where(elsewhere))
    for agent in tx.find(agents):
        _want(tx, agent["id"], [] if agent["deleted"] else providers_of(agent))


def _on_agent_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if (
        before
        and after
        and all(before[key] == after[key] for key in ("configurations", "host", "deleted", "started_at"))
    ):
        return
    if after and not after["deleted"]:
        # Restarting an agent is the way to refill a Placement that has lost its data.
        _want(tx, after["id"], providers_of(after), again=bool(before and before["started_at"] != after["started_at"]))
    elif before:
        _want(tx, before["id"], [])


def _want(tx: Transaction, agent_id: str, providers: list[Provider], again: bool = False) -> None:
    wanted, sync = msgspec.to_builtins(providers), tx.first(placement_syncs, id=agent_id)
    if sync is None and providers and (target := tx.settings.section("placement", Placement).target):
        sync = tx.insert(placement_syncs, {"id": agent_id, "target": target, "wanted": [], "made": []})
    if sync and (again or sync["wanted"] != wanted):
        # Listed before they are made, so that a crash cannot leave one behind that nothing knows of.
        made = list(dict.fromkeys([*sync["made"], *(each.id for each in providers)]))
        tx.note(placement_syncs, agent_id, wanted=wanted, made=made, due_at=tx.now, failures=0)
        if sync["wanted"] != wanted and tx.find(agents, id=agent_id, resources_synced=True):
            tx.note(agents, agent_id, resources_synced=False)


class PlacementSync:
    def __init__(self, client: PlacementClient) -> None:
        self._client = client

    async def cycle(self, database: Database) -> None:
        outage = None
        for sync, spent in await database.read(_due):
            failure: NetmusterError | None = outage
            try:
                if not outage:
                    await asyncio.to_thread(self._sync, sync, spent)
            except NetmusterError as error:
                failure, outage = error, error if isinstance(error, Unreachable) else None
            if failure and str(failure) != sync["failure"]:
                log.warning("Agent %s is not in step with Placement. %s", sync["id"], failure)
            await database.write(partial(_record, sync, str(failure) if failure else None))

    def _sync(self, sync: Row, spent: list[str]) -> None:
        self._client.provide(msgspec.convert(sync["wanted"], list[Provider]))
        self._client.remove(spent)


def _due(tx: Transaction) -> list[tuple[Row, list[str]]]:
    """Each with the providers to remove. Their ids come from names, so a namesake's agent may want the same ones."""
    due = tx.rows(_DUE, now=tx.now)
    wanted = {each["id"] for sync in due for each in sync["wanted"]}
    if not all(wanted.issuperset(sync["made"]) for sync in due):
        wanted = {each["id"] for providers in tx.values(_WANTED) for each in providers}
    return [(sync, [id for id in reversed(sync["made"]) if id not in wanted]) for sync in due]


def _record(sync: Row, failure: str | None, tx: Transaction) -> None:
    id = sync["id"]
    if tx.get(placement_syncs, id)["due_at"] != sync["due_at"]:
        return  # The agent has reported something else meanwhile, which is due in its turn.
    if failure:
        pause = min(tx.settings.default.report_interval * 2 ** min(sync["failures"], 10), _LONGEST_RETRY)
        tx.note(placement_syncs, id, failure=failure, failures=sync["failures"] + 1, due_at=tx.now + pause)
    elif sync["wanted"]:
        tx.note(placement_syncs, id, failure=None, due_at=None, made=[each["id"] for each in sync["wanted"]])
    else:
        tx.delete(placement_syncs, sync)
    tx.note(agents, id, resources_synced=False if failure else bool(sync["wanted"]) or None)
