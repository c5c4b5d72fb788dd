"""Security groups."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import bindparam, select

from netmuster.extensions.server import (
    STANDARD,
    Attribute,
    Audience,
    Conflict,
    Permissions,
    Row,
    Sharing,
    Transaction,
    grouped,
    writable,
)
from netmuster.extensions.server.values import Text
from netmuster.services.security_groups.server import new_groups
from netmuster.services.security_groups.server.new_groups import DEFAULT
from netmuster.services.security_groups.server.rules import Rules
from netmuster.services.security_groups.server.tables import groups, members, rules, templates

_MADE_UNASKED = (DEFAULT, "open-at-upgrade")
_RULE_KEYS = [each.name for each in Rules.attributes]
_RULES = select(
    rules.c.security_group_id.label("group"),
    *(rules.c["project_id" if key == "tenant_id" else key].label(key) for key in _RULE_KEYS),
).order_by(rules.c.position)
_A_MEMBER = select(members.c.port_id).where(members.c.security_group_id == bindparam("group")).limit(1)


def projects_naming(tx: Transaction, key: str, remote: Row) -> list[str]:
    """Those with a group that has a rule with this remote."""
    naming = select(rules.c.security_group_id).where(rules.c[key] == remote["id"])
    return tx.values(select(groups.c.project_id).where(groups.c.id.in_(naming)).distinct())


def _users(tx: Transaction, group: Row) -> Iterator[str]:
    ports, its = tx.table("port"), select(members.c.port_id).where(members.c.security_group_id == group["id"])
    yield from tx.values(select(ports.c.project_id).where(ports.c.id.in_(its)).distinct())
    yield from projects_naming(tx, "remote_group_id", group)


class Groups(new_groups.ListedWithDefault):
    name = "security_group"
    path = "/security-groups"
    table = groups
    service_operations = frozenset({"list", "show"})
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        writable("stateful", bool, True),
        Attribute("shared", bool),
        Attribute("security_group_rules", list[dict[str, Any]]),
    )
    permissions = Permissions(see=[Audience.SHARED], use=[Audience.SHARED])
    sharing = Sharing("security_group", users=_users)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = grouped(tx, _RULES, [row["id"] for row in rows])
        for row in rows:
            row["security_group_rules"] = [dict(zip(_RULE_KEYS, rule, strict=True)) for rule in held[row["id"]]]

    def create(self, tx: Transaction, values: Row) -> Row:
        _check_name(values["name"])
        return new_groups.create(tx, values)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        group = row | changes
        if group["name"] != row["name"]:
            if row["name"] == DEFAULT:
                raise Conflict("SecurityGroupCannotUpdateDefault", "The default security group cannot be renamed.")
            _check_name(group["name"])
        if group["stateful"] != row["stateful"] and _has_ports(tx, row):
            raise _in_use(row, "`stateful` cannot change")
        tx.update(groups, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        if _has_ports(tx, row):
            raise _in_use(row, "it cannot be deleted")
        if row["name"] == DEFAULT and not tx.caller.is_admin:
            raise Conflict(
                "SecurityGroupCannotRemoveDefault", "Deleting a default security group needs the admin role."
            )
        for rule in tx.find(rules, security_group_id=row["id"]):
            tx.delete(rules, rule)
        for rule in (naming := tx.find(rules, remote_group_id=row["id"])):
            tx.delete(rules, rule)
        for id in sorted({rule["security_group_id"] for rule in naming}):
            tx.touch(groups, id)
        for template in tx.find(templates, remote_group_id=row["id"]):
            tx.delete(templates, template)
        tx.delete(groups, row)


def on_project_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Groups that nobody asked for go with their project. One that is in use stays, so the deletion is refused."""
    if before and after is None:
        for group in (it for name in _MADE_UNASKED for it in tx.find(groups, project_id=before["id"], name=name)):
            if not _has_ports(tx, group):
                tx.remove("security_group", group["id"])


def _check_name(name: str) -> None:
    if name.lower() == DEFAULT:
        raise Conflict("SecurityGroupDefaultAlreadyExists", "Each project has one group named default already.")


def _has_ports(tx: Transaction, group: Row) -> bool:
    return bool(tx.rows(_A_MEMBER, group=group["id"]))


def _in_use(group: Row, consequence: str) -> Conflict:
    """It names no port, as that may be another project's."""
    return Conflict("SecurityGroupInUse", f"Security group {group['id']} is in use by ports, so {consequence}.")
