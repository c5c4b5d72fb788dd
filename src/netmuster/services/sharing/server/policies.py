"""RBAC policies: the API of grants."""

from typing import Literal

from netmuster.extensions.server import (
    OWNED,
    REQUIRED,
    Conflict,
    InvalidInput,
    NotAllowed,
    Resource,
    Row,
    Transaction,
    fixed,
    grants,
    shareable,
    writable,
)
from netmuster.extensions.server.values import Label, Uuid

_EVERYONE, _EXTERNAL = "*", "router:external"
_AS_SHARED, _AS_EXTERNAL = "access_as_shared", "access_as_external"


class Policies(Resource):
    name = "rbac_policy"
    noun = "RBAC policy"
    plural = "rbac_policies"
    path = "/rbac-policies"
    table = grants
    attributes = (
        *OWNED,
        fixed("object_type", Label, REQUIRED, recorded=True),
        fixed("object_id", Uuid, REQUIRED),
        fixed("action", Literal["access_as_shared", "access_as_external"], REQUIRED),
        # It is not looked up, since the answer would tell a member which projects exist.
        writable("target_tenant", Label, REQUIRED, recorded=True),
    )

    def create(self, tx: Transaction, values: Row) -> Row:
        resource, shared = _object_of(tx, values)
        is_as_external = values["action"] == _AS_EXTERNAL
        if is_as_external and _EXTERNAL not in shared:
            raise InvalidInput(f"Only a network can be shared with {_AS_EXTERNAL}.")
        _check_is_new(tx, values)
        # A member's grant leaves the attribute alone, or its network would pass for the cloud's own way out.
        if is_as_external and tx.caller.is_admin and not shared[_EXTERNAL]:
            tx.update(resource.table, shared, {_EXTERNAL: True})
            (to_everyone,) = tx.find(grants, object_id=shared["id"], action=_AS_EXTERNAL, target_tenant=_EVERYONE)
            return tx.update(grants, to_everyone, values)
        grant = tx.insert(grants, values)
        _revise_object(tx, resource, shared)
        return grant

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        resource, shared = _object_of(tx, row)
        if row | changes != row:
            _object_of(tx, row | changes)
            _check_is_new(tx, row | changes)
            tx.update(grants, row, changes)
            _revise_object(tx, resource, shared, withdrawn=row)

    def delete(self, tx: Transaction, row: Row) -> None:
        if tx.caller.is_admin and row["object_type"] not in shareable(tx):  # Its plugin is off, perhaps for good.
            tx.delete(grants, row)
            return
        resource, shared = _object_of(tx, row)
        tx.delete(grants, row)
        _revise_object(tx, resource, shared, withdrawn=row)


def _object_of(tx: Transaction, grant: Row) -> tuple[Resource, Row]:
    """If the caller may make, or withdraw, such a grant."""
    if grant["object_type"] not in (types := tx.memo(shareable)):
        raise InvalidInput(f"object_type must be one of {', '.join(sorted(types))}, not '{grant['object_type']}'.")
    if grant["target_tenant"] == _EVERYONE and not tx.caller.is_admin:
        raise NotAllowed("A policy for every project needs the admin role.")
    resource, _ = types[grant["object_type"]]
    shared = resource.load(tx, grant["object_id"])
    if not tx.caller.owns(shared):
        raise InvalidInput(f"Only its own project or an administrator may share {shared['id']}.")
    if shared.get(_EXTERNAL) and not tx.caller.is_admin:
        raise NotAllowed("The policies of an external network need the admin role.")
    return resource, shared


def _check_is_new(tx: Transaction, grant: Row) -> None:
    if tx.find(grants, **{key: grant[key] for key in ("object_id", "action", "target_tenant")}):
        raise Conflict(
            "DuplicateRbacPolicy",
            f"A policy already gives {grant['target_tenant']} {grant['action']} to {grant['object_id']}.",
        )


def _revise_object(tx: Transaction, resource: Resource, row: Row, withdrawn: Row | None = None) -> None:
    """Brings the attributes that grants stand for into line, and counts a revision."""

    def is_granted(**which: str) -> bool:
        return bool(tx.first(grants, object_id=row["id"], **which))

    stored = {}
    if "shared" in row:
        stored["shared"] = is_granted(action=_AS_SHARED, target_tenant=_EVERYONE)
    if _EXTERNAL in row:
        to_whom = {} if row[_EXTERNAL] else {"target_tenant": _EVERYONE}
        stored[_EXTERNAL] = is_granted(action=_AS_EXTERNAL, **to_whom)
    if row | stored != row:
        tx.update(resource.table, row, stored)
        return
    row = tx.touch(resource.table, row["id"])
    if withdrawn and withdrawn["action"] == _AS_SHARED and row.get("shared") is False:
        # For the project that lost it, `shared` has turned false. That is what `narrows_sharing` looks for.
        for watcher in tx.registry.watchers.get(resource.table.name, ()):
            watcher(tx, row | {"shared": True}, row)


def on_project_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        tx.when_gone(before, lambda: _forget_target(tx, before["id"]))


def _forget_target(tx: Transaction, project_id: str) -> None:
    for grant in tx.find(grants, target_tenant=project_id):
        resource, _ = tx.memo(shareable).get(grant["object_type"], (None, None))
        shared = tx.touch(resource.table, grant["object_id"]) if resource else {}
        alike = {"object_id": grant["object_id"], "action": grant["action"]}
        is_last_external = (
            grant["action"] == _AS_EXTERNAL and shared.get(_EXTERNAL) and len(tx.find(grants, **alike)) == 1
        )
        # These pass no watcher: a project that is gone can lose nothing, and no policy may keep it from going.
        if is_last_external:  # The network stays external, for its own project.
            tx.execute(grants.update().where(grants.c.id == grant["id"]).values(target_tenant=shared["project_id"]))
        else:
            tx.execute(grants.delete().where(grants.c.id == grant["id"]))


def match_objects(tx: Transaction) -> None:
    """At each start, for rows that were shared before their collection took grants, or were dropped with an add-on."""
    for object_type, (resource, _) in shareable(tx).items():
        table, its = resource.table, grants.select().where(grants.c.object_type == object_type)
        for orphan in tx.rows(its.where(~table.select().where(table.c.id == grants.c.object_id).exists())):
            tx.delete(grants, orphan)
        if "shared" in table.c:
            to_everyone = {"object_type": object_type, "action": _AS_SHARED, "target_tenant": _EVERYONE}
            is_granted = its.filter_by(**to_everyone).where(grants.c.object_id == table.c.id).exists()
            for row in tx.rows(table.select().where(table.c.shared, ~is_granted)):
                owner = "" if resource.only_admins_write else row["project_id"]
                tx.insert(grants, to_everyone | {"object_id": row["id"], "project_id": owner})
