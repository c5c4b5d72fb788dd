"""Security groups, their rules, templates and ports, and address groups."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create(
        "security_groups",
        *_standard(),
        _required("name", sa.String(255)),
        _required("stateful", sa.Boolean()),
        _required("open_ways", sa.Integer()),
        sa.Index("ix_security_groups_page_name", "name", "id"),
        sa.Index("ix_security_groups_page_project_id_name", "project_id", "name", "id"),
    )
    _create(
        "address_groups", *_standard(), _required("name", sa.String(255), index=True), _required("addresses", sa.JSON())
    )
    _create(
        name := "security_group_rules",
        *_standard(),
        _required("security_group_id", sa.String(36)),
        _required("position", sa.Integer()),
        *_match(),
        sa.Column("normalized_cidr", sa.String(49)),
        sa.Column("remote_group_id", sa.String(36), index=True),
        sa.Column("remote_address_group_id", sa.String(36), index=True),
        _required("belongs_to_default_sg", sa.Boolean()),
        _refers(name, "security_group_id", "security_groups"),
        _refers(name, "remote_group_id", "security_groups"),
        _refers(name, "remote_address_group_id", "address_groups"),
        sa.UniqueConstraint("security_group_id", "signature", name=f"uq_{name}_security_group_id"),
        sa.Index(f"ix_{name}_position", "security_group_id", "position"),
    )
    _create(
        "default_security_group_rules",
        _required("description", sa.String(255)),
        *_match(),
        sa.Column("remote_group_id", sa.String(36)),
        sa.Column("remote_address_group_id", sa.String(36)),
        _required("used_in_default_sg", sa.Boolean()),
        _required("used_in_non_default_sg", sa.Boolean()),
    )
    _create(
        "security_group_ports",
        *(
            _required(key, sa.JSON())
            for key in ("group_ids", "foreign_group_ids", "fixed_ips", "allowed_address_pairs")
        ),
    )
    op.create_table(
        name := "security_group_members",
        _required("security_group_id", sa.String(36)),
        _required("port_id", sa.String(36), index=True),
        sa.PrimaryKeyConstraint("security_group_id", "port_id", name=f"pk_{name}"),
        _refers(name, "security_group_id", "security_groups"),
        _refers(name, "port_id", "security_group_ports", ondelete="CASCADE"),
    )
    _create(
        name := "security_group_reviews",
        _required("last_port_id", sa.String(36)),
        _refers(name, "id", "security_groups", ondelete="CASCADE"),
    )


def _create(name: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(name, _required("id", sa.String(36)), *parts, sa.PrimaryKeyConstraint("id", name=f"pk_{name}"))


def _required(name: str, type: Any, index: bool = False) -> sa.Column[Any]:
    return sa.Column(name, type, nullable=False, index=index)


def _refers(table: str, key: str, target: str, ondelete: str | None = None) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([key], [f"{target}.id"], name=f"fk_{table}_{key}", ondelete=ondelete)


def _standard() -> list[sa.Column[Any]]:
    return [
        _required("project_id", sa.String(255), index=True),
        _required("description", sa.String(255)),
        _required("tags", sa.JSON()),
        _required("created_at", sa.String(20)),
        _required("updated_at", sa.String(20)),
        _required("revision_number", sa.Integer()),
    ]


def _match() -> list[sa.Column[Any]]:
    return [
        _required("direction", sa.String(8)),
        _required("ethertype", sa.String(4)),
        sa.Column("protocol", sa.String(16)),
        sa.Column("port_range_min", sa.Integer()),
        sa.Column("port_range_max", sa.Integer()),
        sa.Column("remote_ip_prefix", sa.String(49)),
        _required("signature", sa.String(128)),
    ]
