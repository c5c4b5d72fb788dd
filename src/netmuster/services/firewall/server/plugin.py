"""The `firewall` service plugin."""

from pathlib import Path

from netmuster.extensions.server import Alias, NotificationDriverManager, ServicePlugin, Settings
from netmuster.services.firewall.server import enforcement
from netmuster.services.firewall.server.groups import Groups
from netmuster.services.firewall.server.policies import Policies
from netmuster.services.firewall.server.rules import Rules
from netmuster.services.firewall.trace import FirewallTracer


def plugin(settings: Settings) -> ServicePlugin:
    policies, groups = Policies(), Groups()
    return ServicePlugin(
        "firewall",
        aliases=(Alias("fwaas_v2", "Firewall service v2", "Rules, policies, and groups on router ports."),),
        collections=(Rules(), policies, groups),
        publishers=enforcement.publishers(NotificationDriverManager(settings, "fwaas")),
        drop_causes=(enforcement.drop_cause(),),
        routes=policies.routes(),
        watchers=(("ports", enforcement.on_port_change), ("projects", groups.on_project_change)),
        on_start=enforcement.catch_up,
        needs=("router",),
        tracers=(FirewallTracer,),
        migrations=Path(__file__).with_name("migrations"),
    )
