"""A new group gets its first rules from the templates. Each project's `default` is made when it is first needed."""

from functools import reduce
from operator import or_

from netmuster.extensions.server import Conflict, Resource, Row, Transaction
from netmuster.services.security_groups.server import matching
from netmuster.services.security_groups.server.tables import groups, rules, templates

DEFAULT = "default"

_COPIED = ("description", *(each.name for each in matching.ATTRIBUTES))


class ListedWithDefault(Resource):
    def lacks_defaults(self, tx: Transaction, project_id: str) -> bool:
        return not tx.find(groups, project_id=project_id, name=DEFAULT)

    def make_defaults(self, tx: Transaction, project_id: str) -> None:
        default_of(tx, project_id)


def default_of(tx: Transaction, project_id: str) -> Row:
    """No quota refuses it."""
    if group := tx.first(groups, project_id=project_id, name=DEFAULT):
        return group
    values = {"project_id": project_id, "name": DEFAULT, "description": "Default security group", "stateful": True}
    return _insert(tx, values, tx.find(templates, used_in_default_sg=True))


def create(tx: Transaction, values: Row) -> Row:
    chosen, quotas, name = tx.find(templates, used_in_non_default_sg=True), tx.registry.quotas, "security_group_rule"
    most = quotas.limit(tx, name, values["project_id"])
    if chosen and 0 <= most < quotas.used(tx, name, values["project_id"]) + len(chosen):
        raise Conflict(
            "OverQuota",
            f"Quota exceeded for resources: ['{name}']. The project may have {most}, "
            f"and a new group starts with {len(chosen)}.",
        )
    return _insert(tx, values, chosen)


def _insert(tx: Transaction, values: Row, chosen: list[Row]) -> Row:
    group = tx.insert(groups, values | {"open_ways": reduce(or_, map(matching.open_way, chosen), 0)})
    for position, template in enumerate(sorted(chosen, key=lambda it: it["signature"]), start=1):
        rule = {key: template[key] for key in _COPIED} | {"project_id": group["project_id"]}
        if rule["remote_group_id"] == matching.PARENT:
            rule["remote_group_id"] = group["id"]
        insert_rule(tx, group, rule, position)
    return group


def insert_rule(tx: Transaction, group: Row, values: Row, position: int) -> Row:
    derived = {
        "security_group_id": group["id"],
        "position": position,
        "signature": matching.signature(values),
        "normalized_cidr": matching.normalized_cidr(values),
        "belongs_to_default_sg": group["name"] == DEFAULT,
    }
    return tx.insert(rules, values | derived)
