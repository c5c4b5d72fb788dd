"""Reads a value whole or not at all. A field that was dropped could have been the one that forbids something."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec import MsgspecError, Struct, ValidationError, json, to_builtins

from netmuster.model.errors import brief
from netmuster.model.link import Entry
from netmuster.model.wanted import Value


@dataclass(frozen=True, slots=True)
class Unusable:
    """A value that the host does not understand, or one that depends on such a value."""

    kind: str
    id: str
    reason: str
    fields: dict[str, Any]  # As JSON has them.


def read(entry: Entry, type: type[Value]) -> Value | Unusable:
    try:
        value = json.decode(entry.value, type=type)
        # Nearly always the two ends have the same type, and so write the same text.
        if json.encode(value) != bytes(entry.value):
            for path in _unknown_fields(json.decode(entry.value), value, "$"):
                raise ValidationError(f"Unknown field `{path}`")
    except Exception as error:  # An add-on's type may check itself, and raise anything.
        fields = {}
        with suppress(MsgspecError, RecursionError):
            fields = json.decode(entry.value, type=dict[str, Any])
        reason = f"This host does not understand the {entry.kind} {entry.id}, and may need an upgrade: {error}."
        return Unusable(entry.kind, entry.id, brief(reason), fields)
    return value


def names_in(value: Value | Unusable) -> set[str]:
    """Every text in it but its own id, and so the ids of all that it refers to."""
    fields = value.fields if isinstance(value, Unusable) else to_builtins(value)
    names, left = set(), [fields | {"id": None} if isinstance(fields, dict) else fields]
    while left:
        part = left.pop()
        if isinstance(part, str):
            names.add(part)
        elif isinstance(part, dict | list | tuple):
            left.extend(part.values() if isinstance(part, dict) else part)
    return names


def _unknown_fields(sent: object, kept: Any, path: str) -> Iterator[str]:
    if isinstance(sent, dict):
        known = _by_key(kept)
        for key, part in sent.items():
            yield from _unknown_fields(part, known[key], f"{path}.{key}") if key in known else [f"{path}.{key}"]
    elif isinstance(sent, list) and isinstance(kept, set | frozenset):
        for n, part in enumerate(sent):
            if isinstance(part, dict | list) and all(any(_unknown_fields(part, each, path)) for each in kept):
                yield f"{path}[{n}]"
    elif isinstance(sent, list):
        items = list(_by_key(kept).values() if isinstance(kept, Struct) else kept)
        for n, part in enumerate(sent):
            yield from _unknown_fields(part, items[n], f"{path}[{n}]") if n < len(items) else [f"{path}[{n}]"]


def _by_key(kept: Any) -> dict[str, Any]:
    if isinstance(kept, Struct):
        config, values = kept.__struct_config__, (getattr(kept, name) for name in kept.__struct_fields__)
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | dict(zip(kept.__struct_encode_fields__, values, strict=True))
    if isinstance(kept, dict):
        return dict(zip(to_builtins(dict.fromkeys(kept), str_keys=True), kept.values(), strict=True))
    return dict(to_builtins(kept))
