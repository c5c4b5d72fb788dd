"""May this project see, use, change or delete that? The named rules are here, and nothing else decides it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, Table, exists, false, literal, or_, select, true

from netmuster.extensions.server.grant_table import AS_EXTERNAL, AS_SHARED, EVERYONE, grants

Action = Literal["see", "use", "use_as_external", "change", "delete"]


class Audience(Enum):
    """Some projects, picked by a row: its `OWNER`, or those for which it is `SHARED` or an `EXTERNAL` network."""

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
    """Rules are SQL alone, so that a list and a single row cannot disagree."""
    audiences: list[Audience | AudienceOf] = [Audience.OWNER] * ("project_id" in table.c)
    audiences += getattr(permissions, action)
    if not audiences:
        return true() if action in ("see", "use") else false()
    return among(audiences, table, project_id, tables)


def among(
    audiences: Iterable[Audience | AudienceOf], table: Table, project_id: str, tables: Mapping[str, Table]
) -> ColumnElement[bool]:
    """One flat OR, since a list asks for a page of each of its sides. Each needs an index to lead to its rows."""
    sides, related = [], defaultdict[tuple[str, str], list[ColumnElement[bool]]](list)
    for each in audiences:
        if isinstance(each, AudienceOf):
            audience, key, picker = each.audience, each.key, tables[each.resource]
            related[key, each.resource] += _by_column(audience, picker, project_id)
        else:
            audience, key, picker = each, "id", table
            sides += _by_column(audience, table, project_id)
        sides += (table.c[key].in_(ids) for ids in _by_grant(audience, picker, project_id))
    for (key, resource), rules in related.items():
        if rules:
            sides.append(table.c[key].in_(select(tables[resource].c.id).where(or_(*rules))))
    return or_(false(), *sides)


def seen_without_invitation(
    permissions: Permissions, table: Table, project_id: str, tables: Mapping[str, Table]
) -> ColumnElement[bool]:
    """Of the rows that a project sees, those that no other project's member can have put before it."""
    sides: list[ColumnElement[bool]] = [table.c["router:external"]] if "router:external" in table.c else []
    for each in [Audience.OWNER] * ("project_id" in table.c) + list(permissions.see):
        is_by_owning = (each.audience if isinstance(each, AudienceOf) else each) is Audience.OWNER
        sides.append(among([each], table, project_id if is_by_owning else EVERYONE, tables))
    return or_(*sides)


def usable_as_external(table: Table, project_id: str | None) -> ColumnElement[bool]:
    """With no project, for the owner and administrators, whom any project's grant will do."""
    if project_id is None:
        return exists().where(grants.c.object_id == table.c.id, grants.c.action == AS_EXTERNAL)
    return among([Audience.EXTERNAL], table, project_id, {})


def _by_column(audience: Audience, table: Table, project_id: str) -> list[ColumnElement[bool]]:
    if audience is Audience.OWNER:
        return [table.c.project_id == project_id]
    if audience is Audience.SHARED:
        return [table.c.shared] if "shared" in table.c or "object_type" not in table.info else []
    return [] if "object_type" in table.info else [table.c["router:external"]]  # It may be so for a few projects only.


def _by_grant(audience: Audience, table: Table, project_id: str) -> list[Select[str]]:
    """The ids of the rows whose grants let the project in, where no column says the same."""
    if audience is Audience.OWNER or "object_type" not in table.info:
        return []
    action = AS_SHARED if audience is Audience.SHARED else AS_EXTERNAL
    has_column = action == AS_SHARED and "shared" in table.c
    targets = {project_id} - {EVERYONE} if has_column else {project_id, EVERYONE}
    ids = select(grants.c.object_id).filter_by(object_type=table.info["object_type"], action=action)
    return [ids.where(grants.c.target_tenant.in_([literal(it) for it in sorted(targets)]))] if targets else []


def narrows_sharing(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    """Whether this change of a row may take its use from a project. Then ask `tx.may` for each project that uses it."""
    return bool(before["shared"] and not after["shared"])
