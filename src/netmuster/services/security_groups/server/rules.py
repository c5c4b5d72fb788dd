"""The rules of security groups."""

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server import (
    REQUIRED,
    STANDARD,
    Attribute,
    Audience,
    Conflict,
    NotAllowed,
    Permissions,
    Row,
    Transaction,
    fixed,
)
from netmuster.extensions.server.values import Uuid
from netmuster.services.security_groups.server import matching, new_groups, requirement
from netmuster.services.security_groups.server.tables import groups, rules

MOST_IN_A_GROUP = 1000

_OF_ITS_GROUP = Audience.OWNER.of("security_group")
_EXTENT = select(func.count().label("count"), func.max(rules.c.position).label("last")).where(
    rules.c.security_group_id == bindparam("group")
)


class Rules(new_groups.ListedWithDefault):
    name = "security_group_rule"
    path = "/security-group-rules"
    table = rules
    attributes = (
        *STANDARD,
        fixed("security_group_id", Uuid, REQUIRED),
        *matching.ATTRIBUTES,
        Attribute("normalized_cidr", str | None, recorded=True),
        Attribute("belongs_to_default_sg", bool),
    )
    operations = frozenset({"list", "show", "create", "delete"})
    permissions = Permissions(
        see=[_OF_ITS_GROUP, Audience.SHARED.of("security_group")], change=[_OF_ITS_GROUP], delete=[_OF_ITS_GROUP]
    )

    def create(self, tx: Transaction, values: Row) -> Row:
        values, group = matching.checked(values), tx.load("security_group", values["security_group_id"])
        if not tx.may("change", "security_group", group):
            raise NotAllowed(f"Security group {group['id']} is only shared with your project, which cannot add rules.")
        check_remote(tx, values)
        _check_is_new(tx, values)
        (extent,) = tx.rows(_EXTENT, group=group["id"])
        if extent["count"] >= MOST_IN_A_GROUP:
            raise Conflict("OverQuota", f"A security group may have at most {MOST_IN_A_GROUP} rules.")
        rule = new_groups.insert_rule(tx, group, values, position=(extent["last"] or 0) + 1)
        tx.memo(_made_here).add(rule["id"])
        _revise(tx, group, group["open_ways"] | matching.open_way(rule))
        return rule

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(rules, row)
        group = tx.get(groups, row["security_group_id"])
        _revise(tx, group, group["open_ways"] & ~matching.open_way(row))  # No other rule can have had that meaning.


def check_remote(tx: Transaction, values: Row) -> None:
    """Whoever sees a group may name it."""
    for resource, key in (("security_group", "remote_group_id"), ("address_group", "remote_address_group_id")):
        if values[key]:
            tx.load(resource, values[key])


def _made_here(tx: Transaction) -> set[str]:
    return set()


def _check_is_new(tx: Transaction, values: Row) -> None:
    same = tx.first(rules, security_group_id=values["security_group_id"], signature=matching.signature(values))
    if same and same["id"] in tx.memo(_made_here):
        raise Conflict("DuplicateSecurityGroupRuleInPost", "Two rules of this request match the same packets.")
    if same:
        # Clients take the id from this sentence.
        raise Conflict("SecurityGroupRuleExists", f"Security group rule already exists. Rule id is {same['id']}.")


def _revise(tx: Transaction, group: Row, open_ways: int) -> None:
    if open_ways == group["open_ways"]:
        tx.touch(groups, group["id"])
    else:
        tx.update(groups, group, {"open_ways": open_ways})
        requirement.review(tx, group["id"])
