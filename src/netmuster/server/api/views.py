"""Turns rows into replies: the attributes that the caller may see and asked for."""

from dataclasses import dataclass

from netmuster.extensions.server.collection import Collection
from netmuster.extensions.server.routes import Call, asked_fields, views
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


def page(call: Call, collection: Collection, query: Query, found: Page | LongPage, **beside: object) -> Row | LongList:
    if isinstance(found, LongPage):
        return LongList(call, found, beside)
    members = views(call, collection, found.rows)
    return {collection.plural: members} | links(call, collection, query, found.extent) | beside


def narrowed(call: Call, reply: object) -> object:
    """Honours `fields` for a route that knows nothing of it, if its reply is one object or a list of them."""
    if not (fields := asked_fields(call)):
        return reply
    match list(reply.items()) if isinstance(reply, dict) else None:
        case [(name, dict(one))]:
            return {name: {key: one[key] for key in one if key in fields}}
        case [(name, list(many))] if all(isinstance(each, dict) for each in many):
            return {name: [{key: each[key] for key in each if key in fields} for each in many]}
    raise unknown_keys(["fields"])
