"""The `placement` service plugin. It is always on, and calls nothing until the settings have a [placement]."""

from functools import partial

from netmuster.extensions.server import Alias, Loop, ServicePlugin, Settings
from netmuster.services.placement.model import Rebooking
from netmuster.services.placement.server import offers, rebooking, sync
from netmuster.services.placement.server.client import PlacementClient
from netmuster.services.placement.settings import Placement


def plugin(settings: Settings) -> ServicePlugin:
    account = settings.section("placement", Placement)
    client = PlacementClient(account, settings.origin("placement", "auth_type")) if account.target else None
    return ServicePlugin(
        "placement",
        aliases=(
            Alias("agent-resources-synced", "Agent's Resource View Synced to Placement", "Adds resources_synced."),
        ),
        watchers=(("agents", offers.on_agent_change), ("tunnel_zone_hosts", offers.on_membership_change)),
        fields=(sync.Failures(),),
        on_start=offers.review,
        loops=(Loop("Placement sync", partial(sync.cycle, client), 0.25, 30 * account.timeout),) if client else (),
        approvers={Rebooking: partial(rebooking.book, client)},
    )
