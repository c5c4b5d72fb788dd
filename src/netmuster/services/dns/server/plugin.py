"""The `dns` plugin, which every server has."""

from pathlib import Path

from netmuster.extensions.server import Alias, ServicePlugin, Settings
from netmuster.services.dns.server import claims, fields
from netmuster.services.dns.server.publishers import PUBLISHERS
from netmuster.services.dns.server.tables import floating_names, network_domains
from netmuster.services.dns.settings import DnsSettings


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "dns",
        needs=("dhcp", "router"),
        aliases=(
            Alias("dns-integration", "DNS Integration", "Ports and floating IPs have names that guests resolve."),
        ),
        fields=(fields.NetworkFields(), fields.PortFields(), fields.FloatingIpFields()),
        publishers=PUBLISHERS,
        for_all_hosts=(settings.section("DEFAULT", DnsSettings).over(),),
        watchers=(
            ("ports", claims.on_port_change),
            ("networks", fields.deleted_with_its_owner(network_domains)),
            ("floating_ips", fields.deleted_with_its_owner(floating_names)),
        ),
        migrations=Path(__file__).with_name("migrations"),
    )
