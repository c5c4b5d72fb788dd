"""The templates of the rules that new groups start with. A change to them leaves existing groups as they are."""

from sqlalchemy import func, select

from netmuster.extensions.server import Access, Attribute, Conflict, Resource, Row, Transaction, fixed
from netmuster.extensions.server.values import Text, Uuid
from netmuster.services.security_groups.server import matching
from netmuster.services.security_groups.server.rules import MOST_IN_A_GROUP, check_remote
from netmuster.services.security_groups.server.tables import templates

_USES = ("used_in_default_sg", "used_in_non_default_sg")


class Templates(Resource):
    name = "default_security_group_rule"
    path = "/default-security-group-rules"
    table = templates
    attributes = (
        Attribute("id", Uuid),
        fixed("description", Text, ""),
        *matching.ATTRIBUTES,
        fixed("used_in_default_sg", bool, False),
        fixed("used_in_non_default_sg", bool, True),
    )
    operations = frozenset({"list", "show", "create", "delete"})
    write_access = Access.ADMIN

    def create(self, tx: Transaction, values: Row) -> Row:
        values = matching.checked(values)
        if values["remote_group_id"] != matching.PARENT:
            check_remote(tx, values)
        signature = matching.signature(values)
        for use in filter(values.get, _USES):
            if same := tx.first(templates, signature=signature, **{use: True}):
                raise Conflict("DefaultSecurityGroupRuleExists", f"The template {same['id']} gives that rule already.")
            if tx.values(select(func.count()).where(templates.c[use]))[0] >= MOST_IN_A_GROUP:
                raise Conflict("OverQuota", f"At most {MOST_IN_A_GROUP} templates may have {use}.")
        return tx.insert(templates, values | {"signature": signature})
