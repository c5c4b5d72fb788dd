"""Drains, rebalances and single moves. Each is a row, so it outlives its client and the server."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from netmuster.extensions.server.attributes import REQUIRED, Attribute, fixed
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.extensions.server.values import NOT_BOOLEAN, Body, Uuid
from netmuster.model.errors import Conflict, InvalidInput
from netmuster.scheduler.handover import Step
from netmuster.scheduler.moves import Move
from netmuster.server.failover import relays
from netmuster.server.failover.handovers import Handovers
from netmuster.server.failover.planning import commitment, describe, left_behind, plan
from netmuster.server.fleet import guests
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import events
from netmuster.server.store.database import Database
from netmuster.server.store.nouns import noun, opening_noun
from netmuster.server.store.tables import agents, bindings, fleet_state, handovers, nsdb_hosts, relocations, workloads

Kind = Literal["drain", "rebalance", "move"]

_GIVEN = {"drain": {"host_id"}, "rebalance": set(), "move": {"host_id", "resource_id"}}
_REASONS = {"drain": "its host was drained", "rebalance": "load was evened out", "move": "an administrator moved it"}
_STEP_SECONDS = 0.02
_MOST_NAMED = 10
_GRACE_SECONDS = 300
_OPEN = relocations.select().where(relocations.c.status.in_(["RUNNING", "WAITING"])).order_by(relocations.c.created_at)


class _Asked(Body):
    kind: Kind
    host_id: Uuid | None = None
    resource_id: Uuid | None = None


class PlanRequest(Body):
    relocation: _Asked


class Relocations(Resource):
    name = "relocation"
    table = relocations
    operations = frozenset({"list", "show", "create", "delete"})
    read_access = write_access = Access.ADMIN
    attributes = (
        Attribute("id", Uuid),
        fixed("kind", Kind, REQUIRED),
        fixed("host_id", Uuid | None, None),
        fixed("resource_id", Uuid | None, None),
        fixed("at_once", Annotated[int, Field(ge=1, le=100), NOT_BOOLEAN], 10),
        fixed("grace_time", Annotated[int, Field(ge=0, le=86400), NOT_BOOLEAN] | None, None),
        Attribute("status"),
        Attribute("status_description", str | None),
        Attribute("moved", int),
        Attribute("remaining", int),
        Attribute("created_at"),
    )

    def __init__(self, scheduler: Scheduler, handovers: Handovers) -> None:
        self._scheduler = scheduler
        self._handovers = handovers

    def plan_route(self) -> Route:
        def preview(call: Call) -> dict[str, Any]:
            asked = call.body.relocation.model_dump()
            relocation = _under_way(call.tx, asked) or asked
            moves = [describe(call.tx, it) for it in self._checked(call.tx, relocation, Fleet(call.tx))]
            return {"moves": moves + (left_behind(call.tx, asked["host_id"]) if asked["kind"] == "drain" else [])}

        summary = "List the moves that a relocation would make"
        return Route("POST", "/relocation_plans", preview, Access.ADMIN, summary, body=PlanRequest, read_only=True)

    def create(self, tx: Transaction, values: Row) -> Row:
        """Asking again for one that is under way returns that one."""
        moves = self._checked(tx, values, fleet := Fleet(tx))
        planned = commitment(self._scheduler, moves, fleet)  # Before the cordon, as in a preview.
        if values["kind"] == "drain":
            tx.registry.collections["host"].update(tx, {"id": values["host_id"]}, {"cordoned": True})
        given = {key: values[key] for key in ("at_once", "grace_time") if values[key] is not None}
        if row := _under_way(tx, values):
            if "grace_time" in given:
                _tell(tx, row, f"now gives open connections {given['grace_time']} s from their move.")
            return tx.update(relocations, row, given)
        host = tx.load("host", values["host_id"])["name"] if values["host_id"] else None
        what = (id := values["resource_id"]) and (tx.load(tx.get(workloads, id)["resource"], id)["name"] or id)
        title = {"drain": f"drain of {host}", "move": f"move of {what} to {host}"}
        progress = {"title": title.get(values["kind"], values["kind"]), "status": "RUNNING"} | planned
        row = tx.insert(relocations, values | {"grace_time": _GRACE_SECONDS} | given | progress)
        _tell(tx, row, f"began, with {len(moves)} to move.")
        return row

    def delete(self, tx: Transaction, row: Row) -> None:
        """What has moved stays moved."""
        for handover in tx.find(handovers, relocation_id=row["id"]):
            self._handovers.end(tx, handover)
        if row["status"] in ("RUNNING", "WAITING"):
            _tell(tx, row, "was cancelled.")
        tx.delete(relocations, row)

    async def cycle(self, database: Database) -> None:
        """Lasts for as long as moves are under way."""
        while True:
            rows = await database.read(lambda tx: tx.rows(_OPEN))
            under_way = [await database.write(partial(self._advance_apart, row)) for row in rows]
            if not any(under_way):
                return
            await asyncio.sleep(_STEP_SECONDS)

    def _checked(self, tx: Transaction, asked: Row, fleet: Fleet) -> list[Move]:
        if {key for key in ("host_id", "resource_id") if asked[key]} != _GIVEN[asked["kind"]]:
            raise InvalidInput(f"A {asked['kind']} takes {' and '.join(sorted(_GIVEN[asked['kind']])) or 'no ids'}.")
        if asked["host_id"]:
            tx.load("host", asked["host_id"])
        if asked["resource_id"] and not tx.find(bindings, resource_id=asked["resource_id"]):
            raise Conflict("NotHosted", f"{asked['resource_id']} is on no host. `netmuster explain` says why.")
        return plan(tx, self._scheduler, asked, fleet)

    def _advance_apart(self, row: Row, tx: Transaction) -> bool:
        with tx.registry.set_aside.guard(f"The {row['title']}", tx, lapses=True):
            return self._advance(tx, row["id"])
        return False

    def _advance(self, tx: Transaction, id: str) -> bool:
        """Returns whether moves are under way."""
        row, (state,) = tx.first(relocations, id=id), tx.find(fleet_state)
        if row is None:
            return False
        if lingering := _lingering(tx, id):
            self._let_linger(tx, row, lingering)
        if wave := [each for each in tx.find(handovers, relocation_id=id) if each["step"] < Step.LINGER]:
            holdup = self._handovers.holdup(tx, wave)
            begun = self._handovers.push(tx, wave, _REASONS[row["kind"]], bool(state["brake"]), row["grace_time"])
            moved = sum(step == Step.PACK_REST for step in begun.values())
            abandoned = [id for id, step in begun.items() if step == Step.ABANDONED]
            progress = {"moved": row["moved"] + moved, "remaining": max(row["remaining"] - moved, 0)}
            progress["passed_over"] = [*(id for id in row["passed_over"] if id not in abandoned), *abandoned]
            row = tx.update(relocations, row, progress)
            status, reason = "WAITING" if holdup else "RUNNING", holdup
            if abandoned and row["kind"] == "move":
                status, reason = "STOPPED", holdup or "It, or one of the two hosts, changed meanwhile."
        else:
            status, reason = self._next_wave(tx, row, state["brake"])
        is_under_way = status == "RUNNING"
        if status in ("DONE", "STOPPED") and (lingering := _lingering(tx, id)):
            status, reason = "RUNNING", relays.awaited(tx, lingering, row["grace_time"])
        if status not in (row["status"], "RUNNING"):
            _tell(tx, row, f"is {status.lower()}, with {row['moved']} moved. {reason or ''}".strip())
        tx.update(relocations, row, {"status": status, "status_description": reason})
        return is_under_way

    def _let_linger(self, tx: Transaction, row: Row, lingering: list[Row]) -> None:
        """They take no place in a wave, so the other moves go on meanwhile."""
        begun = self._handovers.push(tx, lingering, "", False, row["grace_time"])
        for each in (it for it in lingering if begun.get(it["resource_id"]) == Step.CUT):
            _tell(tx, row, f"closed {relays.left_open(tx, each)}, after {row['grace_time']} s.")

    def _next_wave(self, tx: Transaction, row: Row, brake: str | None) -> tuple[str, str | None]:
        is_drain, fleet = row["kind"] == "drain", Fleet(tx)
        if is_drain and tx.find(agents, host_id=row["host_id"], admin_state_up=True):
            return "STOPPED", "Its host was uncordoned."
        try:
            moves = plan(tx, self._scheduler, row, fleet)
        except Conflict as refusal:
            return "STOPPED", str(refusal)
        tx.update(relocations, row, commitment(self._scheduler, moves, fleet))
        if not moves:
            standbys = tx.find(bindings, standby_host_id=row["host_id"]) if is_drain else []
            self._scheduler.review_apart(tx, [each["resource_id"] for each in standbys])
            return _outcome_of_drain(tx, row["host_id"]) if is_drain else ("DONE", None)
        if brake:
            return "WAITING", f"Nothing is being moved: {brake}."
        # What has failed to move goes last, and in turn, so that it cannot keep the rest waiting.
        turns = {id: n for n, id in enumerate(row["passed_over"], start=1)}
        wave: dict[str, Move] = {}
        untried = [it for it in moves if it.target and it.what.resource_id not in turns]
        for move in untried or sorted(moves, key=lambda it: turns.get(it.what.resource_id, 0)):
            if move.target and len(wave) < row["at_once"] and not tx.find(handovers, resource_id=move.what.resource_id):
                wave.setdefault(move.what.resource_id, move)
        for move in wave.values():
            self._handovers.begin(tx, row, move, fleet)
        return ("RUNNING", None) if wave else ("WAITING", self._obstacle(tx, moves[0]))

    def _obstacle(self, tx: Transaction, move: Move) -> str:
        if move.target:
            return "An earlier move of the same work has yet to end."
        id = move.what.resource_id
        resource = tx.get(workloads, id)["resource"]
        found = self._scheduler.explain(tx, resource, tx.load(resource, id))
        refused = "".join(f" {it['host']}: {'; '.join(it['refusals'])}." for it in found["other_agents"][:5])
        title = f"{noun(tx, resource)} {found['name'] or id}"
        return f"There is no room for {title}.{refused or ' There is no other agent.'}"


def prune(tx: Transaction) -> None:
    is_over = relocations.c.status.in_(["DONE", "STOPPED"])
    tx.execute(relocations.delete().where(is_over, relocations.c.created_at < timestamp(tx.now - 86400)))


def _under_way(tx: Transaction, asked: Row) -> Row | None:
    same = {key: asked[key] for key in ("kind", "host_id", "resource_id")}
    return next((row for row in tx.rows(_OPEN) if same.items() <= row.items()), None)


def _lingering(tx: Transaction, relocation_id: str) -> list[Row]:
    return [each for each in tx.find(handovers, relocation_id=relocation_id) if each["step"] >= Step.LINGER]


def _outcome_of_drain(tx: Transaction, host_id: str) -> tuple[str, str | None]:
    stuck = left_behind(tx, host_id)
    news = [
        f"{opening_noun(tx, it['resource'])} {it['name'] or it['resource_id']} could not be moved. {it['obstacle']}"
        for it in stuck[:_MOST_NAMED]
    ]
    if len(stuck) > _MOST_NAMED:
        news.append(f"Nor could {len(stuck) - _MOST_NAMED} more, which `netmuster status` names.")
    if left := guests.on_host(tx, host_id):
        news.append(f"Guests' ports that are still on the host: {guests.in_brief(left)}.")
    return "STOPPED" if stuck else "DONE", " ".join(news) or None


def _tell(tx: Transaction, row: Row, news: str) -> None:
    host = next((each["name"] for each in tx.find(nsdb_hosts, id=row["host_id"])), None)
    events.record(tx, row["kind"], f"The {row['title']} {news}", host, resource_id=row["resource_id"])
