"""Lists of events. A filter sees no more than its caller may, and a page is read along one index."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, exists, false, func, or_, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.routes import Access, Call
from netmuster.extensions.server.transaction import Caller, Row, Transaction
from netmuster.extensions.server.values import Uuid, spelled
from netmuster.model.errors import BadRequest, InvalidInput
from netmuster.server.api import query, selection
from netmuster.server.api.collections import Engine
from netmuster.server.api.history.showing import Events, asked_ids, is_own_request, shown_to
from netmuster.server.api.pages import Page
from netmuster.server.api.views import LongList, page
from netmuster.server.store.tables import event_changes, events, projects, users

_Condition = ColumnElement[bool]
_MOST_NAMESAKES = 1000
_OUT_OF_ORDER = 2000  # The most places by which an event's time is taken to differ from its id.
_OF_CHANGES = "resource_id", "project_id", "resource_type"  # The most selective first.
_OF_USERS = "actor", "user_id", "user"
_FOR_MEMBERS = {
    *_OF_CHANGES,
    *_OF_USERS,
    "resource",
    "project",
    "id",
    "created_at",
    "kind",
    "request_id",
    "after",
    "since",
    "until",
}


class EventEngine(Engine):
    def __init__(self, collection: Events) -> None:
        super().__init__(collection, frozenset({"list", "show"}))
        self._events = collection

    def list(self, call: Call) -> Row | LongList:
        asked = query.parse(call.query, self._events, call.tx.caller)
        return page(call, self._events, asked, self._select(call.tx, asked))

    def _passes_filters(self, call: Call) -> bool:
        asked = query.parse({**call.query, "id": [call.path["id"]]}, self._events, call.tx.caller)
        return isinstance(found := self._select(call.tx, asked), Page) and bool(found.rows)

    def _select(self, tx: Transaction, asked: query.Query) -> Page | selection.LongPage:
        given = {**asked.equal, **asked.special}
        _check_keys(tx.caller, given, asked)
        return selection.from_table(tx, self._events, replace(asked, equal={}, special={}), *_scope(tx, asked, given))


def _check_keys(caller: Caller, given: Row, asked: query.Query) -> None:
    """What a member filters or sorts by would give away the values that it is not shown."""
    if unknown := given.keys() & {"change_count"} if caller.is_admin else given.keys() - _FOR_MEMBERS:
        raise BadRequest("HTTPBadRequest", f"{sorted(unknown)} is invalid attribute for filtering")
    if not caller.is_admin and (unknown := {key for key, _ in asked.order} - {"id", "created_at", "kind"}):
        raise BadRequest("HTTPBadRequest", f"{sorted(unknown)} is invalid attribute for sort_keys")


def _scope(tx: Transaction, asked: query.Query, given: Row) -> list[_Condition]:
    """Few enough events that the engine can sort them."""
    if "project" in given:
        given = {**given, "project_id": _project_ids(tx, given["project"], given.get("project_id"))}
        del given["project"]
    caller, bounds = tx.caller, list(_bounds(tx, asked, given))
    own = [*(_condition(caller, key, given[key]) for key in given.keys() - {*_OF_CHANGES, "resource", "after"})]
    sought = [("resource_id", _ids_of(tx, given["resource"]))] if "resource" in given else []
    sought += [(key, given[key]) for key in _OF_CHANGES if key in given]
    tx.memo(asked_ids).update(id for key, ids in sought if key == "resource_id" for id in ids)
    if not (sought or caller.is_admin) or (not caller.is_admin and sought[0][0] == "resource_type"):
        sought.insert(0, ("project_id", [caller.project_id]))

    def matching(changes: Any, leads: bool) -> Iterator[_Condition]:
        """All are about one change. SQLite keeps no statistics, so it is left one index to go by."""
        for n, (key, values) in enumerate(sought):
            yield (changes.c[key] if leads and n == 0 else changes.c[key] + "").in_(values)
        yield func.coalesce(shown_to(caller, changes), False)

    it = event_changes.alias()
    if not sought or given.keys() & {"id", "request_id"}:
        checks = [exists().where(it.c.event_id == events.c.id, *matching(it, leads=False))] if sought else []
        return [*own, *checks, *(bound(events.c.id) for bound in bounds)]
    found = select(it.c.event_id).where(*matching(it, leads=True), *(bound(it.c.event_id) for bound in bounds))
    if own:
        found = found.where(exists().where(events.c.id == it.c.event_id, *own).correlate(it))
    if asked.limit and _is_by_id(asked):
        order = it.c.event_id.desc() if _descends(asked) else it.c.event_id.asc()
        found = found.distinct().order_by(order).limit(asked.limit)
    return [events.c.id.in_(found)]


def _is_by_id(asked: query.Query) -> bool:
    return not asked.order or asked.order[0][0] == "id"


def _descends(asked: query.Query) -> bool:
    return (bool(asked.order) and asked.order[0][1]) != asked.reverse


def _bounds(tx: Transaction, asked: query.Query, given: Row) -> Iterator[Any]:
    """Functions that limit a column of events' ids. Times become ids, so that any index can start there."""
    if "after" in given:
        yield lambda id: id > given["after"][-1].zfill(12)
    if asked.marker and _is_by_id(asked):
        yield lambda id: id < asked.marker if _descends(asked) else id > asked.marker
    if "since" in given:
        first = min(_nearest(tx, "since", given["since"]), default="")
        yield lambda id: id >= first if first else false()
    if "until" in given:
        last = max(_nearest(tx, "until", given["until"]), default="")
        yield lambda id: id <= last


