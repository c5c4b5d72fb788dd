"""Leads a live trace through its rounds: hosts look out, one sends the probe, and then a small one if that is lost."""

import secrets
import time
from collections.abc import Iterator

from msgspec import ValidationError, convert, json
from msgspec.structs import replace
from sqlalchemy import or_, select

from netmuster.extensions.server import (
    Item,
    Loop,
    NotFound,
    Publisher,
    Row,
    Status,
    Store,
    TooMany,
    Transaction,
    host_topic,
)
from netmuster.services.trace.model import Lookout, Report
from netmuster.services.trace.server import checkpoints
from netmuster.services.trace.server.answer import USUAL_SOURCE_PORT, Question, trace
from netmuster.services.trace.server.checkpoints import NotSent, Plan
from netmuster.services.trace.server.findings import Findings, concluded
from netmuster.services.trace.server.tables import live_traces

_LOOKING_OUT, _FULL_SIZE, _SMALL = 1, 2, 3
_SECONDS = {_LOOKING_OUT: 4, _FULL_SIZE: 3, _SMALL: 2}
_SOURCE_PORTS = range(USUAL_SOURCE_PORT, 61000)  # One probe must not be taken for a part of the last.
_KEPT_SECONDS = 300
_MOST_KEPT, _MOST_RUNNING, _MOST_RUNNING_IN_ALL = 100, 3, 30  # The first two are for one project.
_RUNNING = live_traces.c.due_at.is_not(None)


def prepare(tx: Transaction, question: Question) -> Row:
    """Most of a new row. It only reads."""
    _check_room(tx)
    traced = trace(tx, question, source_port=secrets.choice(_SOURCE_PORTS))
    live: Row = {"status": "RUNNING", "verdict": None, "summary": "The probe is on its way.", "sightings": []}
    try:
        with tx.elevated():
            plan = _plain(checkpoints.plan(traced))
    except NotSent as cause:
        plan, live = {}, live | {"status": "DONE", "summary": f"No probe was sent, as {cause}."}
    return {"plan": plan, "answer": traced.answer | {"live": live}}


def begin(tx: Transaction, prepared: Row) -> Row:
    _check_room(tx)
    row = {"project_id": tx.caller.project_id, "user_id": tx.caller.user_id, "began_at": tx.now, "reports": {}}
    row |= {"epoch": _LOOKING_OUT, "due_at": tx.now + _SECONDS[_LOOKING_OUT] if prepared["plan"] else None}
    return _shown(tx.insert(live_traces, row | prepared))


def show(tx: Transaction, id: str) -> Row:
    """Only to who began it: an administrator's names hosts, and may have been begun in a member's project."""
    row = tx.first(live_traces, id=id, project_id=tx.caller.project_id, user_id=tx.caller.user_id)
    if row is None:
        raise NotFound("TraceNotFound", f"Trace {id} could not be found. A live one is kept for {_KEPT_SECONDS} s.")
    return _shown(row)


def _shown(row: Row) -> Row:
    created_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(row["began_at"]))
    return {**row["answer"], "live": {"id": row["id"], "created_at": created_at, **row["answer"]["live"]}}


def _check_room(tx: Transaction) -> None:
    own = tx.values(select(live_traces.c.due_at).filter_by(project_id=tx.caller.project_id))
    if len(own) >= _MOST_KEPT:
        raise TooMany("live traces of this project in a few minutes", seconds=60)
    is_crowded = (
        not tx.caller.is_admin and len(tx.values(select(live_traces.c.id).where(_RUNNING))) >= _MOST_RUNNING_IN_ALL
    )
    if is_crowded or sum(map(bool, own)) >= _MOST_RUNNING:
        raise TooMany("live traces at once", seconds=5)


def _publish(tx: Transaction, row: Row) -> Iterator[Item]:
    if row["due_at"] is None:
        return
    plan, epoch = convert(row["plan"], Plan), row["epoch"]
    probe = {_FULL_SIZE: plan.probe, _SMALL: replace(plan.probe, size=0)}.get(epoch)
    for host_id in {each.host_id for each in plan.checkpoints}:
        own = [each for each in plan.checkpoints if each.host_id == host_id]
        places, next_hops = (
            sorted({it.place for it in own if it.place}),
            sorted({it.next_hop for it in own if it.next_hop}),
        )
        to_send = probe if host_id == plan.checkpoints[0].host_id else None
        yield Item(host_topic(host_id), Lookout(row["id"], epoch, plan.token, tuple(places), tuple(next_hops), to_send))


def _take_status(tx: Transaction, host_id: str, status: Status) -> None:
    row = tx.first(live_traces, id=status.id, epoch=status.epoch)
    if row is None or row["due_at"] is None:
        return
    hosts = {each.host_id for each in convert(row["plan"], Plan).checkpoints}
    if host_id not in hosts:
        return
    try:
        report = convert(status.data or {}, Report)
    except ValidationError:
        report = Report(failure="Its report was not understood.")
    row["reports"] = row["reports"] | {f"{row['epoch']} {host_id}": _plain(report)}
    tx.note(live_traces, row["id"], reports=row["reports"])
    findings = _findings(row, row["epoch"])
    if findings.reports.keys() >= hosts if row["epoch"] == _LOOKING_OUT else _is_settled(findings):
        _end_round(tx, row)


def _is_settled(findings: Findings) -> bool:
    return findings.is_seen_everywhere or (findings.of_sender is not None and findings.is_unsent)


def _findings(row: Row, epoch: int) -> Findings:
    of_round = (key.split() for key in row["reports"])
    reports = {host: convert(row["reports"][f"{n} {host}"], Report) for n, host in of_round if int(n) == epoch}
    return Findings(convert(row["plan"], Plan), reports)


def _end_round(tx: Transaction, row: Row) -> None:
    epoch = row["epoch"]
    findings = _findings(row, min(epoch, _FULL_SIZE))
    is_lost = epoch == _FULL_SIZE and findings.plan.is_whole and not findings.is_through
    if (epoch == _LOOKING_OUT or is_lost) and not findings.is_unsent:
        tx.update(live_traces, row, {"epoch": epoch + 1, "due_at": tx.now + _SECONDS[epoch + 1]})
    else:
        answer = concluded(row["answer"], findings, _findings(row, _SMALL) if epoch == _SMALL else None)
        tx.update(live_traces, row, {"due_at": None, "answer": answer, "reports": {}})


def _overdue(tx: Transaction) -> list[Row]:
    is_old = live_traces.c.began_at < tx.now - _KEPT_SECONDS
    return tx.rows(live_traces.select().where(or_(live_traces.c.due_at < tx.now, is_old)))


def _go_on(tx: Transaction) -> None:
    for row in _overdue(tx):
        if row["due_at"] is None:
            tx.delete(live_traces, row)
        else:
            _end_round(tx, row)


def _cycle(store: Store) -> None:
    if store.read(_overdue):
        store.write(_go_on)


def _plain(value: object) -> Row:
    return json.decode(json.encode(value), type=Row)


PUBLISHER = Publisher(Lookout.kind, live_traces, _publish, take_status=_take_status)
LOOP = Loop("live traces", _cycle, interval=1)
