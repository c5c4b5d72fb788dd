"""The `network_ip_availability` plugin, which every server has."""

from netmuster.extensions.server import Alias, ServicePlugin, Settings
from netmuster.services.ip_availability.server.routes import availability_routes


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "network_ip_availability",
        aliases=(
            Alias("network-ip-availability", "IP availability", "How many addresses each network has, and uses."),
            Alias("network-ip-availability-details", "IP availability details", "The same, inside allocation pools."),
        ),
        routes=availability_routes(),
    )
