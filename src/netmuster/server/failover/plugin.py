"""What failover, drains and events add to the server."""

from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.extensions.server.routes import Route
from netmuster.server.api.history.listing import EventEngine
from netmuster.server.api.history.showing import Events
from netmuster.server.failover import handovers, relays, watches
from netmuster.server.failover.relocations import Relocations
from netmuster.server.failover.supervisor import on_member_change
from netmuster.server.fleet import guests, outages, problem_watchers
from netmuster.server.store import events


def failover_plugin(relocations: Relocations, status: Route) -> ServicePlugin:
    history = Events()
    return ServicePlugin(
        "failover",
        aliases=(
            Alias("netmuster-events", "Events", "Who changed what, and each move, death and admission."),
            Alias("netmuster-relocations", "Relocations", "Drains, rebalances and moves that drop no connection."),
            Alias("netmuster-status", "Status", "Whether all is well with the fleet, and if not, why."),
        ),
        collections=(relocations, history),
        publishers=(handovers.PUBLISHER, relays.PUBLISHER, *watches.PUBLISHERS),
        routes=(relocations.plan_route(), status, guests.route(), *EventEngine(history).routes()),
        on_start=outages.recount,
        watchers=(
            ("agents", events.on_agent_change),
            ("nsdb_hosts", events.on_host_change),
            ("nsdb_hosts", on_member_change),
            ("nsdb_hosts", outages.on_host_change),
            ("tunnel_zone_hosts", events.on_membership_change),
            ("tunnel_zone_hosts", on_member_change),
            ("nsdb_hosts", problem_watchers.on_host_change),
            ("tunnel_zone_hosts", problem_watchers.on_membership_change),
            ("troubles", problem_watchers.on_trouble_change),
        ),
    )
