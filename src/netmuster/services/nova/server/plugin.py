"""The `nova` plugin. It is always on, and does nothing until the settings have an account under [nova]."""

from dataclasses import replace
from pathlib import Path

from netmuster.extensions.server import Loop, ServicePlugin, Settings
from netmuster.services.nova.server import recording
from netmuster.services.nova.server.delivery import Delivery
from netmuster.services.nova.server.devices import Taps
from netmuster.services.nova.settings import Nova


def plugin(settings: Settings) -> ServicePlugin:
    account = settings.section("nova", Nova)
    idle = ServicePlugin("nova", needs=("router",), migrations=Path(__file__).with_name("migrations"))
    if not account.is_configured:
        return idle
    delivery = Delivery(account, settings.origin("nova", "auth_type"))
    return replace(
        idle,
        fields=(Taps(),) if account.vif_type == "tap" else (),
        watchers=(("ports", recording.on_port_change), ("floating_ips", recording.on_floating_ip_change)),
        status_watchers=(("ports", recording.on_port_status),),
        loops=(Loop("delivery of events", delivery.cycle, 0.1, 30 * account.timeout),),
    )
