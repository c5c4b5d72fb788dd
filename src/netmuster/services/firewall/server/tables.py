"""The firewall's tables. Change them only together with a migration; a test compares the two."""

from typing import Any

from sqlalchemy import Boolean, Column, Integer, String, Table, Text, UniqueConstraint

from netmuster.extensions.server import id_column, new_metadata, owned_columns, reference, required

metadata = new_metadata()


def _named() -> list[Column[Any]]:
    return [
        *owned_columns(),
        required("name", String(255), index=True),
        required("description", String(255)),
        required("shared", Boolean),
    ]


rules = Table(
    "firewall_rules",
    metadata,
    *_named(),
    required("action", String(8)),
    required("enabled", Boolean),
    required("ip_version", Integer),
    Column("protocol", String(16)),
    Column("source_ip_address", String(49)),
    Column("destination_ip_address", String(49)),
    Column("source_port", String(11)),
    Column("destination_port", String(11)),
)

policies = Table("firewall_policies", metadata, *_named(), required("audited", Boolean))

entries = Table(
    "firewall_policy_rules",
    metadata,
    id_column(),
    reference("policy_id", "firewall_policies"),
    reference("rule_id", "firewall_rules"),
    required("position", Integer),
    UniqueConstraint("policy_id", "rule_id"),
)

groups = Table(
    "firewall_groups",
    metadata,
    *_named(),
    required("admin_state_up", Boolean),
    reference("ingress_firewall_policy_id", "firewall_policies", nullable=True),
    reference("egress_firewall_policy_id", "firewall_policies", nullable=True),
)

guarded_ports = Table(
    "firewall_group_ports",
    metadata,
    id_column(),  # The port's.
    reference("group_id", "firewall_groups"),
    required("position", Integer),
    required("status", String(16), default="PENDING_CREATE"),
    Column("status_description", Text),
    required("epoch", Integer, default=1),
)
