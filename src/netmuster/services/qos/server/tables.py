"""The QoS tables. Change them only together with a migration; a test compares the two."""

from sqlalchemy import Boolean, Integer, String, Table, UniqueConstraint

from netmuster.extensions.server import id_column, new_metadata, reference, required, standard_columns

metadata = new_metadata()

policies = Table(
    "qos_policies",
    metadata,
    *standard_columns(),
    required("name", String(255), index=True),
    required("shared", Boolean),
    required("is_default", Boolean),
)

limits = Table(
    "qos_bandwidth_limit_rules",
    metadata,
    id_column(),
    reference("qos_policy_id", "qos_policies"),
    required("direction", String(8)),
    required("max_kbps", Integer),
    required("max_burst_kbps", Integer),
    UniqueConstraint("qos_policy_id", "direction"),
)

minimums = Table(
    "qos_minimum_bandwidth_rules",
    metadata,
    id_column(),
    reference("qos_policy_id", "qos_policies"),
    required("direction", String(8)),
    required("min_kbps", Integer),
    UniqueConstraint("qos_policy_id", "direction"),
)

marks = Table(
    "qos_dscp_marking_rules",
    metadata,
    id_column(),
    reference("qos_policy_id", "qos_policies"),
    required("dscp_mark", Integer),
    UniqueConstraint("qos_policy_id"),
)

RULE_TABLES = {"bandwidth_limit": limits, "dscp_marking": marks, "minimum_bandwidth": minimums}

bindings = Table(
    "qos_bindings",
    metadata,
    id_column(),  # The port's or the network's.
    required("resource", String(16)),
    required("project_id", String(255)),
    reference("policy_id", "qos_policies"),
)
