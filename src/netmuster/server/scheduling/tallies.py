"""Keeps count of each agent's assignments, so that a placement costs the same however much has been placed before."""

from collections import Counter, defaultdict

from sqlalchemy import select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store.tables import bindings, tallies

_ASSIGNMENTS = select(bindings.c.agent_id, bindings.c.standby_agent_id)


def backing(tx: Transaction, owner: str) -> dict[str, int]:
    """How many standbys each agent keeps for this one."""
    tally = tx.first(tallies, id=owner)
    return tally["backing"] if tally else {}


def on_binding_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        before = tx.first(bindings, id=before["id"])  # What its deleter read may be out of date.
    changes = defaultdict[str, Counter[str | None]](Counter)
    for binding, change in ((before, -1), (after, 1)):
        if binding:
            changes[binding["agent_id"]][binding["standby_agent_id"]] += change
    for owner, by_standby in changes.items():
        _add(tx, owner, by_standby)


def recount(tx: Transaction) -> None:
    """At each start, since a server of an earlier release may have placed work and kept no count."""
    assignments = defaultdict[str, Counter[str | None]](Counter)
    for owner, standby in tx.execute(_ASSIGNMENTS):
        assignments[owner][standby] += 1
    tx.execute(tallies.delete())
    for owner, by_standby in assignments.items():
        _add(tx, owner, by_standby)


def _add(tx: Transaction, owner: str, by_standby: Counter[str | None]) -> None:
    tally = tx.first(tallies, id=owner) or tx.insert(tallies, {"id": owner, "load": 0, "backing": {}})
    backed = Counter(tally["backing"]) + Counter({id: change for id, change in by_standby.items() if id})
    if (load := tally["load"] + by_standby.total()) > 0:
        tx.note(tallies, owner, load=load, backing=dict(backed))
    else:
        tx.delete(tallies, tally)
