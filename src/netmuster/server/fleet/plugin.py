"""The collections that every server has."""

from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.extensions.server.routes import Access, Route
from netmuster.server.fleet import generations, topics
from netmuster.server.fleet.agents import Agents
from netmuster.server.fleet.hosts import Hosts
from netmuster.server.fleet.join_tokens import JoinTokens
from netmuster.server.fleet.memberships import Memberships
from netmuster.server.fleet.overview import Placements, overview_routes
from netmuster.server.networks import machine_addresses, occupancy, port_binding, remnants
from netmuster.server.networks.networks import Networks
from netmuster.server.networks.ports import Ports
from netmuster.server.networks.subnets import Subnets
from netmuster.server.networks.zones import Zones


def fleet_plugin(hosts: Hosts, join_tokens: JoinTokens) -> ServicePlugin:
    return ServicePlugin(
        "fleet",
        aliases=(
            Alias("agent", "agent", "Lists, updates and deletes agents."),
            Alias("agent-membership", "Agent Membership", "Admits hosts to the overlay."),
            Alias("availability_zone", "Availability Zone", "Agents are in zones, which can be listed."),
            Alias("availability_zone_filter", "Availability Zone Filter", "The list of zones takes filters."),
            Alias("netmuster-explanations", "Explanations", "Why scheduled work is where it is."),
            Alias("netmuster-hosts", "Hosts", "One entry for each machine, with its state and problems."),
            Alias("netmuster-overview", "Overview", "Where work is, the tunnels, and the journal's backlog."),
            Alias("netmuster-join-tokens", "Join tokens", "Tokens that let new hosts register."),
        ),
        collections=(Agents(), Memberships(), Zones(), Placements(), hosts, join_tokens),
        publishers=topics.PUBLISHERS,
        on_start=generations.review,
        routes=overview_routes(),
    )


def network_plugin() -> ServicePlugin:
    return ServicePlugin(
        "network",
        aliases=(
            Alias("allowed-address-pairs", "Allowed Address Pairs", "Further addresses that a port may send from."),
            Alias("binding", "Port Binding", "Binds ports to hosts."),
            Alias("external-net", "Neutron external network", "Marks networks as external."),
            Alias("ip-substring-filtering", "IP address substring filtering", "Finds ports by part of an address."),
            Alias("net-mtu", "Network MTU", "Networks have an MTU."),
            Alias("net-mtu-writable", "Network MTU (writable)", "A network's MTU can be set."),
            Alias("port-security", "Port Security", "A port sends only from its own MAC and addresses."),
            Alias("provider", "Provider Network", "Maps networks to physical networks and segments."),
        ),
        collections=(Networks(), Subnets(), Ports()),
        publishers=(remnants.PUBLISHER,),
        fields=(machine_addresses.Clashes(), remnants.Withheld()),
        # Tools that clear out a project ask for these without looking at the extensions first.
        routes=(
            Route(
                "GET",
                "/security-groups",
                lambda call: {"security_groups": []},
                Access.READER,
                "There are none",
                lists=True,
            ),
        ),
        watchers=(
            ("ports", occupancy.record_allocations),
            ("ports", remnants.on_port_change),
            ("remnants", remnants.forget_reading),
            ("nsdb_hosts", machine_addresses.on_host_change),
            ("tunnel_zone_hosts", machine_addresses.on_membership_change),
            ("nsdb_hosts", port_binding.on_host_change),
            ("tunnel_zone_hosts", port_binding.on_membership_change),
        ),
    )
