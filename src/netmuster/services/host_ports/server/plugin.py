"""The `host_ports` plugin, which every server has."""

from pathlib import Path

from netmuster.extensions.server import Alias, ServicePlugin, Settings
from netmuster.services.host_ports.server import calls, networks


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "host_ports",
        needs=("dns", "security_group"),
        aliases=(
            Alias("netmuster-hosts-may-attach", "Hosts may attach", "Hosts make ports on networks open to them."),
        ),
        fields=(networks.NetworkFields(),),
        host_calls=calls.CALLS,
        watchers=(
            ("networks", networks.on_network_change),
            ("ports", calls.on_port_change),
            ("nsdb_hosts", calls.on_host_change),
        ),
        migrations=Path(__file__).with_name("migrations"),
    )
