"""What a transaction notes for the history of a request, and how a table that is no collection's gets into it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from sqlalchemy import Table

from netmuster.extensions.server.statements import Row

if TYPE_CHECKING:
    from netmuster.extensions.server.collection import Collection
    from netmuster.extensions.server.transaction import Caller, Transaction

Verb = Literal["create", "update", "delete"]


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a request came from."""

    caller: Caller
    address: str
    request_id: str
    request: str  # Its method and path, or the name of a host's call.
    host: str | None = None  # The name of the host that called.


class Written(NamedTuple):
    table: Table
    before: Row | None
    after: Row | None


class Named(NamedTuple):
    """A member that a request or a plugin has asked to create, update or delete."""

    collection: Collection
    verb: Verb
    row: Row  # As it is after its creation, or was before anything else.
    keys: Sequence[str] = ()  # The attributes in that which are no columns.


@dataclass(frozen=True, slots=True)
class Recorded:
    """Puts a table that is no collection's into the history: `Table(..., info={"history": Recorded(...)})`."""

    resource: str  # What one row is called.
    columns: Sequence[str]  # Those whose values are kept.
    withheld: Mapping[str, str] = field(default_factory=dict)  # Columns of which only this name for them is kept.
    id_key: str = "id"
    project_key: str | None = None  # The column of the project that may see its changes, besides administrators.
    related: Sequence[str] = ()  # Columns with the ids of other things, whose history it is part of.
    view: Callable[[Row], Row | None] = lambda row: row  # To leave bookkeeping out. None is as if there were no row.
    name: Callable[[Transaction, Row], str | None] = lambda tx, row: row.get("name")
    unset: Row | None = None  # For a setting: the values that hold while it has no row. Each change is then an update.
