"""Adds up what a transaction has written into one change for each thing."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from netmuster.extensions.server import grants, shareable
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.history import Recorded, Verb
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NotFound
from netmuster.server.api.history import keeping
from netmuster.server.api.history.details import Details
from netmuster.server.store.tables import projects


@dataclass(slots=True)
class Change:
    action: Verb | None  # None for a thing that only had a part in the request, such as the group of a new rule.
    resource_type: str
    resource_id: str
    name: str | None
    project_id: str | None
    details: Details
    for_members: bool = False  # Its project sees it.
    host: str | None = None  # If it is a host, or one's agent.


@dataclass(slots=True)
class _Thing:
    kind: Collection | Recorded
    before: Row | None
    after: Row | None
    named_as: int | None = None  # Its place among those that were asked for by name.

    @property
    def row(self) -> Row:
        return self.after or self.before or {}

    @property
    def verb(self) -> Verb:
        return "create" if self.before is None else "delete" if self.after is None else "update"


_Things = dict[tuple[str, str], _Thing]


def changes_of(tx: Transaction, is_administrative: bool) -> list[Change]:
    """What the request named comes first."""
    things, changes = _things(tx), list[Change]()
    for thing in sorted(things.values(), key=lambda it: len(tx.named) if it.named_as is None else it.named_as):
        if isinstance(thing.kind, Recorded):
            changes += _of_row(tx, thing.kind, thing)
        elif thing.row:  # Unless it was made and deleted again.
            changes += _of_member(tx, thing.kind, thing, things, is_administrative)
    changed = {each.resource_id for each in changes if each.action}
    bystanders = {each.resource_id: each for each in changes if each.resource_id not in changed}
    told = {each.project_id for each in changes if each.action and each.for_members}
    for each in bystanders.values():
        each.for_members &= each.project_id in told
    return [*(each for each in changes if each.action), *bystanders.values()]


def _things(tx: Transaction) -> _Things:
    things: _Things = {}
    for table, before, after in tx.written:
        if kind := tx.registry.by_table.get(table) or table.info.get("history"):
            key = kind.resource if isinstance(kind, Recorded) else kind.name, (after or before or {})["id"]
            thing = things.setdefault(key, _Thing(kind, before, after))
            if thing.after is not None or before is None:  # Watchers may change a row that is about to be deleted.
                thing.after = after
    compared = defaultdict[tuple[str, str], list[str]](list)
    for place, (it, verb, row, keys) in enumerate(tx.named):
        if "id" not in row:
            continue
        thing = things.setdefault(key := (it.name, row["id"]), _Thing(it, None if verb == "create" else row, row))
        thing.named_as = place if thing.named_as is None else thing.named_as
        if verb == "create":
            thing.after = thing.after and row | thing.after
        else:
            thing.before, thing.after = thing.before and row | thing.before, None if verb == "delete" else thing.after
            compared[key] += keys
    for key, keys in compared.items():
        if keys and (thing := things[key]).after:
            thing.after = _as_it_is_now(tx, tx.registry.collections[key[0]], thing.row, keys)
    return things


def _as_it_is_now(tx: Transaction, it: Collection, row: Row, keys: list[str]) -> Row | None:
    try:
        return it.with_attributes(tx, row if isinstance(it, Resource) else it.load(tx, row["id"]), keys)
    except NotFound:
        return None


def _of_member(
    tx: Transaction, it: Collection, thing: _Thing, things: _Things, is_administrative: bool
) -> Iterator[Change]:
    row, kept = thing.row, keeping.of_collection(it)
    details, project_id = Details.between(kept, thing.before, thing.after), _project_of(tx, it, row, things)
    details.for_admins += _naming_its_host(thing, details)
    is_readable = bool(project_id) and it.read_access not in (Access.MEMBER, Access.ADMIN)
    name = row.get(it.named_by) if kept.has_name else None
    change = Change(thing.verb, it.name, row["id"], name or None, project_id, details, is_readable)
    change.host = row.get("name") if it.name == "host" else row.get("host") if it.name == "agent" else None
    if thing.verb == "update":
        if names := details.names:
            change.for_members &= len(names) > len(details.for_admins)
        elif thing.named_as is not None:
            change.for_members &= not is_administrative
        else:
            change.action = None
    yield change
    if it.parent and (parent_id := row.get(it.parent[1])):
        yield Change(None, it.parent[0], parent_id, None, project_id, Details(), is_readable)


def _naming_its_host(thing: _Thing, details: Details) -> list[str]:
    """The id of a port's host may be a part of its `device_id`."""
    hosts = [row["host_id"] for row in (thing.before, thing.after) if row and row.get("host_id")]
    texts = [(key, it) for side in (details.old, details.new) for key, it in side.items() if hosts and type(it) is str]
    return sorted({key for key, text in texts if any(str(id) in text for id in hosts)} - {*details.for_admins})


def _project_of(tx: Transaction, it: Collection, row: Row, things: _Things) -> str | None:
    if isinstance(it, Resource) and it.table is grants and (owner := _owner_of_the_shared(tx, row, things)):
        return owner
    if row.get("project_id") or not it.parent or it.parent[1] not in row:
        return row.get("project_id") or None
    name, id = it.parent[0], row[it.parent[1]]
    parent = tx.registry.collections[name]
    if (name, id) in things:
        return _project_of(tx, parent, things[name, id].row, things)
    found = tx.first(parent.table, id=id) if hasattr(parent, "table") else None
    return _project_of(tx, parent, found, things) if found else None


def _owner_of_the_shared(tx: Transaction, grant: Row, things: _Things) -> str | None:
    """A policy is in the history of the project whose thing it shares, whoever made it."""
    resource, _ = tx.memo(shareable).get(grant["object_type"], (None, None))
    shared = things.get((resource.name, grant["object_id"])) if resource else None
    return shared.row.get("project_id") if shared else None


def _of_row(tx: Transaction, it: Recorded, thing: _Thing) -> Iterator[Change]:
    thing = _Thing(it, thing.before and it.view(thing.before), thing.after and it.view(thing.after))
    if it.unset is not None and thing.row:
        thing = _Thing(it, thing.before or thing.row | it.unset, thing.after or thing.row | it.unset)
    details, row = Details.between(keeping.of_table(it), thing.before, thing.after), thing.row
    if row and (thing.verb != "update" or details.names):
        project_id = row[it.project_key] if it.project_key else None
        name = it.name(tx, row)
        if not name and it.id_key == it.project_key and (project := tx.first(projects, id=project_id)):
            name = project["name"]
        yield Change(thing.verb, it.resource, row[it.id_key], name, project_id, details, bool(project_id))
        yield from (Change(None, key.removesuffix("_id"), row[key], None, None, Details()) for key in it.related)
