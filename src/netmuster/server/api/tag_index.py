"""Finds members by their tags, in SQL."""

from collections.abc import Iterator, Mapping
from functools import cache

from sqlalchemy import ColumnElement, Delete, Insert, Select, Table, bindparam, func, literal, select, true, tuple_

from netmuster.extensions.server import statements
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store.tables import tag_index

_RARE = 2000  # Fewer members than this are fetched through the index. With more, a list meets them soon enough.
_MOST_PROBED = 8
_ADD = tag_index.insert()
_REMOVE = tag_index.delete().where(*(column == bindparam(f"_{column.key}") for column in tag_index.c))


def on_change(table: Table, tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches a table that has tags."""
    old, new = (set(row["tags"] if row else ()) for row in (before, after))
    id = (after or before or {})["id"]
    for tag in old - new:
        statements.run(tx.connection, _REMOVE, {"_table_name": table.name, "_tag": tag, "_member_id": id})
    for tag in new - old:
        statements.run(tx.connection, _ADD, {"table_name": table.name, "tag": tag, "member_id": id})


def refresh(tx: Transaction, table: Table) -> None:
    """The table's own `tags` are the truth."""
    for statement in _corrections(table, tx.connection.dialect.name):
        tx.execute(statement)


@cache
def _corrections(table: Table, dialect: str) -> tuple[Delete, Insert]:
    unpack = func.json_each if dialect == "sqlite" else func.json_array_elements_text
    each, its = unpack(table.c.tags).table_valued("value"), tag_index.c.table_name == table.name
    held = select(literal(table.name), each.c.value, table.c.id).join_from(table, each, true())
    indexed = select(tag_index).where(its).correlate(None)
    return (
        tag_index.delete().where(its, tuple_(*tag_index.c).in_(indexed.except_(held))),
        tag_index.insert().from_select(tag_index.c.keys(), held.except_(indexed)),
    )


def conditions(table: Table, asked: Mapping[str, frozenset[str]]) -> Iterator[ColumnElement[bool]]:
    """With = PostgreSQL would expect next to no match, and from EXISTS it might make a join of both whole tables."""
    for key, tags in asked.items():
        held = _members(table, tags).where(tag_index.c.member_id == table.c.id)
        found = held.with_only_columns(func.count()).scalar_subquery() >= (1 if key.endswith("-any") else len(tags))
        yield ~found if key.startswith("not-") else found


def few_members(tx: Transaction, table: Table, asked: Mapping[str, frozenset[str]]) -> ColumnElement[bool] | None:
    """A condition that every match meets, if there is one that leads straight to a few rows."""
    choices = [frozenset([tag]) for tag in sorted(asked.get("tags", ()))[:_MOST_PROBED]]
    for tags in [*choices, *filter(None, [asked.get("tags-any")])]:
        if not tx.rows(_members(table, tags).offset(_RARE).limit(1)):
            return table.c.id.in_(_members(table, tags))
    return None


def _members(table: Table, tags: frozenset[str]) -> Select[str]:
    return select(tag_index.c.member_id).where(tag_index.c.table_name == table.name, tag_index.c.tag.in_(sorted(tags)))
