"""Adds up the dropped packets that hosts report. This makes no task, no revision and no event."""

import time
import uuid
from collections.abc import Mapping
from functools import cache, partial
from typing import Annotated

from pydantic import BaseModel, Field

from netmuster.extensions.server.drops import DropCause
from netmuster.extensions.server.host_calls import HostCall
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.drops import CALL, MOST_IN_A_REPORT, Direction
from netmuster.server.networks import inactive_bindings
from netmuster.server.networks.port_binding import tenure_of
from netmuster.server.store.tables import drop_counts, drop_reports, ports

_LARGEST = 2**63 - 1
# The share of the server's time that is set apart for a report, and for each count in it. It takes about a twentieth.
_REPORT_SECONDS, _COUNT_SECONDS = 0.05, 0.002
_LONGEST_PAUSE = 900
_Name = Annotated[str, Field(max_length=255)]
_Number = Annotated[int, Field(ge=0, le=_LARGEST)]


class _Count(BaseModel):
    """Since the host's last report."""

    cause: _Name
    direction: Direction
    resource_id: _Name
    rule_id: _Name | None
    packets: _Number
    bytes: _Number


class _Report(BaseModel):
    series: Annotated[str, Field(max_length=36)]  # New when the host boots.
    number: _Number
    counts: Annotated[list[_Count], Field(max_length=MOST_IN_A_REPORT)]


class DropReports:
    def __init__(self, causes: Mapping[str, DropCause]) -> None:
        self._causes = causes
        self._booked_until = 0.0

    def call(self) -> HostCall:
        return HostCall(CALL, _Report, self._take, is_recorded=False)

    def _take(self, tx: Transaction, host: Row, report: _Report) -> Row:
        last, row = tx.first(drop_reports, id=host["id"]), {"series": report.series, "number": report.number}
        if last is None or last["series"] != report.series or last["number"] < report.number:
            tx.note(drop_reports, host["id"], **row) if last else tx.insert(drop_reports, row | {"id": host["id"]})
            is_believed = cache(partial(self._is_believed, tx, host["id"]))
            for count in report.counts:
                if is_believed(count.cause, count.resource_id) and self._is_declared(tx, count):
                    _add(tx, count)
        return {"pause": self._book(_REPORT_SECONDS + _COUNT_SECONDS * len(report.counts))}

    def _book(self, seconds: float) -> float:
        """How long the host is to wait. So the more hosts have news, the less often each of them tells it."""
        now = time.monotonic()
        self._booked_until = min(max(self._booked_until, now) + seconds, now + _LONGEST_PAUSE)
        return self._booked_until - now

    def _is_believed(self, tx: Transaction, host_id: str, name: str, resource_id: str) -> bool:
        if (cause := self._causes.get(name)) is None:
            return False
        return any(_is_on(port, host_id) for id in cause.ports(tx, resource_id) for port in tx.find(ports, id=id))

    def _is_declared(self, tx: Transaction, count: _Count) -> bool:
        cause = self._causes[count.cause]
        has_rule = count.rule_id is None or bool(cause.rules and tx.find(tx.table(cause.rules), id=count.rule_id))
        return has_rule and count.direction in cause.directions


def _is_on(port: Row, host_id: str) -> bool:
    """A host that a port has just left may still have counts of it to tell."""
    standby = tenure_of(port).standby
    return host_id in (port["host_id"], standby and standby.host_id) or bool(inactive_bindings.on_host(port, host_id))


def _add(tx: Transaction, count: _Count) -> None:
    id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{count.cause} {count.direction} {count.resource_id} {count.rule_id}"))
    if row := tx.first(drop_counts, id=id):
        sums = {key: min(row[key] + getattr(count, key), _LARGEST) for key in ("packets", "bytes")}
        tx.note(drop_counts, id, updated_at=tx.timestamp, **sums)
    else:
        tx.insert(drop_counts, count.model_dump() | {"id": id})
