"""Shorthands for declaring tables."""

from typing import Any

from sqlalchemy import Column, ForeignKey, Index, MetaData, String, Table


def new_metadata() -> MetaData:
    """With named constraints, because a migration cannot drop one that has no name."""
    return MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )


def id_column() -> Column[str]:
    """The primary key `id`, which `tx.insert` fills with a UUID."""
    return Column("id", String(36), primary_key=True)


def required(name: str, type: Any, **options: Any) -> Column[Any]:
    """A column that cannot be null."""
    return Column(name, type, nullable=False, **options)


def reference(name: str, table: str, nullable: bool = False, **options: Any) -> Column[str]:
    """An indexed foreign key to the `id` of a table in the same metadata."""
    return Column(name, String(36), ForeignKey(f"{table}.id", **options), nullable=nullable, index=True)


def index_pages(table: Table, *filters: str) -> None:
    """Index a table for lists with these filters, each one column or several with spaces between."""
    for keys in map(str.split, filters):
        columns = [table.c[key] for key in keys]
        # Each ends with the id, as a page's order does.
        Index(f"ix_{table.name}_page_{'_'.join(each.name for each in columns)}", *columns, table.c.id)
