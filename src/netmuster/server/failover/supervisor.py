"""Has the judge rule whenever a host's standing changes, and moves what standbys have not taken by themselves."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import msgspec
from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import ProbeReport
from netmuster.model.settings import Settings
from netmuster.scheduler.verdicts import HEAD_START_SECONDS, Judge, MemberState, Verdict
from netmuster.server.failover.watches import set_watches
from netmuster.server.networks.tunnel_setup import current_setup
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.scheduling.simulation import is_simulated
from netmuster.server.store import events
from netmuster.server.store.database import Database
from netmuster.server.store.tables import bindings, fleet_state, nsdb_hosts, tunnel_zone_hosts, workloads

MEMBERS_CHANGED = "standing"

_BATCH = 50  # The judge rules again after each, so a host that comes back keeps the rest.
_WRITERS_SHARE, _BURST_SECONDS = 0.1, 0.5
_RETRY_SECONDS = 1
_MEMBERS = select(
    *nsdb_hosts.c["id", "name", "alive", "fenced", "hearing", "condition", "verdict", "availability_zone"],
    tunnel_zone_hosts.c.ip_address,
).join(tunnel_zone_hosts)
_OWNED = select(bindings.c.resource_id).where(bindings.c.host_id == bindparam("host"))
_HURRY = workloads.update().where(workloads.c.id.in_(_OWNED)).values(urgent=True)
_URGENT = select(workloads.c.id).where(workloads.c.urgent).limit(_BATCH)
_NEWS = ("alive", "fenced", "hearing", "condition", "availability_zone")
_IN_THE_RING = ("alive", "fenced", "ip_address", "availability_zone")
_SHAM = Verdict(is_unreachable=True)


def on_member_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches hosts and memberships."""
    if before is None or after is None or any(before[key] != after[key] for key in _NEWS):
        tx.signals.add(MEMBERS_CHANGED)


class Supervisor:
    def __init__(
        self,
        scheduler: Scheduler,
        settings: Settings,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._scheduler, self._clock, self._sleep = scheduler, clock, sleep
        self._judge = Judge(settings.default.silent_host_time)
        self._ring: object = None
        self._awaited = 0
        self._is_due = True
        self._rested_at = 0.0
        self._retry_at = math.inf

    def ask(self) -> None:
        self._is_due = True

    async def cycle(self, database: Database, awaited: int) -> None:
        if self._judge.is_counting and not self._is_due:
            # Not on the writer, where a long request would stop the clock. It does stop while the database is away.
            await database.read(lambda tx: tx.find(fleet_state))
            self._is_due |= self._judge.wait(self._clock())
        if not (self._is_due or bool(awaited) != bool(self._awaited) or self._clock() >= self._retry_at):
            return
        was_due, self._is_due, self._awaited = self._is_due, False, awaited
        supervise = partial(self._supervise, awaited=awaited)
        try:
            self._ring, judged_in, has_moved, is_interim = await database.write(supervise, is_urgent=was_due)
        except Exception:
            self._is_due = True
            raise
        if is_interim and not has_moved:
            await self._sleep(HEAD_START_SECONDS)
        if has_moved or is_interim:
            database.signal([MEMBERS_CHANGED])
        else:
            await self._rest(judged_in)

    async def _rest(self, judged_in: float) -> None:
        """A ruling reads every member. A few may follow each other at once, but a stream must not hog the writer."""
        now = self._clock()
        self._rested_at = max(self._rested_at, now) + judged_in / _WRITERS_SHARE
        await self._sleep(max(self._rested_at - now - _BURST_SECONDS / _WRITERS_SHARE, 0))

    def _supervise(self, tx: Transaction, awaited: int) -> tuple[object, float, bool, bool]:
        started, everyone, (state,) = self._clock(), tx.rows(_MEMBERS), tx.find(fleet_state)
        # Among real members a simulated one must be no witness, and must not count for the brake.
        rows = [row for row in everyone if not (state["has_real_members"] and is_simulated(row))]
        members = [_state_of(row) for row in rows]
        ruling = self._judge.rule(members, awaited, started, is_encrypted=any(current_setup(tx).paths))
        _set_brake(tx, ruling.brake)
        verdicts = ((row, ruling.verdicts.get(row["id"], _SHAM)) for row in everyone)
        news = [(row, verdict) for row, verdict in verdicts if verdict != msgspec.convert(row["verdict"], Verdict)]
        failed = tx.registry.set_aside.run_batch(tx, news, _record, lambda it: f"Judging host {it[0]['name']}")
        self._retry_at = started + _RETRY_SECONDS if failed else math.inf
        ring = {row["id"]: [row[key] for key in _IN_THE_RING] for row in rows}
        if ring != self._ring:
            set_watches(tx, members, {row["id"]: row["ip_address"] for row in rows})
        judged_in, urgent = self._clock() - started, tx.values(_URGENT)
        self._scheduler.review_apart(tx, urgent, is_urgent=True)
        return ring, judged_in, bool(urgent), ruling.is_interim


def _record(tx: Transaction, verdicts: Sequence[tuple[Row, Verdict]]) -> None:
    for host, verdict in verdicts:
        tx.update(nsdb_hosts, host, {"verdict": msgspec.json.decode(msgspec.json.encode(verdict))})
        if verdict.failure or verdict.cut_off_from:
            tx.execute(_HURRY, host=host["id"])


def _state_of(row: Row) -> MemberState:
    probes, dead_uplinks = msgspec.convert(row["hearing"], ProbeReport), tuple(row["condition"].get("dead_uplinks", ()))
    return MemberState(
        row["id"], row["name"], row["alive"], row["fenced"], probes, dead_uplinks, row["availability_zone"]
    )


def _set_brake(tx: Transaction, brake: str | None) -> None:
    (state,) = tx.find(fleet_state)
    if bool(brake) != bool(state["brake"]):
        events.record(tx, "brake", f"Nothing will be moved: {brake}." if brake else "The brake is off.")
    tx.update(fleet_state, state, {"brake": brake})
