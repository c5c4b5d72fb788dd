"""The one way to create, update and delete a collection's member, for requests and plugins alike.

It acts as `tx.caller`. What the server does for itself, in `tx.elevated()` or outside any request, is refused for no
permission and no quota, and runs only those `ExtraFields` that it gives a value for.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from netmuster.extensions.server.attributes import ADMIN
from netmuster.extensions.server.collection import Collection, ExtraFields, Resource
from netmuster.extensions.server.transaction import SERVER, Caller, Row, Transaction
from netmuster.model.errors import BadRequest, NotAllowed

# Wraps the whole of a member's creation, update or deletion, and may raise to refuse it. It gets the member as it was,
# or None if it is new, and the values that were given, or None for a deletion.
Guard = Callable[[Transaction, Row | None, Row | None], AbstractContextManager[object]]


@dataclass(frozen=True, slots=True)
class Pipeline:
    # Gets the values of a new member, and raises unless its project exists and has room for it.
    admit: Callable[[Transaction, Collection, Row], None] = lambda tx, collection, values: None
    guards: Mapping[str, Sequence[Guard]] = field(default_factory=dict)  # By the collection's name.

    def create(self, tx: Transaction, it: Collection, given: Row) -> Row:
        _check_role(tx.caller, it, "create")
        _check_attributes(tx.caller, it, given, it.defaults, "create")
        values = {key: copy.deepcopy(default) for key, default in it.defaults.items() if key not in given} | given
        values["project_id"] = _owner(tx.caller, given)
        values["project_id"] = it.project_of(tx, values) or values["project_id"]
        if tx.caller is not SERVER:
            self.admit(tx, it, values)
            if it.parent:
                tx.load(it.parent[0], values[it.parent[1]])
        extras, tags = _take_extras(tx, it, None, values, given), given.get("tags")
        with self._guarded(tx, it, None, values):
            created = it.create(tx, values)
        if isinstance(it, Resource) and tags and created.get("tags", tags) != tags:  # It stores only what it knows.
            created |= tx.update(it.table, created, {"tags": tags})
        for fields, chosen in extras:
            fields.save(tx, created, chosen, is_new=True)
        return created

    def update(self, tx: Transaction, it: Collection, row: Row, given: Row) -> None:
        self.authorize(tx, it, row, "change")
        _check_attributes(tx.caller, it, given, row, "update")
        tx.name_for_history(it, "update", row, given)
        changes = dict(given)
        extras = _take_extras(tx, it, row, changes, given)
        with self._guarded(tx, it, row, changes):
            it.update(tx, row, changes)
        for fields, chosen in extras:
            fields.save(tx, it.load(tx, row["id"]), chosen, is_new=False)

    def delete(self, tx: Transaction, it: Collection, row: Row) -> None:
        self.authorize(tx, it, row, "delete")
        tx.name_for_history(it, "delete", row, it.recorded_at_deletion)
        with self._guarded(tx, it, row, None):
            it.delete(tx, row)

    def authorize(self, tx: Transaction, it: Collection, row: Row, action: Literal["change", "delete"]) -> None:
        _check_role(tx.caller, it, action)
        if not it.allows(tx, tx.caller, action, row):
            raise NotAllowed(f"This {it.json_name} belongs to another project, and is only shared with yours.")

    @contextmanager
    def _guarded(self, tx: Transaction, it: Collection, row: Row | None, given: Row | None) -> Iterator[None]:
        with ExitStack() as stack:
            for guard in self.guards.get(it.name, ()):
                stack.enter_context(guard(tx, row, given))
            yield


def _check_role(caller: Caller, it: Collection, action: str) -> None:
    if not caller.is_admin and it.is_for_admins(action):
        raise NotAllowed(f"Changing {it.plural.replace('_', ' ')} needs the admin role.")


def _check_attributes(caller: Caller, it: Collection, given: Row, current: Row, operation: str) -> None:
    """Anyone may send the value that an attribute has anyway, as clients do."""
    if unknown := given.keys() - it.known_keys:
        raise ValueError(f"A {it.name} has no attribute or column named {min(unknown)}.")
    for each in () if caller.is_admin else it.attributes:
        is_reserved = each.name in given and getattr(each, operation) is ADMIN
        if is_reserved and (each.name not in current or given[each.name] != current[each.name]):
            raise NotAllowed(f"Setting {each.name} needs the admin role.")


def _owner(caller: Caller, given: Row) -> str:
    named: set[str] = {given[key] for key in ("project_id", "tenant_id") if key in given} or {caller.project_id}
    if len(named) > 1:
        raise BadRequest("HTTPBadRequest", "'project_id' and 'tenant_id' do not match")
    if named != {caller.project_id} and not caller.is_admin:
        # Whether or not it exists, which is not a member's to learn.
        raise BadRequest("HTTPBadRequest", "Creating for another project needs the admin role.")
    return named.pop()


def _take_extras(
    tx: Transaction, it: Collection, row: Row | None, values: Row, given: Row
) -> list[tuple[ExtraFields, Row]]:
    """Takes from `values` what other plugins keep, and puts in what they store in the row itself."""
    extras = [
        (fields, {each.name: values.pop(each.name) for each in fields.attributes if each.name in values})
        for fields in it.extra_fields
    ]
    for fields, chosen in extras:
        values |= fields.columns(tx, row, chosen)
    return [(fields, chosen) for fields, chosen in extras if tx.caller is not SERVER or chosen.keys() & given.keys()]
