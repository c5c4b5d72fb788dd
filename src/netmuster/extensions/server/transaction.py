"""One database transaction. Writing through it keeps the journal, timestamps and watchers in step."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from sqlalchemy import ColumnElement, Connection, Delete, Executable, Insert, Table, Update, bindparam, true

from netmuster.extensions.server import statements
from netmuster.extensions.server.access import Action
from netmuster.extensions.server.history import Named, Origin, Verb, Written

if TYPE_CHECKING:
    from netmuster.extensions.server.collection import Collection, Resource
    from netmuster.extensions.server.plugin import Registry

T = TypeVar("T")
Row = statements.Row
"""A dictionary by column key."""
TaskType = Literal["CREATE", "UPDATE", "DELETE", "PUBLISH"]  # The last names a publisher, and a row to derive again.
Statement = statements.Statement


SERVICE = "service"  # The role of another service's account, such as Nova's.


class AccessRule(NamedTuple):
    service: str
    method: str
    path: str


@dataclass(frozen=True, slots=True)
class Caller:
    """Whom a transaction acts for."""

    user_id: str
    project_id: str
    roles: frozenset[str]
    user_name: str = ""
    access_rules: tuple[AccessRule, ...] | None = None
    """If its application credential has any, the only requests that it may make."""

    @property
    def is_admin(self) -> bool:
        return "admin" in self.roles

    def owns(self, row: Row) -> bool:
        """Whether the row is of the caller's project, or the caller is an administrator."""
        return self.is_admin or row.get("project_id") == self.project_id


SERVER = Caller("", "", frozenset({"admin", "member", "reader"}))


@dataclass(frozen=True, slots=True)
class Task:
    type: TaskType
    data_type: str
    row: Row


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(seconds, 0)))


