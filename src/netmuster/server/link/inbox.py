"""What hosts have reported and the database does not know yet. It is written in batches, off the links' path."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

import msgspec

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.link import Applied, Beat, Facts, Key, ProbeReport, Revision, Status
from netmuster.server.fleet import enrolment
from netmuster.server.link.receipts import Receipts
from netmuster.server.link.session import Session


@dataclass(slots=True)
class _Report:
    facts: Facts | None = None
    applied: Revision | None = None
    statuses: dict[Key, Status] = field(default_factory=dict)
    columns: Row = field(default_factory=dict)  # Of the host's own row.

    def followed_by(self, later: "_Report") -> "_Report":
        statuses, columns = self.statuses | later.statuses, self.columns | later.columns
        return _Report(later.facts or self.facts, later.applied or self.applied, statuses, columns)


class Inbox:
    def __init__(self, receipts: Receipts) -> None:
        self._receipts = receipts
        self._reports: dict[Session, _Report] = {}
        self.filled = asyncio.Event()

    def add(self, session: Session, message: Facts | Applied | ProbeReport | Beat) -> None:
        report = self._reports.setdefault(session, _Report())
        if isinstance(message, Facts):
            report.facts = message
        elif isinstance(message, ProbeReport):
            self._receipts.hurry()  # It may have to wait for the inbox's last write.
            report.columns["hearing"] = msgspec.json.decode(msgspec.json.encode(message))
        elif isinstance(message, Beat):
            pulse = {key: value for key, value in zip(("skew", "is_stuck"), session.pulse, strict=True) if value}
            report.columns |= {"pulse": pulse, "beats": session.beats}
        else:
            report.applied = message.revision
            report.statuses.update({(status.kind, status.id): status for status in message.statuses})
        self.filled.set()

    async def cycle(self) -> None:
        reports, self._reports = self._reports, {}
        try:
            if any(report.facts or report.statuses or report.columns for report in reports.values()):
                is_urgent = any("hearing" in report.columns for report in reports.values())
                await self._receipts.write(partial(_write, reports), is_urgent)
        except Exception:
            for session, report in reports.items():  # Hosts say each thing once, so keep it for the next try.
                self._reports[session] = report.followed_by(self._reports.get(session, _Report()))
            raise
        # Only now, so that whoever sees a host in sync also sees its statuses.
        for session, report in reports.items():
            if report.applied:
                session.has_applied(report.applied)


def _write(reports: dict[Session, _Report], tx: Transaction) -> None:
    for session, report in reports.items():
        if report.facts:
            enrolment.report_facts(tx, session.host_id, session.connection, report.facts)
        if report.columns:
            enrolment.report_columns(tx, session.host_id, session.connection, report.columns)
        if report.statuses:
            enrolment.report_statuses(tx, session.host_id, session.connection, report.statuses.values())
