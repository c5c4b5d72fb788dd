"""The tables of Octavia's API. Change them only together with a migration; a test compares the two."""

from typing import Any

from sqlalchemy import JSON, Boolean, Column, Double, Integer, String, Table, Text, UniqueConstraint

from netmuster.extensions.server import new_metadata, owned_columns, reference, required

metadata = new_metadata()


def _common() -> list[Column[Any]]:
    return [
        *owned_columns(),
        required("tags", JSON),
        required("created_at", String(20)),
        required("updated_at", String(20)),
        required("revision_number", Integer),
        required("admin_state_up", Boolean),
        required("provisioning_status", String(16), default="PENDING_CREATE"),
        required("operating_status", String(16), default="OFFLINE"),
    ]


def _part() -> list[Column[Any]]:
    return [*_common(), reference("loadbalancer_id", "octavia_loadbalancers")]


def _named() -> list[Column[Any]]:
    return [required("name", String(255), index=True), required("description", String(255))]


loadbalancers = Table(
    "octavia_loadbalancers",
    metadata,
    *_common(),
    *_named(),
    required("provider", String(16)),
    required("vip_port_id", String(36), index=True),
    required("vip_network_id", String(36)),
    required("vip_subnet_id", String(36)),
    required("vip_address", String(45)),
    required("additional_vips", JSON),
    required("has_borrowed_port", Boolean),  # It was given as `vip_port_id`, and outlives the load balancer.
    Column("left_group_id", String(36)),  # The `default` group that such a port was in, and returns to.
    required("digest", String(64), default=""),  # Of what hosts are told, to know whether a change concerns them.
    required("epoch", Integer, default=1),
    required("applied_epoch", Integer, default=0),
    Column("host_id", String(36)),
    required("status", String(16), default="PENDING_CREATE"),  # Its host's last word, or DOWN while that is off.
    Column("status_description", Text),
    required("findings", JSON),
)
pools = Table(
    "octavia_pools",
    metadata,
    *_part(),
    *_named(),
    required("protocol", String(8)),
    required("lb_algorithm", String(20)),
    Column("session_persistence", JSON(none_as_null=True)),
)
listeners = Table(
    "octavia_listeners",
    metadata,
    *_part(),
    *_named(),
    required("protocol", String(8)),
    required("protocol_port", Integer),
    reference("default_pool_id", "octavia_pools", nullable=True),
    required("connection_limit", Integer),
    required("timeout_client_data", Integer),
    required("timeout_member_connect", Integer),
    required("timeout_member_data", Integer),
    required("timeout_tcp_inspect", Integer),
    required("insert_headers", JSON),
    Column("allowed_cidrs", JSON(none_as_null=True)),
    required("traffic", JSON),  # Of the present run.
    required("earlier_traffic", JSON),
    UniqueConstraint("loadbalancer_id", "protocol_port"),
)
members = Table(
    "octavia_members",
    metadata,
    *_part(),
    required("name", String(255)),
    reference("pool_id", "octavia_pools"),
    required("address", String(45)),  # As it was spelled, since clients compare it with what they sent.
    required("protocol_port", Integer),
    Column("subnet_id", String(36), index=True),
    required("weight", Integer),
    required("backup", Boolean),
    Column("monitor_address", String(45)),
    Column("monitor_port", Integer),
    Column("status_description", Text),
)
monitors = Table(
    "octavia_monitors",
    metadata,
    *_part(),
    required("name", String(255), index=True),
    reference("pool_id", "octavia_pools"),
    required("type", String(16)),
    required("delay", Integer),
    required("timeout", Integer),
    required("max_retries", Integer),
    required("max_retries_down", Integer),
    Column("http_method", String(16)),
    Column("url_path", String(255)),
    Column("expected_codes", String(64)),
    Column("http_version", Double),
    Column("domain_name", String(255)),
    UniqueConstraint("pool_id"),
)
policies = Table(
    "octavia_l7policies",
    metadata,
    *_part(),
    *_named(),
    reference("listener_id", "octavia_listeners"),
    required("position", Integer),
    required("action", String(20)),
    reference("redirect_pool_id", "octavia_pools", nullable=True),
    Column("redirect_url", String(255)),
    Column("redirect_prefix", String(255)),
    Column("redirect_http_code", Integer),
)
rules = Table(
    "octavia_l7rules",
    metadata,
    *_part(),
    reference("l7policy_id", "octavia_l7policies"),
    required("type", String(16)),
    required("compare_type", String(16)),
    Column("key", String(255)),
    required("value", String(255)),
    required("invert", Boolean),
)
