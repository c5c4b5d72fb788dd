"""The query string of a list: filters, sorting and paging."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from netmuster.extensions.server.attributes import NOBODY, Attribute
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.transaction import Caller
from netmuster.extensions.server.values import Uuid, spelled
from netmuster.model.errors import BadRequest, InvalidInput
from netmuster.server.api.positions import Position
from netmuster.server.metering import limits

VIEW_KEYS = ("fields", "verbose")  # A reply is as verbose as it can be anyway.
PLACE_KEYS = ("marker", "position", "page_reverse")
CONTROL_KEYS = (*VIEW_KEYS, "sort_key", "sort_dir", "limit", *PLACE_KEYS)
TAG_KEYS = ("tags", "tags-any", "not-tags", "not-tags-any")
_MOST_TAGS = 1000


@dataclass(frozen=True, slots=True)
class Query:
    equal: Mapping[str, list[Any]]  # An attribute must have one of its values.
    special: Mapping[str, list[str]]  # The collection's own filters.
    tags: Mapping[str, frozenset[str]]
    order: Sequence[tuple[str, bool]]  # Key, and whether it descends.
    limit: int | None
    marker: str | None
    position: Position | None  # The marker's, from a link.
    reverse: bool
    walk: int  # The same for each page of one caller's list.


def parse(query: Mapping[str, list[str]], collection: Collection, caller: Caller) -> Query:
    scalars = {each.name: each for each in scalar_attributes(collection) if caller.is_admin or not each.secret}
    special = {key: _special(collection, key, query[key]) for key in special_keys(collection) if key in query}
    tags = {key: _tags(key, query[key]) for key in tag_keys(collection) if key in query}
    if unknown := query.keys() - {*scalars, *special, *tags, *collection.flags, *CONTROL_KEYS}:
        raise BadRequest("HTTPBadRequest", f"{sorted(unknown)} is invalid attribute for filtering")
    marker = spelled(Uuid, _only(query, "marker", "")) or None
    position = Position.parse(text) if (text := _only(query, "position", "")) else None
    chosen = sorted((key, *texts) for key, texts in query.items() if key not in (*VIEW_KEYS, *PLACE_KEYS, "limit"))
    return Query(
        equal={
            key: [_value(scalars[key], text) for text in texts]
            for key, texts in query.items()
            if key in scalars and key not in special
        },
        special=special,
        tags=tags,
        order=_order(query.get("sort_key", []), query.get("sort_dir", []), scalars, collection),
        limit=_limit(_only(query, "limit", "0")),
        marker=marker,
        # openstacksdk keeps the keys of the last link that it followed, when it puts in a marker of its own.
        position=position if position and position.id == marker else None,
        reverse=boolean(_only(query, "page_reverse", "false")),
        walk=hash((caller.user_id, caller.project_id, *chosen)),
    )


def unknown_keys(keys: Iterable[str]) -> BadRequest:
    return BadRequest("HTTPBadRequest", f"This request takes no {', '.join(map(repr, sorted(keys)))} in its query.")


def filter_keys(collection: Collection) -> tuple[str, ...]:
    scalars = (each.name for each in scalar_attributes(collection))
    return tuple(dict.fromkeys((*scalars, *special_keys(collection), *tag_keys(collection), *collection.flags)))


@lru_cache(256)
def scalar_attributes(collection: Collection) -> list[Attribute]:
    """Those that a list can be filtered by."""
    return [each for each in collection.attributes if _scalar(each.type)]


def special_keys(collection: Collection) -> Sequence[str]:
    if not isinstance(collection, Resource):
        return ()
    return (*collection.filters, *["shared"] * bool(collection.shared_by))


def tag_keys(collection: Collection) -> Sequence[str]:
    return TAG_KEYS if isinstance(collection, Resource) and "tags" in collection.table.c else ()


def boolean(text: str) -> bool:
    if not isinstance(value := spelled(bool, text), bool):
        raise InvalidInput(f"'{text}' cannot be converted to boolean.")
    return value


def _only(query: Mapping[str, list[str]], key: str, default: str) -> str:
    text, *others = set(query.get(key, [default]))
    if others:
        raise BadRequest("HTTPBadRequest", f"A query may have only one {key}.")
    return text


def _tags(key: str, texts: list[str]) -> frozenset[str]:
    if len(tags := frozenset(",".join(texts).split(","))) > _MOST_TAGS:
        raise BadRequest("HTTPBadRequest", f"{key} may name at most {_MOST_TAGS} tags.")
    return tags


def _special(collection: Collection, key: str, texts: list[str]) -> list[str]:
    """The filter reads them itself, but for ids."""
    return [spelled(Uuid, text) for text in texts] if _holds_our_ids(key) else texts


def _holds_our_ids(key: str) -> bool:
    """Also for an attribute that no create sets, and which is declared as mere text."""
    return key.rpartition("_")[2] == "id" and key not in ("project_id", "tenant_id", "device_id", "binding:host_id")


def _scalar(annotation: Any) -> type | None:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return type(arguments[0])
    if origin in (Annotated, Union, UnionType):
        return _scalar(next(each for each in arguments if each is not NoneType))
    return annotation if annotation in (str, int, bool) else None


def _value(attribute: Attribute, text: str) -> object:
    """Text that a create would refuse is looked for as it is, since an earlier release may have stored it."""
    kind, value = _scalar(attribute.type), spelled(attribute.type, text)
    if kind is bool:
        return value if isinstance(value, bool) else boolean(text)
    if kind is int:
        value = spelled(int, value) if isinstance(value, str) else value
        if isinstance(value, str) or abs(value or 0) >= 2**31:
            raise InvalidInput(f"'{text}' is not an integer, for {attribute.name}.")
    elif attribute.create is attribute.update is NOBODY and _holds_our_ids(attribute.name):
        value = spelled(Uuid, text)
    return value.lower() if attribute.ignore_case and isinstance(value, str) else value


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
    usual = collection.default_order if isinstance(collection, Resource) else ()
    return list(order.items()) or [(key, False) for key in usual]
