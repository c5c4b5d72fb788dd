"""The LBaaS tables. Change them only together with a migration; a test compares the two."""

from typing import Any

from sqlalchemy import JSON, Boolean, Column, Double, Integer, String, Table, Text, UniqueConstraint

from netmuster.extensions.server import id_column, new_metadata, owned_columns, reference, required

metadata = new_metadata()


def _status() -> list[Column[Any]]:
    return [
        required("status", String(16), default="PENDING_CREATE"),
        Column("status_description", Text),
        required("epoch", Integer, default=1),
    ]


pools = Table(
    "lb_pools",
    metadata,
    *owned_columns(),
    *_status(),
    required("name", String(255), index=True),
    required("description", String(255)),
    required("admin_state_up", Boolean),
    required("subnet_id", String(36), index=True),
    required("protocol", String(8)),
    required("lb_method", String(20)),
    required("provider", String(16)),
    Column("host_id", String(36)),
    required("traffic", JSON),  # Of the present run.
    required("earlier_traffic", JSON),
    info={"task": "pool"},
)
vips = Table(
    "lb_vips",
    metadata,
    *owned_columns(),
    *_status(),
    required("name", String(255), index=True),
    required("description", String(255)),
    required("admin_state_up", Boolean),
    reference("pool_id", "lb_pools"),
    required("subnet_id", String(36)),
    required("port_id", String(36)),
    required("address", String(45)),
    required("protocol", String(8)),
    required("protocol_port", Integer),
    required("connection_limit", Integer),
    Column("session_persistence", JSON(none_as_null=True)),
    UniqueConstraint("pool_id"),
    info={"task": "vip"},
)
members = Table(
    "lb_members",
    metadata,
    *owned_columns(),
    *_status(),
    required("admin_state_up", Boolean),
    reference("pool_id", "lb_pools"),
    required("address", String(45)),
    required("protocol_port", Integer),
    required("weight", Integer),
    UniqueConstraint("pool_id", "address", "protocol_port"),
    info={"task": "member"},
)
monitors = Table(
    "lb_health_monitors",
    metadata,
    *owned_columns(),
    required("admin_state_up", Boolean),
    required("type", String(8)),
    required("delay", Integer),
    required("timeout", Integer),
    required("max_retries", Integer),
    required("http_method", String(16)),
    required("url_path", String(255)),
    required("expected_codes", String(64)),
    required("http_version", Double, server_default="1.0"),
    Column("domain_name", String(255)),
    info={"task": "health_monitor"},
)
associations = Table(
    "lb_pool_monitors",
    metadata,
    id_column(),
    *_status(),
    reference("pool_id", "lb_pools"),
    reference("monitor_id", "lb_health_monitors"),
    UniqueConstraint("pool_id", "monitor_id"),
    info={"task": "pool_monitor"},
)