def _nearest(tx: Transaction, key: str, times: list[str]) -> list[str]:
    """More than one id, since a takeover is dated before it was stored, and servers' clocks differ a little."""
    order = events.c.created_at.asc() if key == "since" else events.c.created_at.desc()
    ties = events.c.id.asc() if key == "since" else events.c.id.desc()
    return tx.values(
        select(events.c.id).where(_condition(tx.caller, key, times)).order_by(order, ties).limit(_OUT_OF_ORDER)
    )


def _condition(caller: Caller, key: str, values: list[str]) -> _Condition:
    if key in ("since", "until"):
        time = _time(key, values[-1])
        return events.c.created_at >= time if key == "since" else events.c.created_at <= time
    if key == "fleet":
        return events.c.account == "" if query.boolean(values[-1]) else events.c.account != ""
    if key == "host":
        return events.c.host.in_(values) | events.c.from_host.in_(values)
    if key not in _OF_USERS:
        return events.c[key].in_(values)
    is_theirs = or_(*(events.c[each].in_(values) for each in (("actor", "user_id") if key == "user" else (key,))))
    return is_theirs if caller.is_admin else is_theirs & (events.c.by_admin | is_own_request(caller))


def _time(key: str, text: str) -> str:
    try:
        time = datetime.fromisoformat(text)
        return f"{(time.astimezone(UTC) if time.tzinfo else time).replace(tzinfo=None).isoformat(timespec='seconds')}Z"
    except (ValueError, OverflowError):
        raise InvalidInput(f"{key} takes a time such as 2027-01-31T09:00:00Z, not '{text[:40]}'.") from None


def _project_ids(tx: Transaction, texts: list[str], among: list[str] | None) -> list[str]:
    """Each text is an id, or a name that one of the built-in identity's projects has or had."""
    it = event_changes.c
    had = select(it.resource_id).where(it.name.in_(texts), it.resource_type + "" == "project")
    ids = {*texts, *tx.values(had), *tx.values(select(projects.c.id).where(projects.c.name.in_(texts)))}
    return [id for id in ids if among is None or id in among]


def _ids_of(tx: Transaction, texts: list[str]) -> list[str]:
    """Each text is an id, or a name that something has now or had in an event."""
    it, caller = event_changes.c, tx.caller
    searches = [select(it.resource_id).where(it.name.in_(texts), func.coalesce(shown_to(caller, event_changes), False))]
    for each in tx.registry.collections.values():
        if isinstance(each, Resource) and "name" in each.table.c and each.read_access is not Access.ADMIN:
            searches.append(select(each.table.c.id).where(each.table.c.name.in_(texts), tx.visible(each.name)))
    searches += [select(table.c.id).where(table.c.name.in_(texts)) for table in (projects, users) if caller.is_admin]
    ids = {str(id) for search in searches for id in tx.values(search.distinct().limit(_MOST_NAMESAKES + 1))}
    if len(ids) > _MOST_NAMESAKES:
        raise BadRequest("HTTPBadRequest", f"Over {_MOST_NAMESAKES} resources have had that name. Give an id.")
    return [*ids, *(spelled(Uuid, text) for text in texts)]
