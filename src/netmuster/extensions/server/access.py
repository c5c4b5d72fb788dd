"""May this project see, use, change or delete that? The named rules are here, and nothing else decides it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from sqlalchemy import ColumnElement, Table, false, or_, select, true

Action = Literal["see", "use", "change", "delete"]


class Audience(Enum):
    """Some projects, picked by a row: its `OWNER`, all if it is `SHARED`, or all if it is an `EXTERNAL` network."""

    OWNER = auto()
    SHARED = auto()
    EXTERNAL = auto()

    def of(self, resource: str, key: str | None = None) -> AudienceOf:
        """The same, picked by the row that this one refers to: `OWNER.of("network")` follows `network_id`."""
        return AudienceOf(self, resource, key or f"{resource}_id")


@dataclass(frozen=True, slots=True)
class AudienceOf:
    audience: Audience
    resource: str
    key: str


# Rules are SQL alone, so that a list and a single row cannot disagree. Each needs an index to lead to its rows.
_RULES: Mapping[Audience, Callable[[Table, str], ColumnElement[bool]]] = {
    Audience.OWNER: lambda table, project_id: table.c.project_id == project_id,
    Audience.SHARED: lambda table, project_id: table.c.shared,
    Audience.EXTERNAL: lambda table, project_id: table.c["router:external"],
}


@dataclass(frozen=True, slots=True)
class Permissions:
    """Who may do what with a collection's member, besides its owner and administrators.

    To `use` one is to build on it, as a port does on a network. All may see and use the rows of a table with no owners.
    """

    see: Sequence[Audience | AudienceOf] = ()
    use: Sequence[Audience | AudienceOf] = ()
    change: Sequence[Audience | AudienceOf] = ()
    delete: Sequence[Audience | AudienceOf] = ()


def permitted(
    permissions: Permissions, action: Action, table: Table, project_id: str, tables: Mapping[str, Table]
) -> ColumnElement[bool]:
    """One flat OR, since a list asks for a page of each of its sides."""
    audiences: list[Audience | AudienceOf] = [Audience.OWNER] * ("project_id" in table.c)
    audiences += getattr(permissions, action)
    if not audiences:
        return true() if action in ("see", "use") else false()
    sides, related = [], defaultdict[tuple[str, str], list[ColumnElement[bool]]](list)
    for each in audiences:
        if isinstance(each, AudienceOf):
            related[each.key, each.resource].append(_RULES[each.audience](tables[each.resource], project_id))
        else:
            sides.append(_RULES[each](table, project_id))
    for (key, resource), rules in related.items():
        sides.append(table.c[key].in_(select(tables[resource].c.id).where(or_(*rules))))
    return or_(*sides)


def narrows_sharing(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    """Whether this change of a row may take its use from a project. Then ask `tx.may` for each project that uses it."""
    return bool(before["shared"] and not after["shared"])
