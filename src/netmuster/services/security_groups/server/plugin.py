"""The `security_group` plugin, which every server has."""

from pathlib import Path

from netmuster.extensions.server import Alias, DropCause, ServicePlugin, Settings
from netmuster.services.security_groups.model import DROP_CAUSE, REQUIREMENT
from netmuster.services.security_groups.server import address_groups, groups, ports, requirement
from netmuster.services.security_groups.server.publishers import PUBLISHERS
from netmuster.services.security_groups.server.rules import Rules
from netmuster.services.security_groups.server.templates import Templates
from netmuster.services.security_groups.trace import GroupTracer

_ALIASES = (
    Alias("security-group", "security-group", "Rules for what may reach a guest's port, and leave it."),
    Alias("stateful-security-group", "Stateful security group", "A group tracks connections, or does not."),
    Alias("address-group", "Address group", "Named lists of prefixes."),
    Alias("port-security-groups-filtering", "Port filtering on security groups", "Lists the ports of a group."),
    Alias("rbac-address-group", "Add address_group type to RBAC", "Shares address groups with chosen projects."),
    Alias("rbac-security-groups", "Add security_group type to RBAC", "Shares security groups with chosen projects."),
    Alias("security-groups-default-rules", "Default rules for security groups", "Templates of a group's first rules."),
    Alias("security-groups-normalized-cidr", "Normalized CIDR of rules", "A rule shows its prefix without host bits."),
    Alias("security-groups-remote-address-group", "Remote address group", "A rule's remote may be an address group."),
    Alias("security-groups-rules-belongs-to-default-sg", "Rules of the default group", "A rule says if it is one."),
    Alias("security-groups-shared-filtering", "Security group filtering on shared", "Groups show and filter `shared`."),
)


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "security_group",
        aliases=_ALIASES,
        collections=(groups.Groups(), Rules(), Templates(), address_groups.AddressGroups()),
        routes=address_groups.ROUTES,
        publishers=PUBLISHERS,
        fields=(ports.PortFields(),),
        guards=(("port", ports.choose_groups),),
        watchers=(("ports", ports.on_port_change), ("projects", groups.on_project_change)),
        drop_causes=(DropCause(DROP_CAUSE),),
        loops=(requirement.LOOP,),
        tracers=(GroupTracer,),
        built_in_requirements=(REQUIREMENT,),
        migrations=Path(__file__).with_name("migrations"),
    )
