"""One host's state, as plugins may ask for it."""

from datetime import datetime

from sqlalchemy import Text, cast, select

from netmuster.extensions.server.hosts import HostState
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.fleet.health import CLOSED_LINK, Progress
from netmuster.server.scheduling.simulation import is_simulated
from netmuster.server.store import journal
from netmuster.server.store.tables import events, nsdb_hosts

_FEED_SECONDS = 0.2  # From a change, until it is sent.


def state_of(tx: Transaction, host: Row, progress: Progress) -> HostState:
    hearing = host["hearing"] if host["alive"] else {}
    return HostState(
        host["id"],
        host["name"],
        is_member=host["membership_id"] is not None,
        is_alive=host["alive"],
        is_simulated=is_simulated(host),
        outage=_outage(tx, host),
        behind_since=_behind_since(tx, host, progress),
        unapplied=None if progress.behind_for is None else journal.changed_after(tx, progress.whole_through),
        dead_uplinks=host["condition"].get("dead_uplinks", ()),
        lost=hearing.get("lost", ()),
        narrow=hearing.get("narrow", ()),
    )


def _outage(tx: Transaction, host: Row) -> str | None:
    if host["alive"]:
        return "it does not answer the other hosts" if host["verdict"].get("is_unreachable") else None
    if host["fenced"]:
        return "it is fenced, and not alive"
    return None if _is_heard(tx, host["id"]) else f"it is not alive ({host['death']}), and no other host hears it"


def _is_heard(tx: Transaction, host_id: str) -> bool:
    watchers = select(nsdb_hosts.c.hearing).where(
        nsdb_hosts.c.alive, cast(nsdb_hosts.c.hearing, Text).contains(host_id)
    )
    return any(host_id in hearing.get("heard", ()) for hearing in tx.values(watchers))


def _behind_since(tx: Transaction, host: Row, progress: Progress) -> float | None:
    if progress.behind_for is not None:
        return tx.now - progress.behind_for - _FEED_SECONDS
    if host["alive"]:
        return None
    deaths = select(events.c.created_at).filter_by(kind="death", host=host["name"]).order_by(events.c.id.desc())
    (died_at,) = tx.values(deaths.limit(1)) or [host["started_at"]]
    silence = 0 if host["death"] == CLOSED_LINK else tx.settings.default.agent_down_time
    return datetime.fromisoformat(died_at).timestamp() - silence + 1  # That second's changes may have been applied.
