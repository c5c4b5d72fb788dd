"""A collection's attributes, from which its validation, filters, sorting and OpenAPI schema all follow."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from sqlalchemy import JSON, Column, Integer, String

from netmuster.extensions.server.values import Label, Text, Uuid


class Who(Enum):
    NOBODY = auto()
    ADMIN = auto()
    OWNER = auto()


class Missing(Enum):
    REQUIRED = auto()
    OMITTED = auto()  # Left out of the values, for the collection to work out.


NOBODY, ADMIN, OWNER = Who.NOBODY, Who.ADMIN, Who.OWNER
REQUIRED, OMITTED = Missing.REQUIRED, Missing.OMITTED


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    type: Any = str
    default: Any = field(default=OMITTED, hash=False)
    create: Who = NOBODY
    update: Who = NOBODY
    secret: bool = False  # Shown to administrators only.
    sortable: bool = True
    ignore_case: bool = False


def writable(name: str, type: Any, default: Any = OMITTED, by: Who = OWNER, secret: bool = False) -> Attribute:
    return Attribute(name, type, default, create=by, update=by, secret=secret)


def fixed(name: str, type: Any, default: Any = OMITTED, by: Who = OWNER, secret: bool = False) -> Attribute:
    """Given at creation, and never changed."""
    return Attribute(name, type, default, create=by, secret=secret)


OWNED = (Attribute("id", Uuid), fixed("project_id", Label), fixed("tenant_id", Label))
STANDARD = (
    *OWNED,
    writable("description", Text, ""),
    Attribute("tags", list[str]),
    Attribute("created_at"),
    Attribute("updated_at"),
    Attribute("revision_number", int),
)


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
