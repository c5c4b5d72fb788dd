"""The `quota` plugin, which every server has."""

from pathlib import Path

from netmuster.extensions.server import Alias, ServicePlugin, Settings
from netmuster.services.quotas.server import bounds, held_back, own_limits, router_addresses
from netmuster.services.quotas.server.parts import PARTS
from netmuster.services.quotas.server.routes import quota_routes


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "quota",
        aliases=(
            Alias("quotas", "Quotas", "How many of each kind a project may have."),
            Alias("quota_details", "Quota details", "Each limit, with how much of it the project uses."),
            Alias("quota-check-limit", "Checked quotas", "A new limit can be checked against what is in use."),
            Alias("quota-check-limit-default", "Quotas checked by default", "It is checked unless force is given."),
        ),
        routes=quota_routes(),
        watchers=(
            ("projects", own_limits.on_project_change),
            ("networks", bounds.on_network_change),
            ("remnants", held_back.on_remnant_change),
            ("floating_ips", router_addresses.on_floating_ip_change),
            ("ports", router_addresses.on_port_change),
            *((part.table, part.on_change) for part in PARTS),
        ),
        quota_source=own_limits.own_limit,
        quota_store=own_limits.OwnLimits(),
        needs=("router",),
        migrations=Path(__file__).with_name("migrations"),
    )
