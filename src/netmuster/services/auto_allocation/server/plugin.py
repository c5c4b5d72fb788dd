"""The `auto_allocate` service plugin."""

from functools import partial
from pathlib import Path

from netmuster.extensions.server import Alias, ServicePlugin, Settings, used_by
from netmuster.services.auto_allocation.server.default_network import (
    DefaultField,
    on_network_change,
    projects_relying_on,
)
from netmuster.services.auto_allocation.server.routes import topology_routes
from netmuster.services.auto_allocation.server.topology import on_part_change


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "auto_allocate",
        aliases=(
            Alias("auto-allocated-topology", "Auto Allocated Topology Services", "A routed network in one request."),
        ),
        routes=topology_routes(),
        fields=(DefaultField(),),
        watchers=(
            used_by("network", projects_relying_on, "use_as_external"),
            ("networks", on_network_change),
            ("networks", partial(on_part_change, "network_id")),
            ("routers", partial(on_part_change, "router_id")),
        ),
        needs=("subnet_pool", "router"),
        migrations=Path(__file__).with_name("migrations"),
    )
