"""The routers' tables. The core's line of migrations made them, and the plugin's own line changes them."""

from sqlalchemy import JSON, Boolean, Column, Integer, String, Table, Text, false, true

from netmuster.extensions.server import index_pages, new_metadata, reference, required, standard_columns

metadata = new_metadata()

routers = Table(
    "routers",
    metadata,
    *standard_columns(),
    required("name", String(255)),
    required("admin_state_up", Boolean),
    required("status", String(16), default="ACTIVE"),
    Column("status_description", Text),
    required("enable_snat", Boolean, default=True),
    required("wants_standby", Boolean, default=True, server_default=true()),
    required("routes", JSON),
    required("availability_zone_hints", JSON),
    Column("host_id", String(36)),
    required("epoch", Integer, default=1),
    info={"task": "router"},
)
floating_ips = Table(
    "floating_ips",
    metadata,
    *standard_columns(),
    reference("floating_network_id", "networks"),
    reference("floating_port_id", "ports"),  # Holds the address.
    required("subnet_id", String(36)),
    required("floating_ip_address", String(15), index=True),
    reference("port_id", "ports", nullable=True),
    Column("fixed_ip_address", String(15)),
    reference("router_id", "routers", nullable=True),
    required("status", String(16), default="DOWN"),
    required("epoch", Integer, default=1),
    required("is_waiting", Boolean, default=False, server_default=false()),  # For its last router's host to let go.
    info={"task": "floatingip"},
)

index_pages(routers, "project_id", "name", "project_id name")
index_pages(floating_ips, "project_id")
