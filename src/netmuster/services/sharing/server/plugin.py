"""The `sharing` plugin, which every server has."""

from netmuster.extensions.server import Alias, ServicePlugin, Settings
from netmuster.services.sharing.server.policies import Policies, match_objects, on_project_change


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "sharing",
        aliases=(Alias("rbac-policies", "RBAC Policies", "A project lets chosen others use what it owns."),),
        collections=(Policies(),),
        watchers=(("projects", on_project_change),),
        on_start=match_objects,
    )
