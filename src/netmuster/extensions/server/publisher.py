"""How a plugin derives what hosts need from its tables. Nothing that is derived is stored."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Table

from netmuster.extensions.server.notifications import NotificationDriver, NotificationDriverManager
from netmuster.extensions.server.publishing import Fact
from netmuster.extensions.server.transaction import Row, Task, Transaction
from netmuster.model.link import Status
from netmuster.model.wanted import Value


@dataclass(frozen=True, slots=True)
class Dependency:
    """Another table that a `Publisher` reads, and how a change there leads to the rows to publish again."""

    table: Table | str
    """The table, or the name of one that is not the plugin's own."""
    source_ids: str | Callable[[Transaction, Row], Iterable[str]]
    """The column that holds the id of a row of the publisher's table, or a function that finds such ids.

    It is asked of the changed row both as it was and as it is, in the transaction that changes it.
    """
    columns: Collection[str] = ()
    """If given, an update counts only when it changes one of these."""


@dataclass(frozen=True, slots=True)
class Publisher:
    """Derives, from each row of a table, values for the hosts. A table may have any number of publishers."""

    name: str
    """Unique among all plugins' publishers and collections. `status` and the journal show it."""
    table: Table | str
    """The table, or the name of one that is not the plugin's own, such as "ports". Its key is `id`."""
    publish: Callable[[Transaction, Row], Iterable[Fact]]
    """Gives all the `Item`s and `Include`s of one row. What it gave before, and no longer gives, is withdrawn.

    It runs on every server, at each start and after each change, so it must only read, and only from the database.
    """
    depends_on: Sequence[Dependency] = ()
    """Every other table that `publish` reads."""
    drivers: NotificationDriverManager | None = None
    """Lets the operator choose where the values go. Without it they go to the hosts."""
    take_status: Callable[[Transaction, str, Status], None] | None = None
    """As a collection's: gets a host's id and each of its reports whose kind is `name`."""

    @property
    def reaches_hosts(self) -> bool:
        return self.drivers is None or self.drivers.reaches_hosts


@dataclass(frozen=True, slots=True)
class Source:
    """A publisher that is loaded, and its table."""

    publisher: Publisher
    table: Table
    is_addon: bool  # The feed waits for those that come with netmuster, however long they take.
    # By row, the values that drivers were last told of, where they have yet to be told of a change.
    untold: dict[str, set[tuple[type[Value], str]]] = field(default_factory=dict)

    @property
    def outside_drivers(self) -> Sequence[NotificationDriver]:
        return self.publisher.drivers.outside if self.publisher.drivers else ()

    def watchers(self) -> Iterator[tuple[str, Callable[[Transaction, Row | None, Row | None], None]]]:
        """They journal which rows to publish again. A journalled table's own tasks say that already."""
        needs_own = "task" not in self.table.info or self.outside_drivers
        for each in (*([Dependency(self.table, "id")] if needs_own else ()), *self.publisher.depends_on):
            name = each.table if isinstance(each.table, str) else each.table.name
            yield name, partial(_on_change, self.publisher.name, each)


def _on_change(publisher: str, dependency: Dependency, tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after and dependency.columns and all(before[key] == after[key] for key in dependency.columns):
        return
    find = dependency.source_ids
    for row in filter(None, (before, after)):
        for id in filter(None, [row[find]] if isinstance(find, str) else find(tx, row)):
            tx.tasks.append(Task("PUBLISH", publisher, {"id": id}))
