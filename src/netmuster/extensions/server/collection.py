"""What a collection declares. The server's one engine does the rest: routes, filters, paging, bulk, tags, ownership."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import cycle
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, Table, bindparam, literal, select

from netmuster.extensions.server.access import (
    Action,
    Audience,
    AudienceOf,
    Permissions,
    among,
    permitted,
    usable_as_external,
)
from netmuster.extensions.server.attributes import NOBODY, Attribute, Missing
from netmuster.extensions.server.grant_table import AS_SHARED, EVERYONE, grants
from netmuster.extensions.server.publishing import Include, Item
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.sharing import Sharing, on_object_change
from netmuster.extensions.server.transaction import Caller, Row, Statement, Transaction
from netmuster.model.errors import BadRequest, NotFound
from netmuster.model.link import Status

Filter = Callable[[list[str]], ColumnElement[bool]]
"""Turns the values of a query key into a condition on the collection's table."""
_KEYS_PER_QUERY = 256
_GRANTED = select(grants.c.object_id).where(
    grants.c.action == AS_SHARED, grants.c.target_tenant.in_([bindparam("project"), literal(EVERYONE)])
)


class ExtraFields:
    """Attributes that a plugin adds to a collection that is not its own, and keeps in its own tables."""

    resource: ClassVar[str]  # The name of that collection.
    attributes: ClassVar[Sequence[Attribute]]
    filters: ClassVar[Mapping[str, Filter]] = {}  # Further query keys for that collection's lists.
    outlasts_deletion: ClassVar[bool] = False  # The event of a member's deletion has these attributes' values too.

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        """Add the attributes to each row, in place."""

    def columns(self, tx: Transaction, row: Row | None, given: Row) -> Row:
        """For attributes that have a column in the collection's own table: what to store, before a create or update."""
        return {}

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        """After each create and update, with the values that were given. The server's own call it only with some."""


