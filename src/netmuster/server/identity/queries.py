"""The query strings of the identity API. A key that a route does not read is refused."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlencode

from netmuster.extensions.server.routes import Call, Route
from netmuster.extensions.server.transaction import Row
from netmuster.model.errors import BadRequest, NotFound
from netmuster.server.api.query import boolean

T = TypeVar("T")
PAGING = ("limit", "marker")
TAG_FILTERS: Mapping[str, Callable[[set[str], set[str]], bool]] = {
    "tags": lambda asked, held: asked <= held,
    "tags-any": lambda asked, held: bool(asked & held),
    "not-tags": lambda asked, held: not asked <= held,
    "not-tags-any": lambda asked, held: not asked & held,
}


def strict(route: Route) -> Route:
    def handle(call: Call) -> object:
        if unknown := sorted(call.query.keys() - set(route.parameters)):
            known = f"It takes {', '.join(route.parameters)}." if route.parameters else "It takes none."
            raise BadRequest("HTTPBadRequest", f"This request has no query parameter '{unknown[0][:80]}'. {known}")
        return route.handler(call)

    return replace(route, handler=handle)


def flag(call: Call, key: str) -> bool:
    """A key with no value is true."""
    return key in call.query and boolean(call.query[key][-1] or "true")


def matching(call: Call, members: Iterable[Row], keys: Iterable[str]) -> list[Row]:
    found = list(members)
    for key in (key for key in keys if key in call.query):
        if key in TAG_FILTERS:
            asked = set(",".join(call.query[key]).split(","))
            found = [each for each in found if TAG_FILTERS[key](asked, set(each["tags"]))]
        else:
            is_boolean = key in ("enabled", "is_domain")
            values = {boolean(text or "true") if is_boolean else text for text in call.query[key]}
            found = [each for each in found if each.get(key) in values]
    return found


def listing(call: Call, name: str, members: list[Row]) -> Row:
    following = None
    if call.query.keys() & PAGING:
        after, limit = call.query.get("marker", [""])[-1], _limit(call) or len(members)
        members = sorted((each for each in members if each["id"] > after), key=lambda each: each["id"])
        if len(members) > limit:
            members = members[:limit]
            following = f"{call.url}?{urlencode({**call.query, 'marker': members[-1]['id']}, doseq=True)}"
    return {f"{name}s": members, "links": {"self": call.url, "previous": None, "next": following}}


def one(name: str, id: str, found: list[T]) -> T:
    if not found:
        raise NotFound("NotFound", f"Could not find {name}: {id}.")
    return found[0]


def _limit(call: Call) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := call.query.get("limit", ["0"])[-1]):
        raise BadRequest("HTTPBadRequest", f"limit must be a whole number, not '{text[:80]}'.")
    return int(text)
