"""One database transaction. Writing through it keeps the journal, timestamps and watchers in step."""

from __future__ import annotations

import copy
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import ColumnElement, Connection, Delete, Executable, Insert, Table, Update, bindparam

from netmuster.extensions.server import statements
from netmuster.model.bookings import Rebooking

if TYPE_CHECKING:
    from netmuster.extensions.server.plugin import Registry

Row = statements.Row
TaskType = Literal["CREATE", "UPDATE", "DELETE", "PUBLISH"]  # The last names a publisher, and a row to derive again.
Statement = statements.Statement


@dataclass(frozen=True, slots=True)
class Caller:
    user_id: str
    project_id: str
    roles: frozenset[str]
    user_name: str = ""

    @property
    def is_admin(self) -> bool:
        return "admin" in self.roles

    def owns(self, row: Row) -> bool:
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
    """A table is journalled when it names its task type: `Table(..., info={"task": "network"})`."""

    def __init__(self, connection: Connection, registry: Registry, now: float, caller: Caller = SERVER) -> None:
        self.connection = connection
        self.registry = registry
        self.settings = registry.settings
        self.now = now
        self.caller = caller
        self.actor = caller.user_name  # Who asked for this, also while it is `elevated`.
        self.tasks: list[Task] = []
        self.signals: set[str] = set()  # For background loops, on every server, once this has been committed.
        self.rebookings: list[Rebooking] = []  # What Placement must agree to before a request's change is committed.
        self.before_statement: Callable[[], None] = lambda: None  # Raises once a request has had its time.
        self._when_gone: dict[str, list[Callable[[], None]]] = {}

    @property
    def timestamp(self) -> str:
        return timestamp(self.now)

    @contextmanager
    def elevated(self) -> Iterator[None]:
        """Act as the server itself, for what it does on the caller's behalf."""
        caller, self.caller = self.caller, SERVER
        try:
            yield
        finally:
            self.caller = caller

    def execute(self, statement: Executable, **parameters: object) -> Any:
        self.before_statement()
        return self.connection.execute(statement, parameters)

    def rows(self, statement: Statement, **parameters: object) -> list[Row]:
        return self._run(statement, parameters)

    def values(self, statement: Statement, **parameters: object) -> list[Any]:
        """Of a statement with one column."""
        return [value for row in self.rows(statement, **parameters) for value in row.values()]

    def find(self, table: Table, **equal: object) -> list[Row]:
        statement, names = _select(table, tuple(equal))
        return self._run(statement, dict(zip(names, equal.values(), strict=True)))

    def first(self, table: Table, **equal: object) -> Row | None:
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

    def create(self, resource: str, values: Row) -> Row:
        """Create in another collection, with its defaults and checks."""
        collection = self.registry.collections[resource]
        return collection.create(self, copy.deepcopy(collection.defaults) | values)

    def remove(self, resource: str, id: str) -> None:
        """Delete from another collection."""
        with self.elevated():
            self.registry.collections[resource].delete(self, self.load(resource, id))

    def require_extension(self, port_id: str, name: str, is_required: bool = True) -> None:
        """The port then stays shut until that agent extension has succeeded for it, and its router goes where it is."""
        port = self.get(self.table("port"), port_id)
        others = set(port["required_extensions"]) - {name}
        self.update(
            self.table("port"), port, {"required_extensions": sorted(others | {name} if is_required else others)}
        )

    def insert(self, table: Table, values: Mapping[str, Any]) -> Row:
        """Keys that are not columns are left out. A column with no value gets its default, or null."""
        stamp = self.timestamp
        given = {"id": str(uuid.uuid4()), "created_at": stamp, "updated_at": stamp, "revision_number": 1, "tags": []}
        given.update(values)
        row = {key: given.get(key, default) for key, default in _defaults(table)}
        self._run(_insert(table), row)
        self._changed(table, "CREATE", None, row)
        return row

    def update(self, table: Table, row: Row, changes: Mapping[str, Any]) -> Row:
        """Change a row. Only `row["id"]` is trusted: a watcher may have changed the rest since it was read."""
        before = self.get(table, row["id"])
        changes = {key: value for key, value in changes.items() if key in before and before[key] != value}
        return self._revise(table, before, changes) if changes else before

    def touch(self, table: Table, id: str) -> Row:
        """Count a change to something that the API shows as part of this row."""
        return self._revise(table, self.get(table, id), {})

    def note(self, table: Table, id: str, **observed: object) -> None:
        """Record what was observed, such as a status. No host needs it, so it makes no task and no revision."""
        self._run(_update(table), {"_id": id, **observed})

    def delete(self, table: Table, row: Row) -> None:
        self._changed(table, "DELETE", row, None)
        self._run(_delete(table), {"_id": row["id"]})
        for action in self._when_gone.pop(row["id"], ()):
            action()

    def when_gone(self, row: Row, action: Callable[[], None]) -> None:
        """For a watcher of a deletion that has something to do after it."""
        self._when_gone.setdefault(row["id"], []).append(action)

    def _run(self, statement: Statement | Insert | Update | Delete, parameters: Mapping[str, Any]) -> list[Row]:
        self.before_statement()
        return statements.run(self.connection, statement, parameters)

    def _revise(self, table: Table, before: Row, changes: Row) -> Row:
        if "revision_number" in before:
            changes = {**changes, "revision_number": before["revision_number"] + 1, "updated_at": self.timestamp}
        if changes:
            self.note(table, before["id"], **changes)
        after = before | changes
        self._changed(table, "UPDATE", before, after)
        return after

    def _changed(self, table: Table, type: TaskType, before: Row | None, after: Row | None) -> None:
        # Watchers see a doomed row while it is still there, and their own tasks precede its deletion.
        if after is not None and "task" in table.info:
            self.tasks.append(Task(type, table.info["task"], after))
        for watcher in self.registry.watchers.get(table.name, ()):
            watcher(self, before, after)
        if before is not None and after is None and "task" in table.info:
            self.tasks.append(Task(type, table.info["task"], before))


# Building a statement costs more than running it, so the common ones are built once.
@cache
def _select(table: Table, keys: tuple[str, ...]) -> tuple[Statement, list[str]]:
    names = {key: f"_{n}" for n, key in enumerate(keys)}
    return table.select().where(*(table.c[key] == bindparam(name) for key, name in names.items())), [*names.values()]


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