class Collection(ABC):
    name: ClassVar[str]  # Of one member, such as "port". No two collections have the same, in whatever API.
    noun: ClassVar[str] = ""  # For sentences, where `json_name` does not read well.
    named_by: ClassVar[str] = "name"  # The column by which they call a member.
    attributes: Sequence[Attribute]
    extra_fields: Sequence[ExtraFields] = ()
    parent: ClassVar[tuple[str, str] | None] = None  # Its collection, and the key in both the path and the rows.
    operations: ClassVar[frozenset[str]] = frozenset({"list", "show", "create", "update", "delete"})
    """Those that get routes."""
    service_operations: ClassVar[frozenset[str]] = frozenset()
    """Those in which a caller with the `service` role is an administrator."""
    flags: ClassVar[tuple[str, ...]] = ()  # Query keys that a list accepts, and that change nothing.
    read_access: ClassVar[Access] = Access.READER
    write_access: ClassVar[Access] = Access.MEMBER
    delete_access: ClassVar[Access | None] = None  # Where it differs from `write_access`.
    updates_are_urgent: ClassVar[bool] = False
    only_admins_write: ClassVar[bool] = False  # Unlike `write_access`, what a caller cannot see is still 404.
    # For GET /v2.0/service-providers: a type of service, and the names of what can provide it, the default first.
    providers: ClassVar[Mapping[str, Sequence[str]]] = {}

    @property
    def json_name(self) -> str:
        """What requests, replies and messages call one member."""
        return self.name

    @property
    def in_words(self) -> str:
        """What a sentence in the history calls one member."""
        return self.noun or self.json_name.replace("_", " ")

    @property
    def plural(self) -> str:
        return f"{self.json_name}s"

    @property
    def path(self) -> str:
        """Under /v2.0, or under its plugin's `root`."""
        return f"/{self.plural}"

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {each.name: each.default for each in self.attributes if not isinstance(each.default, Missing)}

    @cached_property
    def known_keys(self) -> frozenset[str]:
        """All that a creation or an update may name."""
        columns = self.table.c.keys() if isinstance(self, Resource) else ()
        return frozenset(["project_id", *(self.parent or ())[1:], *columns, *(each.name for each in self.attributes)])

    @cached_property
    def presenters(self) -> dict[str, "Collection | ExtraFields"]:
        """For each attribute that can be given and is no column: whose `present` tells it."""
        columns = {"tenant_id", *(self.table.c.keys() if isinstance(self, Resource) else ())}
        settable = {each.name for each in self.attributes if (each.create, each.update) != (NOBODY, NOBODY)} - columns
        parts: list[Collection | ExtraFields] = [self, *self.extra_fields]
        return {each.name: part for part in parts for each in part.attributes if each.name in settable}

    @cached_property
    def recorded_at_deletion(self) -> list[str]:
        """Of those attributes. Each plugin's would take a query or two."""
        return [key for key, it in self.presenters.items() if not isinstance(it, ExtraFields) or it.outlasts_deletion]

    def with_attributes(self, tx: Transaction, row: Row, keys: Sequence[str]) -> Row:
        """A copy of a stored row, with those of the attributes in `presenters`, at less cost than by `complete`."""
        completed, parts = dict(row), {self.presenters[key] for key in keys}
        self.present(tx, [completed])
        for fields in (each for each in self.extra_fields if each in parts):
            fields.present(tx, [completed])
        return row | {key: completed[key] for key in keys if key in completed}

    def extend(self, fields: ExtraFields) -> None:
        self.extra_fields = (*self.extra_fields, fields)
        self.attributes = (*self.attributes, *(replace(each, sortable=False) for each in fields.attributes))

    def complete(self, tx: Transaction, rows: list[Row]) -> None:
        self.present(tx, rows)
        for each in self.extra_fields:
            each.present(tx, rows)

    def not_found(self, id: str) -> NotFound:
        """The error to raise for an id that is not there, with Neutron's type."""
        words = self.json_name.split("_")
        title = " ".join(words).capitalize()
        return NotFound(f"{''.join(map(str.capitalize, words))}NotFound", f"{title} {id} could not be found.")

    @abstractmethod
    def load(self, tx: Transaction, id: str) -> Row:
        """One row that the caller may see, or `not_found`."""

    def is_for_admins(self, action: str) -> bool:
        """Whether to create, change or delete a member needs the admin role."""
        role = self.delete_access if action == "delete" and self.delete_access else self.write_access
        return action not in ("see", "use") and (self.only_admins_write or role is Access.ADMIN)

    def allows(self, tx: Transaction, caller: Caller, action: Action, row: Row) -> bool:
        """What `tx.may` answers."""
        return caller.is_admin or (caller.owns(row) and not self.is_for_admins(action))

    def project_of(self, tx: Transaction, given: Row) -> str | None:
        """For a new member that is a part of something: that one's project, which is then its own whoever asks."""
        return None

    def needs_quota(self, values: Row) -> bool:
        """Whether this new member is refused when its project's quota is used up. It is counted either way."""
        return True

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        """Add, in place, the attributes that are not in the rows already."""

    def create(self, tx: Transaction, values: Row) -> Row:
        """Store a new member, from values that are checked and have their defaults, and return its row."""
        raise BadRequest("BadRequest", f"{self.plural.capitalize()} cannot be created through the API.")

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        """Apply the attributes that were given, which are checked already, to a stored row."""
        raise BadRequest("BadRequest", f"{self.plural.capitalize()} cannot be changed.")

    def delete(self, tx: Transaction, row: Row) -> None:
        """Delete a stored row, and whatever goes with it."""
        raise BadRequest("BadRequest", f"{self.plural.capitalize()} cannot be deleted.")


class Computed(Collection):
    """A collection that is put together for each request, then filtered, sorted and paged in memory."""

    @abstractmethod
    def everything(self, tx: Transaction) -> list[Row]:
        """All that the caller may see, in the order of an unsorted list."""

    def place(self, row: Row) -> tuple[Any, ...]:
        """Plain values that order the pages of an unsorted list. No two members have the same."""
        if "id" in row:
            return (row["id"],)
        return tuple(row[each.name] for each in self.attributes if isinstance(row[each.name], str | int | None))

    def listed(self, tx: Transaction) -> list[Row]:
        """The same, with the attributes that plugins add."""
        rows = self.everything(tx)
        for fields in self.extra_fields:
            fields.present(tx, rows)
        return rows


