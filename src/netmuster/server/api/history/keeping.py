"""Which values the history keeps. Text is left out unless its type or its author says that it is no secret."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from netmuster.extensions.server import values
from netmuster.extensions.server.attributes import NOBODY, Attribute
from netmuster.extensions.server.collection import Collection
from netmuster.extensions.server.history import Recorded

_BOOKKEEPING = {"id", "project_id", "tenant_id", "created_at", "updated_at", "revision_number"}
_LABELS = {"name", "description", "tags"}
_OF_A_KNOWN_FORM = [
    get_args(each)[1] for each in (values.Uuid, values.IpAddress, values.Cidr, values.AddressOrCidr, values.MacAddress)
]


@dataclass(frozen=True, slots=True)
class Keeping:
    """For one type of resource. A key that is not among `names` is never looked at."""

    names: Mapping[str, str]  # What the history calls each key.
    kept: frozenset[str]  # Of the others, only that they changed.
    for_admins: frozenset[str] = frozenset()
    has_name: bool = False  # One that its project may see.


@lru_cache(512)
def of_collection(it: Collection) -> Keeping:
    columns = it.table.c.keys() if hasattr(it, "table") else ()
    attributes = [
        each
        for each in it.attributes
        if each.name not in _BOOKKEEPING
        and (not _is_read_only(each) or (each.name in columns and "status" not in each.name.split("_")))
    ]
    return Keeping(
        {each.name: each.name for each in attributes},
        frozenset(each.name for each in attributes if _is_kept(each)),
        frozenset(each.name for each in attributes if each.secret),
        any(each.name == it.named_by and _is_kept(each) and not each.secret for each in it.attributes),
    )


def of_table(it: Recorded) -> Keeping:
    return Keeping({**{key: key for key in it.columns}, **it.withheld}, frozenset(it.columns))


def _is_read_only(it: Attribute) -> bool:
    return it.create is it.update is NOBODY


def _is_kept(it: Attribute) -> bool:
    if it.recorded is not None:
        return it.recorded
    return it.name in _LABELS or (_is_read_only(it) and it.name.endswith("_id")) or _has_no_free_text(it.type)


def _has_no_free_text(annotation: Any, within: tuple[Any, ...] = ()) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return any(each in _OF_A_KNOWN_FORM for each in arguments[1:]) or _has_no_free_text(arguments[0], within)
    if origin in (list, Union, UnionType):
        return all(_has_no_free_text(each, within) for each in arguments)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        is_closed = annotation.model_config.get("extra") != "allow" and annotation not in within
        fields = annotation.model_fields.values()
        return is_closed and all(_has_no_free_text(it.rebuild_annotation(), (*within, annotation)) for it in fields)
    return origin is Literal or annotation in (bool, int, float, NoneType)
