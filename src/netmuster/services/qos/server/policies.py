"""QoS policies."""

from typing import Any

from sqlalchemy import select

from netmuster.extensions.server import (
    STANDARD,
    Attribute,
    Audience,
    Conflict,
    NotFound,
    Permissions,
    Resource,
    Row,
    Sharing,
    Transaction,
    grants,
    grouped,
    writable,
)
from netmuster.extensions.server.values import Text
from netmuster.services.qos.server.tables import RULE_TABLES, bindings, policies


def _users(tx: Transaction, policy: Row) -> list[str]:
    return tx.values(select(bindings.c.project_id).where(bindings.c.policy_id == policy["id"]).distinct())


class Policies(Resource):
    name = "policy"
    noun = "QoS policy"
    plural = "policies"
    path = "/qos/policies"
    further_tag_paths = ("/policies",)
    table = policies
    only_admins_write = True
    permissions = Permissions(see=[Audience.SHARED], use=[Audience.SHARED])
    sharing = Sharing("qos_policy", _users, in_use="QosPolicyInUse")
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        writable("shared", bool, False),
        writable("is_default", bool, False),
        Attribute("rules", list[dict[str, Any]]),
    )

    def not_found(self, id: str) -> NotFound:
        return NotFound("QosPolicyNotFound", f"QoS policy {id} could not be found.")

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            row["rules"] = []
        for type, table in RULE_TABLES.items():
            held = grouped(tx, select(table.c.qos_policy_id.label("key"), table), [row["id"] for row in rows])
            for row in rows:
                row["rules"] += (dict(zip(table.c.keys(), rule, strict=True), type=type) for rule in held[row["id"]])

    def create(self, tx: Transaction, values: Row) -> Row:
        policy = tx.insert(policies, values)
        _check_default(tx, policy)
        return policy

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        _check_default(tx, tx.update(policies, row, changes))

    def delete(self, tx: Transaction, row: Row) -> None:
        if user := tx.first(bindings, policy_id=row["id"]):
            raise Conflict("QosPolicyInUse", f"QoS policy {row['id']} is used by {user['resource']} {user['id']}.")
        for table in RULE_TABLES.values():
            tx.execute(table.delete().where(table.c.qos_policy_id == row["id"]))
        tx.delete(policies, row)


def _check_default(tx: Transaction, policy: Row) -> None:
    if policy["is_default"] and len(tx.find(policies, project_id=policy["project_id"], is_default=True)) > 1:
        raise Conflict("QoSPolicyDefaultAlreadyExists", f"Project {policy['project_id']} already has a default policy.")


def on_grant_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """As in Neutron, a policy stays shared with all until each user has a grant by name, its own project included."""
    if before and before["target_tenant"] == "*" and (policy := tx.first(policies, id=before["object_id"])):
        named = {it["target_tenant"] for it in tx.find(grants, object_id=policy["id"]) if it["id"] != before["id"]}
        for project_id in sorted(set(_users(tx, policy)) - named):
            message = f"QoS policy {policy['id']} is used by project {project_id}. Share it with that by name first."
            raise Conflict("RbacPolicyInUse", message)
