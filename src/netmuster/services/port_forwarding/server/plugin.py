"""The `port_forwarding` plugin, which every server has."""

from pathlib import Path

from netmuster.extensions.server import Alias, Dependency, Publisher, ServicePlugin, Settings
from netmuster.services.port_forwarding.model import ForwardedAddress
from netmuster.services.port_forwarding.server import floating_ips, ports
from netmuster.services.port_forwarding.server.forwardings import PortForwardings
from netmuster.services.port_forwarding.server.tables import forwardings
from netmuster.services.port_forwarding.trace import ForwardingTracer

_ALIAS = "floating-ip-port-forwarding"


def plugin(settings: Settings) -> ServicePlugin:
    own_forwardings = Dependency(forwardings, "floatingip_id")
    return ServicePlugin(
        "port_forwarding",
        needs=("router",),
        aliases=(
            Alias(_ALIAS, "Floating IP Port Forwarding", "Ports of one floating IP lead to several guests."),
            Alias("expose-port-forwarding-in-fip", "Port forwardings in floating IPs", "A floating IP lists its own."),
            Alias(f"{_ALIAS}-description", "Port forwarding descriptions", "A forwarding has a description."),
            Alias(f"{_ALIAS}-detail", "Port forwarding details", "A floating IP gives their ids and their ports'."),
            Alias(f"{_ALIAS}-port-ranges", "Port forwarding ranges", "A forwarding may have a range of ports."),
        ),
        collections=(PortForwardings(),),
        fields=(floating_ips.ForwardingsField(),),
        publishers=(Publisher(ForwardedAddress.kind, "floating_ips", floating_ips.publish, [own_forwardings]),),
        watchers=(("floating_ips", floating_ips.on_floating_ip_change), ("ports", ports.on_port_change)),
        tracers=(ForwardingTracer,),
        migrations=Path(__file__).with_name("migrations"),
    )
