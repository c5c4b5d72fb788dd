"""The `qos` service plugin."""

from pathlib import Path

from netmuster.extensions.server import Access, Alias, NotificationDriverManager, Route, ServicePlugin, Settings, grants
from netmuster.services.qos.server.bookings import keep_consumer
from netmuster.services.qos.server.fields import HostWarnings, NetworkFields, PortFields, forget_lost_users, on_deletion
from netmuster.services.qos.server.policies import Policies, on_grant_change
from netmuster.services.qos.server.publisher import publishers
from netmuster.services.qos.server.rules import Limits, Marks, Minimums, RuleTypes, show_rule_type


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "qos",
        aliases=(
            Alias("qos", "Quality of Service", "Policies of limits, minimums and marks, on ports and networks."),
            Alias("qos-bw-limit-direction", "Direction for QoS bandwidth limit rule", "Limits in either direction."),
            Alias("qos-bw-minimum-ingress", "Ingress direction for QoS minimum bandwidth rule", "For Placement alone."),
            Alias("qos-default", "QoS default policy", "A project's new networks get its default policy."),
            Alias("qos-port-network-policy", "QoS port network policy ID", "A port shows its network's policy."),
            Alias("qos-rule-type-details", "Details of QoS rule types", "Shows the values that each rule takes."),
            Alias("port-resource-request", "Port Resource Request", "A port says what it needs from Placement."),
            Alias("port-resource-request-groups", "Port Resource Request Groups", "It says so in request groups."),
        ),
        collections=(Policies(), Limits(), Minimums(), Marks(), RuleTypes()),
        publishers=publishers(NotificationDriverManager(settings, "qos")),
        routes=(Route("GET", "/qos/rule-types/{type}", show_rule_type, Access.ADMIN, "Show what a rule takes"),),
        fields=(NetworkFields(), PortFields(), HostWarnings()),
        watchers=(
            ("ports", on_deletion),
            ("networks", on_deletion),
            ("ports", keep_consumer),
            (grants.name, on_grant_change),
        ),
        on_start=forget_lost_users,
        needs=("placement",),
        migrations=Path(__file__).with_name("migrations"),
    )
