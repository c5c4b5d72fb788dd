"""What makes a collection shareable, and what keeps its grants in step with its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sqlalchemy import bindparam, select

from netmuster.extensions.server.grant_table import AS_EXTERNAL, AS_SHARED, EVERYONE, grants
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict

if TYPE_CHECKING:
    from netmuster.extensions.server.collection import Resource
    from netmuster.extensions.server.plugin import Watcher

# Gets a row, and returns the projects that use it. "*" among them says that it must stay open to all.
Users = Callable[[Transaction, Row], Iterable[str]]

_IN_USE = "RbacPolicyInUse"
_OTHER_TARGETS = select(grants.c.target_tenant).where(
    grants.c.object_id == bindparam("object"), grants.c.action == bindparam("action"), grants.c.id != bindparam("id")
)


@dataclass(frozen=True, slots=True)
class Sharing:
    """As a `Resource`'s `sharing`, it lets RBAC policies add projects to the `Audience.SHARED` of its rows."""

    object_type: str  # Its name in a policy.
    users: Users = lambda tx, row: ()  # A grant that one of these needs can be neither withdrawn nor retargeted.
    # Gets a row and the project, or "*", that it is being shared with. It raises to refuse.
    check: Callable[[Transaction, Row, str], None] = lambda tx, row, target: None
    in_use: str = _IN_USE  # The type of the 409 when `shared` is switched off under a user.


def shareable(tx: Transaction) -> dict[str, tuple[Resource, Sharing]]:
    """The loaded collections that declare `sharing`, each with that, by object type."""
    declared = ((it, getattr(it, "sharing", None)) for it in tx.registry.collections.values())
    return {sharing.object_type: (it, sharing) for it, sharing in declared if sharing}  # type: ignore[misc]


def used_by(object_type: str, users: Users, action: Literal["use", "use_as_external"] = "use") -> tuple[str, Watcher]:
    """An entry for a plugin's `watchers`, which names further users of another plugin's shareable rows."""
    granted = AS_SHARED if action == "use" else AS_EXTERNAL

    def watch(tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before and (before["object_type"], before["action"]) == (object_type, granted):
            _keep_for(tx, users, before, after)

    return grants.name, watch


def on_grant_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Asks the object's own collection."""
    grant = after or before or {}
    if grant["action"] == AS_SHARED and (found := tx.memo(shareable).get(grant["object_type"])):
        resource, sharing = found
        if before:
            _keep_for(tx, sharing.users, before, after)
        if after:
            sharing.check(tx, tx.get(resource.table, after["object_id"]), after["target_tenant"])


def on_object_change(sharing: Sharing, tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Grants go with their object, and setting `shared` or `router:external` is a grant to every project."""
    if after is None:
        assert before
        tx.when_gone(before, lambda: _withdraw(tx, _IN_USE, object_id=before["id"]))
        return
    for key, action in (("shared", AS_SHARED), ("router:external", AS_EXTERNAL)):
        was, is_now = bool(before and before.get(key)), after.get(key)
        if is_now and not was:
            grant_to_everyone(tx, sharing.object_type, after, action)
        elif was and not is_now and action == AS_SHARED:
            _withdraw(tx, sharing.in_use, object_id=after["id"], action=action, target_tenant=EVERYONE)
        elif was and not is_now:
            _withdraw(tx, "ExternalNetworkInUse", object_id=after["id"], action=action)


def grant_to_everyone(tx: Transaction, object_type: str, row: Row, action: str) -> None:
    grant = {"object_id": row["id"], "action": action, "target_tenant": EVERYONE}
    if not tx.find(grants, **grant):
        # A project that cannot delete the object could not be rid of the grant either, and so could never be deleted.
        resource, _ = tx.memo(shareable)[object_type]
        owner = tx.caller.project_id if resource.only_admins_write else row["project_id"]
        tx.insert(grants, grant | {"object_type": object_type, "project_id": owner})


def _withdraw(tx: Transaction, in_use: str, **which: str) -> None:
    try:
        for grant in tx.find(grants, **which):
            tx.delete(grants, grant)
    except Conflict as error:
        raise Conflict(in_use if error.type == _IN_USE else error.type, str(error)) from None


def _keep_for(tx: Transaction, users: Users, before: Row, after: Row | None) -> None:
    """Refuses the change of a grant if a user would lose by it."""
    found = tx.memo(shareable).get(before["object_type"])
    if not (found and (row := tx.first(found[0].table, id=before["object_id"]))):
        return
    left = set(tx.values(_OTHER_TARGETS, object=row["id"], action=before["action"], id=before["id"]))
    left |= {after["target_tenant"]} if after else set()
    if EVERYONE in left:
        return
    is_external_no_more = before["action"] == AS_EXTERNAL and not left  # Not even for its owner.
    for project_id in filter(None, users(tx, row)):
        relies_on_it = before["target_tenant"] in (EVERYONE, project_id) and project_id != row["project_id"]
        if is_external_no_more or (relies_on_it and project_id not in left):
            what = f"The {before['object_type'].replace('_', ' ')} {row['id']}"
            if project_id == EVERYONE:
                raise Conflict(_IN_USE, f"{what} is used in a way for which it must stay open to every project.")
            raise Conflict(_IN_USE, f"{what} is still in use by project {project_id}, which would lose its access.")


grants.info["watcher"] = on_grant_change
