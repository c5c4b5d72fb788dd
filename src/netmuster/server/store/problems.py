"""Makes events of the problems that come and go, without letting any of them flood the rest.

Whoever finds problems reports all that it has now. The table remembers what has been said, so a restart or another
server repeats nothing.
"""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store import events
from netmuster.server.store.tables import nsdb_hosts, problems

FLAPPING_TIMES, CALM_SECONDS = 3, 600  # One that has come so often has ended only when it stays away for so long.
MEMORY_SECONDS = 3600  # After its end, it counts towards its budget for this long.
MOST, MOST_OF_WORK = 25, 10  # In one budget.
_MOST_OF_WORK_ON_A_HOST = 25
_WAITING_SECONDS, _REVIEWED_AT_ONCE = 300, 200

_DUE = problems.select().where(problems.c.due_at <= bindparam("now")).limit(_REVIEWED_AT_ONCE)
_TOLD = select(func.count()).where(problems.c.times > 0)
_IN_BUDGET = _TOLD.where(problems.c.budget == bindparam("whose"))
_OF_WORK_ON_HOST = _TOLD.where(problems.c.host_id == bindparam("host"), problems.c.resource_id.is_not(None))


@dataclass(frozen=True, slots=True)
class Problem:
    key: str  # Among its source's, the same for as long as it is the same problem.
    subject: str  # What has it. It begins a sentence.
    text: str
    budget: str  # Whose it is, as in "problems of project 7b1c…".
    host_id: str | None = None
    resource_id: str | None = None
    kind: str = "problem"


def report(tx: Transaction, source: str, found: Iterable[Problem], grace: float = 0) -> None:
    """`found` are all that the source has. The rest have ended, unless they are back within `grace` seconds."""
    known = {row["id"]: row for row in tx.find(problems, source=source)}
    present = {_id(source, each.key): each for each in found}
    for id, row in known.items():
        if id not in present and row["ended_at"] is None:
            _go(tx, row, grace)
    for id, problem in present.items():
        if id not in known:
            _open(tx, tx.insert(problems, _new_row(tx, id, source, problem)))
        elif known[id]["ended_at"] is not None:
            _come_back(tx, known[id], problem)


def lasting(tx: Transaction, source: str) -> list[Row]:
    return [row for row in tx.find(problems, source=source) if row["ended_at"] is None]


def due(tx: Transaction) -> list[Row]:
    return tx.rows(_DUE, now=tx.now)


def review(tx: Transaction) -> None:
    """Does what had to wait."""
    for row in due(tx):
        if row["ended_at"] is None:
            _open(tx, row)
        elif row["is_open"]:
            _close(tx, row)
        else:
            tx.delete(problems, row)


def _come_back(tx: Transaction, row: Row, problem: Problem) -> None:
    changes: Row = {"ended_at": None, "due_at": None, "subject": problem.subject, "text": problem.text}
    if row["is_open"]:
        tx.update(problems, row, changes | {"times": row["times"] + _is_flapping(row)})
    else:
        _open(tx, tx.update(problems, row, changes | {"began_at": tx.now}))


def _go(tx: Transaction, row: Row, grace: float) -> None:
    if not row["is_open"]:
        tx.delete(problems, row)
    elif wait := CALM_SECONDS if _is_flapping(row) else grace:
        tx.update(problems, row, {"ended_at": tx.now, "due_at": tx.now + wait})
    else:
        _close(tx, tx.update(problems, row, {"ended_at": tx.now}))


def _open(tx: Transaction, row: Row) -> None:
    if not row["times"] and (budget := _spent_budget(tx, row)):
        tx.update(problems, row, {"due_at": tx.now + _WAITING_SECONDS})
        _say_that_there_are_more(tx, budget)
        return
    row = tx.update(problems, row, {"is_open": True, "times": row["times"] + 1, "due_at": None})
    news = "has a problem"
    if _is_flapping(row):
        news += f" that comes and goes, and so has no further event until it stays away for {_span(CALM_SECONDS)}"
    _record(tx, row, row["kind"], news)


def _close(tx: Transaction, row: Row) -> None:
    tx.update(problems, row, {"is_open": False, "due_at": tx.now + MEMORY_SECONDS})
    span = _span(row["ended_at"] - row["began_at"])
    past = f"came {row['times']} times" if _is_flapping(row) else f"lasted {span}"
    _record(tx, row, "resolution", f"no longer has this problem, which {past}")


def _record(tx: Transaction, row: Row, kind: str, news: str) -> None:
    host = _host_name(tx, row) if row["host_id"] else None
    events.record(tx, kind, f"{row['subject']} {news}: {row['text']}", host, resource_id=row["resource_id"])


def _spent_budget(tx: Transaction, row: Row) -> str | None:
    if tx.values(_IN_BUDGET, whose=row["budget"])[0] >= (MOST_OF_WORK if row["resource_id"] else MOST):
        return str(row["budget"])
    is_of_work_on_a_host = row["resource_id"] and row["host_id"]
    if is_of_work_on_a_host and tx.values(_OF_WORK_ON_HOST, host=row["host_id"])[0] >= _MOST_OF_WORK_ON_A_HOST:
        return f"the work on {_host_name(tx, row)}"
    return None


def _say_that_there_are_more(tx: Transaction, budget: str) -> None:
    """Its row is like that of a problem that has ended, and is forgotten in the same way."""
    if not tx.find(problems, id=(id := _id("budgets", budget))):
        row = _new_row(tx, id, "budgets", Problem(budget, "", "", ""))
        tx.insert(problems, row | {"ended_at": tx.now, "due_at": tx.now + MEMORY_SECONDS})
        news = (
            f"There are too many problems of {budget} to record each for now. `netmuster status` has those that last."
        )
        events.record(tx, "problem", news)


def _new_row(tx: Transaction, id: str, source: str, problem: Problem) -> Row:
    said = {key: getattr(problem, key) for key in ("subject", "text", "budget", "host_id", "resource_id", "kind")}
    return said | {"id": id, "source": source, "began_at": tx.now, "is_open": False, "times": 0}


def _is_flapping(row: Row) -> bool:
    return bool(row["times"] >= FLAPPING_TIMES)


def _host_name(tx: Transaction, row: Row) -> str:
    return str(tx.get(nsdb_hosts, row["host_id"])["name"])


def _span(seconds: float) -> str:
    unit, length = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{max(seconds, 0) / length:.0f} {unit}"


def _id(source: str, key: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{source}\n{key}"))
