"""The security groups' tables. Change them only together with a migration; a test compares the two."""

from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    String,
    Table,
    UniqueConstraint,
)

from netmuster.extensions.server import id_column, index_pages, new_metadata, reference, required, standard_columns

metadata = new_metadata()


def _match_columns() -> list[Column[Any]]:
    return [
        required("direction", String(8)),
        required("ethertype", String(4)),
        Column("protocol", String(16)),
        Column("port_range_min", Integer),
        Column("port_range_max", Integer),
        Column("remote_ip_prefix", String(49)),
        required("signature", String(128)),  # The same for two that match the same packets, however they are spelt.
    ]


groups = Table(
    "security_groups",
    metadata,
    *standard_columns(),
    required("name", String(255)),
    required("stateful", Boolean),
    required("open_ways", Integer),  # See `matching.open_way`. With it, a new port need not read its groups' rules.
)
index_pages(groups, "name", "project_id name")

address_groups = Table(
    "address_groups",
    metadata,
    *standard_columns(),
    required("name", String(255), index=True),
    required("addresses", JSON),
)

rules = Table(
    "security_group_rules",
    metadata,
    *standard_columns(),
    required("security_group_id", String(36)),
    required("position", Integer),  # A newer rule's is higher.
    *_match_columns(),
    Column("normalized_cidr", String(49)),
    reference("remote_group_id", "security_groups", nullable=True),
    reference("remote_address_group_id", "address_groups", nullable=True),
    required("belongs_to_default_sg", Boolean),
    ForeignKeyConstraint(["security_group_id"], ["security_groups.id"]),
    UniqueConstraint("security_group_id", "signature"),
    Index("ix_security_group_rules_position", "security_group_id", "position"),
)

templates = Table(
    "default_security_group_rules",
    metadata,
    id_column(),
    required("description", String(255)),
    *_match_columns(),
    Column("remote_group_id", String(36)),
    Column("remote_address_group_id", String(36)),
    required("used_in_default_sg", Boolean),
    required("used_in_non_default_sg", Boolean),
)

# Each guest's port that has port security. It repeats the port's addresses, so that a start publishes without a query.
filtered_ports = Table(
    "security_group_ports",
    metadata,
    id_column(),  # The port's.
    required("group_ids", JSON),  # Sorted.
    required("foreign_group_ids", JSON),  # Those of them that are another project's.
    required("fixed_ips", JSON),
    required("allowed_address_pairs", JSON),
)

# Repeats `group_ids` as rows, to lead from a group to its ports.
members = Table(
    "security_group_members",
    metadata,
    Column("security_group_id", String(36), ForeignKey("security_groups.id"), primary_key=True),
    Column("port_id", String(36), ForeignKey(filtered_ports.c.id, ondelete="CASCADE"), primary_key=True, index=True),
)

# Groups whose ports have yet to be looked at, since the group has opened or closed a way.
reviews = Table(
    "security_group_reviews",
    metadata,
    Column("id", String(36), ForeignKey("security_groups.id", ondelete="CASCADE"), primary_key=True),
    required("last_port_id", String(36)),
)
