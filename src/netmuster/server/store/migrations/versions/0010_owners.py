"""What hosts have yet to let go of, whom ports and tokens may trust, work in trouble, and indexes for pages."""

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
    ("join_tokens", "barred_hosts", sa.JSON(), "[]"),
    ("ports", "untrusted", sa.Boolean(), sa.false()),
    ("fleet_state", "has_real_members", sa.Boolean(), sa.false()),
    ("relocations", "passed_over", sa.JSON(), "[]"),
]
_NAMED = "project_id", "name", "project_id name"
_PAGES = {
    "networks": (*_NAMED, "shared", "external"),
    "subnets": (*_NAMED, "network_id", "network_id name"),
    "ports": (*_NAMED, "network_id", "network_id name", "device_id", "host_name"),
    "routers": _NAMED,
    "floating_ips": ("project_id",),
}
_DISTRUST = (
    # A port that holds its subnet's gateway address was put there by the network's owner.
    """UPDATE ports SET untrusted = true
    WHERE work_id IS NOT NULL AND device_owner != 'network:dhcp' AND project_id != ''
    AND project_id != (SELECT project_id FROM networks WHERE networks.id = ports.network_id)
    AND NOT EXISTS (
        SELECT 1 FROM ip_allocations held JOIN subnets ON subnets.id = held.subnet_id
        WHERE held.port_id = ports.id AND held.ip_address = subnets.gateway_ip)""",
    """UPDATE ports
    SET port_security_enabled = (SELECT port_security_enabled FROM networks WHERE networks.id = ports.network_id)
    WHERE untrusted AND device_owner = 'neutron:LOADBALANCER'""",
    # A floating IP that was put on another project's router.
    """UPDATE floating_ips
    SET port_id = NULL, fixed_ip_address = NULL, router_id = NULL, status = 'DOWN', epoch = epoch + 1
    WHERE EXISTS (
        SELECT 1 FROM ports JOIN ip_allocations own ON own.port_id = ports.id
        JOIN ip_allocations theirs ON theirs.subnet_id = own.subnet_id
        WHERE ports.work_id = floating_ips.router_id AND ports.untrusted AND ports.project_id != floating_ips.project_id
        AND theirs.port_id = floating_ips.port_id AND theirs.ip_address = floating_ips.fixed_ip_address)""",
)


def upgrade() -> None:
    for table, name, type, default in _COLUMNS:
        op.add_column(table, sa.Column(name, type, nullable=False, server_default=default))
    op.add_column("ports", sa.Column("standby_failure", sa.Text(), nullable=True))
    for statement in _DISTRUST:
        op.execute(statement)
    _mark_simulated_hosts()
    _troubles()
    _lists()
    _revoked_tokens()
    _generations()
    _remnants()
    _host_addresses()


def _mark_simulated_hosts() -> None:
    hosts = sa.table("nsdb_hosts", sa.column("id"), sa.column("condition", sa.JSON()))
    for id, condition in op.get_bind().execute(hosts.select()).all():
        if condition.get("machine", "").startswith("simulated/"):
            op.execute(hosts.update().where(hosts.c.id == id).values(condition=condition | {"is_simulated": True}))


def _troubles() -> None:
    op.create_table(
        "troubles",
        sa.Column("id", sa.String(length=36), nullable=False),
        sa.Column("history", sa.JSON(), nullable=False),
        sa.Column("blame", sa.Text(), nullable=True),
        sa.Column("due_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_troubles"),
    )
    _index("troubles", "due_at")


def _lists() -> None:
    """A server fills the two tables in as it starts."""
    op.create_table(
        "tag_index",
        sa.Column("table_name", sa.String(length=64), nullable=False),
        sa.Column("tag", sa.String(length=255), nullable=False),
        sa.Column("member_id", sa.String(length=36), nullable=False),
        sa.PrimaryKeyConstraint("table_name", "tag", "member_id", name="pk_tag_index"),
    )
    op.create_table(
        "quota_counts",
        sa.Column("table_name", sa.String(length=64), nullable=False),
        sa.Column("project_id", sa.String(length=255), nullable=False),
        sa.Column("at_most", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("table_name", "project_id", name="pk_quota_counts"),
    )
    for table, filters in _PAGES.items():
        for columns in map(str.split, filters):
            op.create_index(f"ix_{table}_page_{'_'.join(columns)}", table, [*columns, "id"])
            if columns in (["name"], ["device_id"], ["host_name"], ["network_id"]):
                op.drop_index(f"ix_{table}_{columns[0]}", table)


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
