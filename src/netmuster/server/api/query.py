"""The query string of a list: filters, sorting and paging."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from netmuster.extensions.server.attributes import Attribute
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.transaction import Caller
from netmuster.model.errors import BadRequest, InvalidInput
from netmuster.server import limits

CONTROL_KEYS = ("fields", "sort_key", "sort_dir", "limit", "marker", "page_reverse")
TAG_KEYS = ("tags", "tags-any", "not-tags", "not-tags-any")
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(frozen=True, slots=True)
class Query:
    equal: Mapping[str, list[Any]]  # An attribute must have one of its values.
    special: Mapping[str, list[str]]  # The collection's own filters.
    tags: Mapping[str, frozenset[str]]
    order: Sequence[tuple[str, bool]]  # Key, and whether it descends.
    limit: int | None
    marker: str | None
    reverse: bool


def parse(query: Mapping[str, list[str]], collection: Collection, caller: Caller, strict: bool = True) -> Query:
    scalars = {each.name: each for each in scalar_attributes(collection) if caller.is_admin or not each.secret}
    special = {key: query[key] for key in special_keys(collection) if key in query}
    tags = {key: frozenset(",".join(query[key]).split(",")) for key in tag_keys(collection) if key in query}
    known = {*scalars, *special, *tags, *collection.flags, *CONTROL_KEYS}
    if strict and (unknown := sorted(query.keys() - known)):
        raise BadRequest("HTTPBadRequest", f"{unknown} is invalid attribute for filtering")
    limit = _limit(query.get("limit", ["0"])[-1])
    return Query(
        equal={
            key: [_value(scalars[key], text) for text in texts]
            for key, texts in query.items()
            if key in scalars and key not in special
        },
        special=special,
        tags=tags,
        order=_order(query.get("sort_key", []), query.get("sort_dir", []), scalars, collection),
        limit=limit,
        marker=query["marker"][-1] if "marker" in query else None,
        reverse=limit is not None and boolean(query.get("page_reverse", ["false"])[-1]),
    )


@cache
def scalar_attributes(collection: Collection) -> list[Attribute]:
    """Those that a list can be filtered by."""
    return [each for each in collection.attributes if _scalar(each.type)]


def special_keys(collection: Collection) -> Sequence[str]:
    return tuple(collection.filters) if isinstance(collection, Resource) else ()


def tag_keys(collection: Collection) -> Sequence[str]:
    return TAG_KEYS if isinstance(collection, Resource) and "tags" in collection.table.c else ()


def boolean(text: str) -> bool:
    try:
        return _BOOLEANS[text.lower()]
    except KeyError:
        raise InvalidInput(f"'{text}' cannot be converted to boolean.") from None


def _scalar(annotation: Any) -> type | None:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return type(arguments[0])
    if origin in (Annotated, Union, UnionType):
        return _scalar(next(each for each in arguments if each is not NoneType))
    return annotation if annotation in (str, int, bool) else None


def _value(attribute: Attribute, text: str) -> object:
    kind = _scalar(attribute.type)
    if kind is bool:
        return boolean(text)
    if kind is int:
        if not re.fullmatch(r"-?[0-9]{1,10}", text) or abs(int(text)) >= 2**31:
            raise InvalidInput(f"'{text}' is not an integer, for {attribute.name}.")
        return int(text)
    return text.lower() if attribute.ignore_case else text


def _limit(text: str) -> int | None:
    if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) > limits.PAGE:
        message = f"Bad limit request: Limit must be an integer from 0 to {limits.PAGE} and not '{text}'."
        raise BadRequest("BadRequest", message)
    return int(text) or None


def _order(
    keys: list[str], directions: list[str], scalars: Mapping[str, Attribute], collection: Collection
) -> list[tuple[str, bool]]:
    if len(keys) != len(directions):
        raise BadRequest("HTTPBadRequest", "The number of sort_keys and sort_dirs must be same")
    if wrong := sorted(set(directions) - {"asc", "desc"}):
        raise BadRequest("HTTPBadRequest", f"{wrong} is invalid value for sort_dirs, valid value is 'asc' and 'desc'")
    if wrong := sorted(set(keys) - scalars.keys()):
        raise BadRequest("HTTPBadRequest", f"{wrong} is invalid attribute for sort_keys")
    order: dict[str, bool] = {}
    for key, direction in zip(keys, directions, strict=True):
        computed = isinstance(collection, Resource) and key not in collection.table.c and key != "tenant_id"
        if computed or not scalars[key].sortable:
            raise BadRequest(
                "BadRequest", f"Bad {collection.plural} request: '{key}' is an invalid attribute for sort key."
            )
        order.setdefault(key, direction == "desc")
    return list(order.items())
