"""What hosts have yet to let go of, the machines' own addresses, and tokens that have been revoked."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_COLUMNS: list[tuple[str, str, Any, Any]] = [
    ("projects", "tags", sa.JSON(), "[]"),
    ("projects", "options", sa.JSON(), "{}"),
    ("projects", "properties", sa.JSON(), "{}"),
    ("users", "options", sa.JSON(), "{}"),
    ("users", "properties", sa.JSON(), "{}"),
    ("users", "token_serial", sa.Integer(), "0"),
    ("users", "oldest_serial", sa.Integer(), "0"),
    ("role_assignments", "oldest_serial", sa.Integer(), "0"),
    ("servers", "origin", sa.Text(), ""),
    ("servers", "reports", sa.BigInteger(), "0"),
    ("servers", "addresses", sa.JSON(), "[]"),
    ("floating_ips", "is_waiting", sa.Boolean(), sa.false()),
]


def upgrade() -> None:
    for table, name, type, default in _COLUMNS:
        op.add_column(table, sa.Column(name, type, nullable=False, server_default=default))
    _revoked_tokens()
    _generations()
    _remnants()
    _host_addresses()


def _revoked_tokens() -> None:
    op.create_table(
        "revoked_tokens",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("user_id", sa.String(length=36), nullable=False),
        sa.Column("expiry", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_revoked_tokens_user_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_revoked_tokens"),
    )
    _index("revoked_tokens", "user_id", "expiry")


def _generations() -> None:
    op.create_table(
        "generations",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_generations"),
    )


def _remnants() -> None:
    op.create_table(
        "remnants",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("host_id", sa.String(length=36), nullable=False),
        sa.Column("port_id", sa.String(length=36), nullable=False),
        sa.Column("segment", sa.String(length=128), nullable=False),
        sa.Column("mac_address", sa.String(length=17), nullable=True),
        sa.Column("addresses", sa.JSON(), nullable=False),
        sa.Column("token", sa.String(length=32), nullable=True),
        sa.Column("created_at", sa.String(length=20), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_remnants"),
    )
    _index("remnants", "port_id", "segment")


def _host_addresses() -> None:
    table = op.create_table(
        "host_addresses",
        sa.Column("ip_address", sa.String(length=45), nullable=False),
        sa.Column("host_id", sa.String(length=36), nullable=False),
        sa.ForeignKeyConstraint(["host_id"], ["nsdb_hosts.id"], name="fk_host_addresses_host_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("ip_address", "host_id", name="pk_host_addresses"),
    )
    _index("host_addresses", "host_id")
    hosts = sa.table("nsdb_hosts", sa.column("id"), sa.column("interfaces", sa.JSON()))
    held = {
        (address, host.id)
        for host in op.get_bind().execute(hosts.select())
        for interface in host.interfaces
        for address in interface["ip_addresses"]
        if len(address) <= 45
    }
    op.bulk_insert(table, [{"ip_address": address, "host_id": id} for address, id in held])


def _index(table: str, *columns: str) -> None:
    for column in columns:
        op.create_index(f"ix_{table}_{column}", table, [column])
