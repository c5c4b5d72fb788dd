"""Turns rows into replies: the attributes that the caller may see and asked for, and the links between pages."""

from urllib.parse import urlencode

from netmuster.extensions.server.collection import Collection
from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import Row
from netmuster.server.api.query import Query


def views(call: Call, collection: Collection, rows: list[Row]) -> list[Row]:
    """The rows must be presented already."""
    names = [each.name for each in collection.attributes if call.tx.caller.is_admin or not each.secret]
    if fields := set(call.query.get("fields", ())) - {""}:
        names = [name for name in names if name in fields]
    keys = [(name, "project_id" if name == "tenant_id" else name) for name in names]
    shown = None if "tenant_id" in names else set(names)  # A row with just these needs no copy.
    return [row if row.keys() == shown else {name: row[key] for name, key in keys if key in row} for row in rows]


def view_of(call: Call, collection: Collection, id: str) -> Row:
    row = collection.load(call.tx, id)
    collection.complete(call.tx, [row])
    return views(call, collection, [row])[0]


def page(call: Call, collection: Collection, query: Query, rows: list[Row]) -> Row:
    reply: Row = {collection.plural: views(call, collection, rows)}
    if query.limit is None or (rows and "id" not in rows[0]):
        return reply
    kept = {key: values for key, values in call.query.items() if key not in ("marker", "page_reverse")}

    def link(rel: str, edge: int, **extra: str) -> Row:
        marker = {"marker": rows[edge]["id"]} if rows else {}
        return {"rel": rel, "href": f"{call.url}?{urlencode({**kept, **marker, **extra}, doseq=True)}"}

    full = len(rows) == query.limit
    links = [link("next", -1)] if full or query.reverse else []
    if full or not query.reverse:
        links.append(link("previous", 0, page_reverse="True"))
    return reply | {f"{collection.plural}_links": links}
