"""Turns rows into replies: the attributes that the caller may see and asked for."""

from dataclasses import dataclass

from netmuster.extensions.server.collection import Collection
from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import Row
from netmuster.server.api.pages import Page, links
from netmuster.server.api.query import Query, unknown_keys
from netmuster.server.api.selection import LongPage


@dataclass(frozen=True, slots=True)
class LongList:
    """A reply that is sent part by part, after the request's own transaction has ended."""

    call: Call
    page: LongPage
    beside: Row  # The reply's other keys.


def views(call: Call, collection: Collection, rows: list[Row]) -> list[Row]:
    """The rows must be presented already."""
    names = [each.name for each in collection.attributes if call.tx.caller.is_admin or not each.secret]
    if fields := _fields(call):
        names = [name for name in names if name in fields]
    has_project = any(each.name == "project_id" for each in collection.attributes)
    keys = [(name, "project_id" if name == "tenant_id" and has_project else name) for name in names]
    shown = None if "tenant_id" in names else set(names)  # A row with just these needs no copy.
    return [row if row.keys() == shown else {name: row[key] for name, key in keys if key in row} for row in rows]


def view_of(call: Call, collection: Collection, id: str) -> Row:
    row = collection.load(call.tx, id)
    collection.complete(call.tx, [row])
    return views(call, collection, [row])[0]


def page(call: Call, collection: Collection, query: Query, found: Page | LongPage, **beside: object) -> Row | LongList:
    if isinstance(found, LongPage):
        return LongList(call, found, beside)
    members = views(call, collection, found.rows)
    return {collection.plural: members} | links(call, collection, query, found.extent) | beside


def narrowed(call: Call, reply: object) -> object:
    """Honours `fields` for a route that knows nothing of it, if its reply is one object or a list of them."""
    if not (fields := _fields(call)):
        return reply
    match list(reply.items()) if isinstance(reply, dict) else None:
        case [(name, dict(one))]:
            return {name: {key: one[key] for key in one if key in fields}}
        case [(name, list(many))] if all(isinstance(each, dict) for each in many):
            return {name: [{key: each[key] for key in each if key in fields} for each in many]}
    raise unknown_keys(["fields"])


def _fields(call: Call) -> set[str]:
    return set(call.query.get("fields", ())) - {""}
