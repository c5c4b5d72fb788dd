"""A group with no policy drops everything. Those that were letting everything pass get a policy that says so."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_NAME = "open-at-upgrade"


def upgrade() -> None:
    connection, metadata = op.get_bind(), sa.MetaData()
    groups, ports, policies, entries, rules = (
        sa.Table(f"firewall_{name}", metadata, autoload_with=connection)
        for name in ("groups", "group_ports", "policies", "policy_rules", "rules")
    )

    def insert(table: sa.Table, **values: object) -> str:
        connection.execute(table.insert().values(id=(id := str(uuid.uuid4())), **values))
        return id

    is_open = sa.and_(
        groups.c.admin_state_up,
        groups.c.ingress_firewall_policy_id.is_(None),
        groups.c.egress_firewall_policy_id.is_(None),
        groups.c.id.in_(sa.select(ports.c.group_id)),
    )
    for group in connection.execute(groups.select().where(is_open)).all():
        common = {"project_id": group.project_id, "shared": group.shared, "description": "Allows everything"}
        policy_id = insert(policies, name=_NAME, audited=False, **common)
        for position, version in enumerate((4, 6), start=1):
            rule_id = insert(
                rules, name=f"{_NAME} ipv{version}", action="allow", enabled=True, ip_version=version, **common
            )
            insert(entries, policy_id=policy_id, rule_id=rule_id, position=position)
        chosen = {"ingress_firewall_policy_id": policy_id, "egress_firewall_policy_id": policy_id}
        connection.execute(groups.update().where(groups.c.id == group.id).values(chosen))
