"""The `lbaas` service plugin."""

from pathlib import Path

from netmuster.extensions.server import Access, Alias, Route, ServicePlugin, Settings
from netmuster.services.lbaas.server import monitors, pools
from netmuster.services.lbaas.server.members import Members
from netmuster.services.lbaas.server.vips import PORT, Vips


def plugin(settings: Settings) -> ServicePlugin:
    watching = "/lb/pools/{id}/health_monitors"
    return ServicePlugin(
        "lbaas",
        aliases=(
            Alias("lbaas", "LoadBalancing service", "Pools, VIPs, members and health monitors."),
            Alias("lbaas_agent_scheduler", "Loadbalancer Agent Scheduler", "Shows which agent hosts a pool."),
        ),
        collections=(pools.Pools(), Vips(), Members(), monitors.Monitors(), monitors.Associations()),
        routes=(
            Route("GET", "/lb/pools/{id}/stats", pools.show_stats, Access.READER, "Show a pool's traffic"),
            Route(
                "POST", watching, monitors.add_to_pool, Access.MEMBER, "Add a monitor", 201, monitors.AssociationRequest
            ),
            Route("DELETE", f"{watching}/{{monitor_id}}", monitors.remove_from_pool, Access.MEMBER, "Remove one", 204),
        ),
        work=(pools.PoolWork(),),
        port_kinds=(PORT,),
        watchers=(("subnets", pools.on_subnet_change), ("networks", pools.on_network_change)),
        migrations=Path(__file__).with_name("migrations"),
    )