class Resource(Collection):
    """A collection with a row for each member. A column's key is the name of its attribute."""

    table: ClassVar[Table]
    filters: ClassVar[Mapping[str, Filter]] = {}  # For query keys that are not plain columns.
    default_order: ClassVar[tuple[str, ...]] = ()  # The columns that a list is sorted by, unless it names others.
    further_tag_paths: ClassVar[tuple[str, ...]] = ()  # Where clients look for its tags, besides under `path`.
    permissions: ClassVar[Permissions] = Permissions()
    """Who may do what, besides a member's own project and administrators."""
    sharing: ClassVar[Sharing | None] = None
    """Lets RBAC policies share its members with chosen projects."""
    tables: Mapping[str, Table]  # Of all collections, by their names. The server sets it.

    def __init_subclass__(cls) -> None:
        """The table is told, since rules and writes that come by way of other collections have only that."""
        if cls.sharing and hasattr(cls, "table"):
            cls.table.info.update(object_type=cls.sharing.object_type, watcher=partial(on_object_change, cls.sharing))

    @cached_property
    def shared_by(self) -> list[Audience | AudienceOf]:
        """What makes a member count as `shared` for a project, where that depends on the project."""
        if self.sharing:
            return [Audience.SHARED]
        return [it for it in self.permissions.see if isinstance(it, AudienceOf) and it.audience is Audience.SHARED]

    def extend(self, fields: ExtraFields) -> None:
        super().extend(fields)
        vars(self)["filters"] = {**self.filters, **fields.filters}

    def shared_with(self, caller: Caller) -> ColumnElement[bool]:
        """What the filter `shared` tests."""
        return among(self.shared_by, self.table, caller.project_id, self.tables)

    def complete(self, tx: Transaction, rows: list[Row]) -> None:
        super().complete(tx, rows)
        if self.sharing and "shared" in self.known_keys:
            unsure = [row["id"] for row in rows if not row.get("shared")]
            granted = grouped(tx, _GRANTED, unsure, project=tx.caller.project_id)
            for row in rows:
                row["shared"] = row.get("shared") or row["id"] in granted

    def visible(self, caller: Caller) -> ColumnElement[bool]:
        """Which rows a caller who is no administrator sees. Override it only for what `permissions` cannot say."""
        return permitted(self.permissions, "see", self.table, caller.project_id, self.tables)

    def allows(self, tx: Transaction, caller: Caller, action: Action, row: Row) -> bool:
        if action == "use_as_external":
            return bool(tx.rows(_if_external(self, None if caller.owns(row) else caller.project_id), id=row["id"]))
        if caller.owns(row) or self.is_for_admins(action):
            return super().allows(tx, caller, action, row)
        return bool(tx.rows(_if_allowed(self, caller, action), id=row["id"]))

    def load(self, tx: Transaction, id: str) -> Row:
        row = tx.first(self.table, id=id)
        if row is None or not self.allows(tx, tx.caller, "see", row):
            raise self.not_found(id)
        return row

    def create(self, tx: Transaction, values: Row) -> Row:
        return tx.insert(self.table, values)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        tx.update(self.table, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(self.table, row)

    def before_list(self, tx: Transaction) -> None:
        """A collection that overrides this, to make what must always be listed, is listed by the writer."""

    def lacks_defaults(self, tx: Transaction, project_id: str) -> bool:
        """Whether a list of that project's members needs `make_defaults` first. Only such a list takes the writer."""
        return False

    def make_defaults(self, tx: Transaction, project_id: str) -> None:
        """Make the members that every project has."""

    def publish(self, row: Row) -> Iterable[Item | Include]:
        """What hosts need of this row. It may depend on nothing but the row."""
        return ()

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        """Record what a host says of one member, if that host runs it and the epoch is current."""


@lru_cache(1024)
def _if_allowed(it: Resource, caller: Caller, action: Action) -> Statement:
    rule = (
        it.visible(caller)
        if action == "see"
        else permitted(it.permissions, action, it.table, caller.project_id, it.tables)
    )
    return select(it.table.c.id).where(it.table.c.id == bindparam("id"), rule)


@lru_cache(1024)
def _if_external(it: Resource, project_id: str | None) -> Statement:
    return select(it.table.c.id).where(it.table.c.id == bindparam("id"), usable_as_external(it.table, project_id))


def grouped(
    tx: Transaction, statement: Statement, keys: Iterable[str], **parameters: object
) -> defaultdict[str, list[Any]]:
    """For `present`: the rest of each row of `statement` by its first column, where that is one of `keys`."""
    groups = defaultdict[str, list[Any]](list)
    keys = sorted(set(keys))
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        chunk = keys[start : start + _KEYS_PER_QUERY]
        # Padded to a power of two, so that a few prepared statements serve every count.
        keyed, names = _keyed(statement, 2 ** (len(chunk) - 1).bit_length())
        for key, *rest in map(dict.values, tx.rows(keyed, **parameters, **dict(zip(names, cycle(chunk))))):
            groups[key].append(rest[0] if len(rest) == 1 else rest)
    return groups


@lru_cache(256)
def _keyed(statement: Statement, count: int) -> tuple[Statement, list[str]]:
    column, names = statement.selected_columns[0], [f"_{n}" for n in range(count)]
    return statement.where(column.in_([bindparam(name, type_=column.type) for name in names])), names