class Transaction:
    """One transaction of the database. What is written through it reaches watchers and publishers.

    A table's rows are also copied into the journal if it names a task type: `Table(..., info={"task": "network"})`.
    """

    def __init__(self, connection: Connection, registry: Registry, now: float, caller: Caller = SERVER) -> None:
        self.connection = connection
        self.registry = registry
        self.settings = registry.settings
        self.now = now
        self.caller = caller
        self.actor = caller.user_name  # Who asked for this, also while it is `elevated`.
        self.origin: Origin | None = None  # Of the request that this is for. Only then are the next two kept.
        self.written: list[Written] = []
        self.named: list[Named] = []
        self.has_written = False
        self.tasks: list[Task] = []
        self.signals: set[str] = set()  # For background loops, on every server, once this has been committed.
        self.afterwards: list[Callable[[], None]] = []  # Run once this has ended with no error.
        self.proposals: list[object] | None = None  # For `propose`. None where nothing can wait for an answer.
        self.before_statement: Callable[[], None] = lambda: None  # Raises once a request has had its time.
        self._memos: dict[Callable[[Transaction], object], object] = {}
        self._when_gone: dict[str, list[Callable[[], None]]] = {}

    @property
    def timestamp(self) -> str:
        """`now`, as the API spells a time."""
        return timestamp(self.now)

    @contextmanager
    def elevated(self) -> Iterator[None]:
        """Act as the server itself, which is refused for no permission and no quota."""
        caller, self.caller = self.caller, SERVER
        try:
            yield
        finally:
            self.caller = caller

    def execute(self, statement: Executable, **parameters: object) -> Any:
        """Run any statement. Watchers, publishers and hosts do not learn of what it writes."""
        self.before_statement()
        self.has_written |= not statement.is_select
        return self.connection.execute(statement, parameters)

    def rows(self, statement: Statement, **parameters: object) -> list[Row]:
        """The result of a select, with values for its `bindparam`s."""
        return self._run(statement, parameters)

    def values(self, statement: Statement, **parameters: object) -> list[Any]:
        """Of a statement with one column."""
        return [value for row in self.rows(statement, **parameters) for value in row.values()]

    def find(self, table: Table, **equal: object) -> list[Row]:
        """The rows whose columns have these values, whoever the caller is."""
        statement, names = _select(table, tuple(equal))
        return self._run(statement, dict(zip(names, equal.values(), strict=True)))

    def first(self, table: Table, **equal: object) -> Row | None:
        """One of them, or None."""
        return next(iter(self.find(table, **equal)), None)

    def get(self, table: Table, id: str) -> Row:
        """The row that another row refers to, whoever the caller is."""
        (row,) = self.find(table, id=id)
        return row

    def table(self, resource: str) -> Table:
        """Another collection's table, such as that of "port"."""
        table: Table = self.registry.collections[resource].table  # type: ignore[attr-defined]
        return table

    def load(self, resource: str, id: str) -> Row:
        """The row that the caller named, or a 404 if they may not see it."""
        return self.registry.collections[resource].load(self, id)

    def may(self, action: Action, resource: str, row: Row, project_id: str | None = None) -> bool:
        """Whether the caller may see, use, change or delete a stored row. Or that project; "*" is every project.

        To "use_as_external" a network is to have a gateway or a floating IP on it.
        """
        caller = self.caller if project_id is None else Caller("", project_id, frozenset())
        return self.registry.collections[resource].allows(self, caller, action, row)

    def visible(self, resource: str) -> ColumnElement[bool]:
        """For a query of one's own: the rows of that collection's table which the caller may see."""
        collection = cast("Resource", self.registry.collections[resource])
        return true() if self.caller.is_admin else collection.visible(self.caller)

    def create(self, resource: str, values: Row) -> Row:
        """Create in any collection as the caller's request would: with its defaults, checks, quota and extra fields."""
        return self.registry.pipeline.create(self, self.registry.collections[resource], values)

    def change(self, resource: str, id: str, changes: Row) -> Row:
        """Update in any collection as the caller's request would. Returns the row as it is afterwards."""
        collection = self.registry.collections[resource]
        self.registry.pipeline.update(self, collection, collection.load(self, id), changes)
        return collection.load(self, id)

    def remove(self, resource: str, id: str) -> None:
        """Delete from any collection as the caller's request would."""
        collection = self.registry.collections[resource]
        self.registry.pipeline.delete(self, collection, collection.load(self, id))

    def memo(self, make: Callable[[Transaction], T]) -> T:
        """What `make` returned when this transaction first asked, for reading once what a bulk needs often."""
        if make not in self._memos:
            self._memos[make] = make(self)
        return cast(T, self._memos[make])

    def forget(self, make: Callable[[Transaction], object] | None = None) -> None:
        """Drop that memo, or all, since what it was made from has changed."""
        self._memos = {key: value for key, value in self._memos.items() if make and key != make}

    def propose(self, proposal: object) -> None:
        """Commit only if the plugin's approver for this type of value agrees. For requests and loops.

        The transaction is run again once it has, and must then propose equal values.
        """
        if self.proposals is None or type(proposal) not in self.registry.approvers:
            raise RuntimeError(f"Nothing can approve a {type(proposal).__name__} here.")
        self.proposals.append(proposal)

    def require_extension(self, port_id: str, name: str, is_required: bool = True) -> None:
        """The port then stays shut until that agent extension has succeeded for it, and its router goes where it is."""
        port = self.get(self.table("port"), port_id)
        others = set(port["required_extensions"]) - {name}
        self.update(
            self.table("port"), port, {"required_extensions": sorted(others | {name} if is_required else others)}
        )

    def insert(self, table: Table, values: Mapping[str, Any]) -> Row:
        """A column with no value gets its default, or null. Attributes that are no columns are left out."""
        self._check_keys(table, values)
        stamp = self.timestamp
        given = {"id": str(uuid.uuid4()), "created_at": stamp, "updated_at": stamp, "revision_number": 1, "tags": []}
        given.update(values)
        row = {key: given.get(key, default) for key, default in _defaults(table)}
        self._run(_insert(table), row)
        self._changed(table, "CREATE", None, row)
        return row

    def update(self, table: Table, row: Row, changes: Mapping[str, Any]) -> Row:
        """Change a row. Only `row["id"]` is trusted: a watcher may have changed the rest since it was read."""
        self._check_keys(table, changes)
        before = self.get(table, row["id"])
        changes = {key: value for key, value in changes.items() if key in before and before[key] != value}
        return self._revise(table, before, changes) if changes else before

    def touch(self, table: Table, id: str) -> Row:
        """Count a change to something that the API shows as part of this row."""
        return self._revise(table, self.get(table, id), {})

    def note(self, table: Table, id: str, **observed: object) -> None:
        """Record what was observed, such as a status. No host needs it, so it makes no task and no revision."""
        is_watched = "status" in observed and table.name in self.registry.status_watchers
        before = self.first(table, id=id) if is_watched else None
        self._run(_update(table), {"_id": id, **observed})
        if before:
            self._tell_of_status(table, before, before | observed)

    def note_all(self, table: Table, where: ColumnElement[bool], **observed: object) -> None:
        """The same for many rows, in one statement."""
        is_watched = "status" in observed and table.name in self.registry.status_watchers
        rows = self.rows(table.select().where(where)) if is_watched else []
        self.execute(table.update().where(where).values(observed))
        for before in rows:
            self._tell_of_status(table, before, before | observed)

    def delete(self, table: Table, row: Row) -> None:
        """Watchers see the row first, and may refuse."""
        self._changed(table, "DELETE", row, None)
        self._run(_delete(table), {"_id": row["id"]})
        for action in self._when_gone.pop(row["id"], ()):
            action()

    def when_gone(self, row: Row, action: Callable[[], None]) -> None:
        """For a watcher of a deletion that has something to do after it."""
        self._when_gone.setdefault(row["id"], []).append(action)

    def name_for_history(self, collection: Collection, verb: Verb, row: Row, keys: Iterable[str] = ()) -> None:
        """Before a member is updated or deleted. The history compares its columns, and the attributes among `keys`."""
        if self.origin:
            keys = [key for key in keys if key in collection.presenters]
            self.named.append(
                Named(collection, verb, collection.with_attributes(self, row, keys) if keys else row, keys)
            )

    def _run(self, statement: Statement | Insert | Update | Delete, parameters: Mapping[str, Any]) -> list[Row]:
        self.before_statement()
        self.has_written |= statement.is_dml
        return statements.run(self.connection, statement, parameters)

    def _revise(self, table: Table, before: Row, changes: Row) -> Row:
        if "revision_number" in before:
            changes = {**changes, "revision_number": before["revision_number"] + 1, "updated_at": self.timestamp}
        if changes:
            self._run(_update(table), {"_id": before["id"], **changes})
        after = before | changes
        if "status" in changes:  # First, or a watcher's further change of it would be told before this one.
            self._tell_of_status(table, before, after)
        self._changed(table, "UPDATE", before, after)
        return after

    def _check_keys(self, table: Table, values: Mapping[str, Any]) -> None:
        if unknown := values.keys() - _column_keys(table):
            for each in self.registry.collections.values():
                unknown -= each.known_keys if getattr(each, "table", None) is table else set()
            if unknown:
                raise ValueError(f"The table {table.name} has no column named {min(unknown)}.")

    def _tell_of_status(self, table: Table, before: Row, after: Row) -> None:
        watchers = self.registry.status_watchers.get(table.name, ()) if before["status"] != after["status"] else ()
        for plugin, watcher in watchers:
            with self.registry.set_aside.guard(f"Telling {plugin} of a status in {table.name}", self), self.elevated():
                watcher(self, before, after)

    def _changed(self, table: Table, type: TaskType, before: Row | None, after: Row | None) -> None:
        if self.origin:
            self.written.append(Written(table, before, after))
        # Watchers see a doomed row while it is still there, and their own tasks precede its deletion.
        if after is not None and "task" in table.info:
            self.tasks.append(Task(type, table.info["task"], after))
        for watcher in self.registry.watchers.get(table.name, ()):
            watcher(self, before, after)
        if own := table.info.get("watcher"):
            own(self, before, after)
        if before is not None and after is None and "task" in table.info:
            self.tasks.append(Task(type, table.info["task"], before))


# Building a statement costs more than running it, so the common ones are built once.
@cache
def _select(table: Table, keys: tuple[str, ...]) -> tuple[Statement, list[str]]:
    names = {key: f"_{n}" for n, key in enumerate(keys)}
    return table.select().where(*(table.c[key] == bindparam(name) for key, name in names.items())), [*names.values()]


@cache
def _column_keys(table: Table) -> frozenset[str]:
    return frozenset(table.c.keys())


@cache
def _defaults(table: Table) -> list[tuple[str, Any]]:
    return [(column.key, getattr(column.default, "arg", None)) for column in table.columns]


@cache
def _insert(table: Table) -> Insert:
    return table.insert()


@cache
def _update(table: Table) -> Update:
    return table.update().where(_by_id(table))


@cache
def _delete(table: Table) -> Delete:
    return table.delete().where(_by_id(table))


def _by_id(table: Table) -> ColumnElement[bool]:
    return table.c.id == bindparam("_id")
