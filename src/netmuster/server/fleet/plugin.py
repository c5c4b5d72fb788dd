"""What hosts and their agents add to the server."""

from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.server.fleet import encryption, explanations, generations, topics
from netmuster.server.fleet.agents import Agents
from netmuster.server.fleet.hosts import Hosts
from netmuster.server.fleet.join_tokens import JoinTokens
from netmuster.server.fleet.memberships import Memberships
from netmuster.server.fleet.overview import Placements, overview_routes
from netmuster.server.networks.zones import Zones


def fleet_plugin(hosts: Hosts, join_tokens: JoinTokens) -> ServicePlugin:
    return ServicePlugin(
        "fleet",
        aliases=(
            Alias("agent", "agent", "Lists, updates and deletes agents."),
            Alias("agent-membership", "Agent Membership", "Admits hosts to the overlay."),
            Alias("availability_zone", "Availability Zone", "Agents are in zones, which can be listed."),
            Alias("availability_zone_filter", "Availability Zone Filter", "The list of zones takes filters."),
            Alias("netmuster-explanations", "Explanations", "The causes behind work, ports and addresses."),
            Alias("netmuster-hosts", "Hosts", "One entry for each machine, with its state and problems."),
            Alias("netmuster-overview", "Overview", "Where work is, the tunnels, and the journal's backlog."),
            Alias("netmuster-join-tokens", "Join tokens", "Tokens that let new hosts register."),
        ),
        collections=(Agents(), Memberships(), Zones(), Placements(), hosts, join_tokens),
        publishers=topics.PUBLISHERS,
        on_start=generations.review,
        routes=(*overview_routes(), encryption.ROUTE, explanations.ROUTE),
    )
