"""Notes what members offer. A report only marks work as due, and the loop in `sync` does it."""

import msgspec
from sqlalchemy import select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.placement.server.providers import Provider, providers_of
from netmuster.services.placement.server.tables import placement_syncs
from netmuster.services.placement.settings import Placement

_NEWS = ("configurations", "host", "deleted", "started_at")


def review(tx: Transaction) -> None:
    """At start-up, since `[placement]` may be new. What is in step already is left alone."""
    agents, elsewhere = tx.table("agent"), placement_syncs.c.target != _target(tx)
    forgotten = agents.update().where(agents.c.id.in_(select(placement_syncs.c.id).where(elsewhere)))
    tx.execute(forgotten.values(resources_synced=None))
    tx.execute(placement_syncs.delete().where(elsewhere))
    for agent in tx.find(agents) if _target(tx) else ():
        _want(tx, agent["id"], _offer(tx, agent))


def on_agent_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if not _target(tx) or (before and after and all(before[key] == after[key] for key in _NEWS)):
        return
    if after:
        # Restarting an agent is the way to refill a Placement that has lost its data.
        _want(tx, after["id"], _offer(tx, after), again=bool(before and before["started_at"] != after["started_at"]))
    elif before:
        _want(tx, before["id"], [])


def on_membership_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if _target(tx):
        for agent in tx.find(tx.table("agent"), host_id=(after or before or {})["host_id"]):
            _want(tx, agent["id"], _offer(tx, agent) if after else [])


def _offer(tx: Transaction, agent: Row) -> list[Provider]:
    providers = [] if agent["deleted"] else providers_of(agent)
    return providers if providers and tx.find(tx.table("agent_membership"), host_id=agent["host_id"]) else []


def _want(tx: Transaction, agent_id: str, providers: list[Provider], again: bool = False) -> None:
    wanted, sync = msgspec.to_builtins(providers), tx.first(placement_syncs, id=agent_id)
    if sync is None and providers:
        sync = tx.insert(placement_syncs, {"id": agent_id, "target": _target(tx), "wanted": [], "made": []})
    if sync and (again or sync["wanted"] != wanted):
        tx.note(placement_syncs, agent_id, wanted=wanted, due_at=tx.now, failures=0)
        if sync["wanted"] != wanted and tx.find(tx.table("agent"), id=agent_id, resources_synced=True):
            tx.note(tx.table("agent"), agent_id, resources_synced=False)


def _target(tx: Transaction) -> str:
    return tx.settings.section("placement", Placement).target
