"""The `octavia` service plugin."""

from pathlib import Path

from netmuster.extensions.server import ServicePlugin, Settings
from netmuster.services.octavia.server import l7, loadbalancers, members, ports, quotas, reports, statuses, tables, work
from netmuster.services.octavia.server.dialect import ROOT
from netmuster.services.octavia.server.listeners import Listeners
from netmuster.services.octavia.server.monitors import Monitors
from netmuster.services.octavia.server.pools import Pools
from netmuster.services.octavia.server.providers import Providers


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "octavia",
        root=ROOT,
        collections=(
            *(loadbalancers.LoadBalancers(), Listeners(), Pools(), members.Members(), Monitors()),
            *(l7.Policies(), l7.Rules(), quotas.Quotas(), Providers()),
        ),
        routes=(loadbalancers.DELETE, work.FAILOVER, members.BATCH, *reports.ROUTES, *quotas.ROUTES),
        publishers=(work.PUBLISHER,),
        work=(work.BalancerWork(),),
        port_kinds=(ports.VIP, ports.MEMBER_SIDE),
        watchers=(("subnets", ports.on_subnet_change),),
        status_watchers=((tables.loadbalancers.name, statuses.on_outage),),
        needs=("security_group", "quota"),
        migrations=Path(__file__).with_name("migrations"),
    )
