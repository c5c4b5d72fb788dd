"""What hosts have reported and the database does not know yet. It is written in batches, off the links' path."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import msgspec

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import TooMany
from netmuster.model.link import Applied, Beat, Facts, Key, NewKey, ProbeReport, Revision, Status, Taken, Takeovers
from netmuster.server.failover import takeovers
from netmuster.server.fleet import enrolment
from netmuster.server.link.receipts import Receipts
from netmuster.server.link.session import Session
from netmuster.server.metering import limits
from netmuster.server.scheduling.scheduler import Scheduler

_AT_ONCE, _MOST_WAITING = limits.STATUSES


class _Part(NamedTuple):
    """The least that can be written, or set aside, by itself."""

    session: Session
    said: Facts | Status | NewKey | Row  # The last is one column.

    def name(self) -> str:
        said, host = self.said, f"host {self.session.host_id}"
        if isinstance(said, Status):
            return f"Recording the status of {said.kind} {said.id} from {host}"
        if isinstance(said, NewKey):
            return f"Recording the new key of {host}"
        return f"Recording the {'facts' if isinstance(said, Facts) else min(said)} of {host}"


@dataclass(slots=True)
class _Report:
    facts: Facts | None = None
    applied: Revision | None = None
    statuses: dict[Key, Status] = field(default_factory=dict)
    columns: Row = field(default_factory=dict)  # Of the host's own row.
    key: NewKey | None = None
    taken: tuple[Taken, ...] = ()

    def followed_by(self, later: "_Report") -> "_Report":
        statuses, columns = self.statuses | later.statuses, self.columns | later.columns
        return _Report(
            later.facts or self.facts,
            later.applied or self.applied,
            statuses,
            columns,
            later.key or self.key,
            self.taken + later.taken,
        )

    def take_first(self) -> "_Report":
        """As much as one write should hold. It has `applied` only if nothing is left."""
        statuses = {key: self.statuses.pop(key) for key in list(islice(self.statuses, _AT_ONCE))}
        first = _Report(
            self.facts, None if self.statuses else self.applied, statuses, self.columns, self.key, self.taken
        )
        self.facts, self.columns, self.key, self.taken = None, {}, None, ()
        return first

    def parts(self, session: Session) -> Iterator[_Part]:
        yield from (_Part(session, said) for said in (self.facts, self.key) if said)
        yield from (_Part(session, {key: value}) for key, value in self.columns.items())
        yield from (_Part(session, status) for status in self.statuses.values())


class Inbox:
    def __init__(self, receipts: Receipts, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._receipts = receipts
        self._reports: dict[Session, _Report] = {}
        self.filled = asyncio.Event()

    def add(self, session: Session, message: Facts | Applied | ProbeReport | Beat | NewKey | Takeovers) -> None:
        report = self._reports.setdefault(session, _Report())
        if isinstance(message, Facts):
            report.facts = message
        elif isinstance(message, NewKey):
            report.key = message
        elif isinstance(message, ProbeReport):
            self._receipts.hurry()  # It may have to wait for the inbox's last write.
            report.columns["hearing"] = msgspec.json.decode(msgspec.json.encode(message))
        elif isinstance(message, Beat):
            pulse = {key: value for key, value in zip(("skew", "is_stuck"), session.pulse, strict=True) if value}
            report.columns |= {"pulse": pulse, "beats": session.beats}
        elif len(report.statuses) + len(report.taken) > _MOST_WAITING:
            raise TooMany("statuses on this link", seconds=10)
        elif isinstance(message, Takeovers):
            report.taken += takeovers.dated(message.taken)
        else:
            report.applied = message.revision
            report.statuses.update({(status.kind, status.id): status for status in message.statuses})
        self.filled.set()

    async def cycle(self) -> None:
        reports = {session: report.take_first() for session, report in self._reports.items()}
        self._reports = {session: rest for session, rest in self._reports.items() if rest.statuses}
        is_urgent = any("hearing" in report.columns for report in reports.values())
        parts = [part for session, report in reports.items() for part in report.parts(session)]
        taken = [(session.host_id, report.taken) for session, report in reports.items() if report.taken]
        try:
            if parts or taken:
                await self._receipts.write(partial(self._write_apart, taken, parts), is_urgent)
        except Exception:
            for session, report in reports.items():  # The database is away, so keep it all for the next try.
                self._reports[session] = report.followed_by(self._reports.get(session, _Report()))
            raise
        # Only now, so that whoever sees a host in sync also sees its statuses.
        for session, report in reports.items():
            if report.applied:
                session.has_applied(report.applied)
        if self._reports:
            self.filled.set()

    def _write_apart(
        self, taken: Sequence[tuple[str, Sequence[Taken]]], parts: Sequence[_Part], tx: Transaction
    ) -> None:
        for host_id, own in taken:  # First, as a status counts only from the owner.
            takeovers.accept_apart(self._scheduler, tx, host_id, own)
        tx.registry.set_aside.run_batch(tx, parts, _write, _Part.name, retry=True)  # Hosts say each thing once.


def _write(tx: Transaction, parts: Sequence[_Part]) -> None:
    for session, own in groupby(parts, key=lambda part: part.session):
        statuses = []
        for _, said in own:
            if isinstance(said, Status):
                statuses.append(said)
            elif isinstance(said, Facts):
                enrolment.report_facts(tx, session.host_id, session.connection, said)
            elif isinstance(said, NewKey):
                enrolment.report_key(tx, session.host_id, session.connection, said)
            else:
                enrolment.report_columns(tx, session.host_id, session.connection, said)
        if statuses:
            enrolment.report_statuses(tx, session.host_id, session.connection, statuses)
