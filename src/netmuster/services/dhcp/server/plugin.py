"""The `dhcp` plugin, which every server has."""

from netmuster.extensions.server import Alias, Publisher, ServicePlugin, Settings
from netmuster.services.dhcp.server import changes
from netmuster.services.dhcp.server.leases import publish_lease
from netmuster.services.dhcp.server.options import PortOptions
from netmuster.services.dhcp.server.replicas import REPLICA
from netmuster.services.dhcp.server.work import DhcpWork


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "dhcp",
        aliases=(
            Alias("dhcp_agent_scheduler", "DHCP Agent Scheduler", "Schedules networks to DHCP agents."),
            Alias("extra_dhcp_opt", "Neutron Extra DHCP options", "DHCP options for a single port."),
            Alias("network_availability_zone", "Network Availability Zone", "Networks take zone hints."),
        ),
        work=(DhcpWork(),),
        port_kinds=(REPLICA,),
        fields=(PortOptions(),),
        guards=(("subnet", changes.around_subnet), ("port", changes.around_port)),
        watchers=(("remnants", changes.on_remnant_change),),
        publishers=(Publisher("lease", "ports", publish_lease),),
        needs=("subnet_pool",),  # Whose guard fills in the `cidr` that ours reads.
    )
