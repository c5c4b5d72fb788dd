"""A collection's attributes, from which its validation, filters, sorting and OpenAPI schema all follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from pydantic import BaseModel, Field, create_model
from sqlalchemy import JSON, Column, Integer, String

from netmuster.extensions.server.values import Body, Label, Text, Uuid


class Who(Enum):
    NOBODY = auto()
    ADMIN = auto()
    OWNER = auto()


class Missing(Enum):
    REQUIRED = auto()
    OMITTED = auto()  # Left out of the values, for the collection to work out.


NOBODY = Who.NOBODY
ADMIN = Who.ADMIN  # Only an administrator may give the attribute.
OWNER = Who.OWNER  # Whoever may create or change the member may give the attribute.
REQUIRED = Missing.REQUIRED  # As a default: a creation must give the attribute.
OMITTED = Missing.OMITTED


@dataclass(frozen=True, slots=True)
class Attribute:
    """One key of a collection's members. Plain, it is read-only; `writable` and `fixed` make the others."""

    name: str
    type: Any = str  # Anything that pydantic can validate.
    default: Any = field(default=OMITTED, hash=False)  # Or `REQUIRED`. With neither, the key is left out of the values.
    create: Who = NOBODY  # Who may give it at creation: `OWNER`, `ADMIN` or, by default, nobody.
    update: Who = NOBODY  # Likewise for an update.
    secret: bool = False  # Shown to administrators only.
    sortable: bool = True
    ignore_case: bool = False  # In filters.
    shown_type: Any = None  # For the OpenAPI document, where a reply has another type than a request.
    # Whether the history keeps its values. If this does not say, it keeps all but free text, which may be a secret.
    recorded: bool | None = None


def writable(
    name: str, type: Any, default: Any = OMITTED, by: Who = OWNER, secret: bool = False, recorded: bool | None = None
) -> Attribute:
    """An attribute that is given at creation, and may be changed."""
    return Attribute(name, type, default, create=by, update=by, secret=secret, recorded=recorded)


def fixed(
    name: str, type: Any, default: Any = OMITTED, by: Who = OWNER, secret: bool = False, recorded: bool | None = None
) -> Attribute:
    """Given at creation, and never changed."""
    return Attribute(name, type, default, create=by, secret=secret, recorded=recorded)


def object_model(name: str, attributes: Sequence[Attribute], creating: bool = False) -> type[BaseModel]:
    """The type of a JSON object with these attributes, as for a member that is given inside another."""
    fields: dict[str, Any] = {
        f"field_{n}": (each.type, Field(... if creating and each.default is REQUIRED else None, alias=each.name))
        for n, each in enumerate(attributes)
    }
    return create_model(name, __base__=Body, **fields)


OWNED = (Attribute("id", Uuid), fixed("project_id", Label), fixed("tenant_id", Label))
"""The attributes of what belongs to a project: `id`, `project_id` and `tenant_id`."""
STANDARD = (
    *OWNED,
    writable("description", Text, ""),
    Attribute("tags", list[str]),
    Attribute("created_at"),
    Attribute("updated_at"),
    Attribute("revision_number", int),
)
"""`OWNED`, and Neutron's standard attributes: `description`, `tags`, timestamps and `revision_number`."""


def owned_columns() -> list[Column[Any]]:
    """The columns behind `OWNED`."""
    return [Column("id", String(36), primary_key=True), Column("project_id", String(255), nullable=False, index=True)]


def standard_columns() -> list[Column[Any]]:
    """The columns behind `STANDARD`."""
    return [
        *owned_columns(),
        Column("description", String(255), nullable=False),
        Column("tags", JSON, nullable=False),
        Column("created_at", String(20), nullable=False),
        Column("updated_at", String(20), nullable=False),
        Column("revision_number", Integer, nullable=False),
    ]
