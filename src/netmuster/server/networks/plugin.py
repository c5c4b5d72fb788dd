"""What networks, subnets and ports add to the server."""

from netmuster.extensions.server.drops import DropCause
from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.model.drops import PORT_SECURITY
from netmuster.server.networks import (
    binding_routes,
    inactive_bindings,
    machine_addresses,
    occupancy,
    port_binding,
    remnants,
)
from netmuster.server.networks.networks import Networks
from netmuster.server.networks.ports import Ports
from netmuster.server.networks.subnets import Subnets


def network_plugin() -> ServicePlugin:
    return ServicePlugin(
        "network",
        aliases=(
            Alias("allowed-address-pairs", "Allowed Address Pairs", "Further addresses that a port may send from."),
            Alias("binding", "Port Binding", "Binds ports to hosts."),
            Alias("binding-extended", "Port Bindings Extended", "A port is wired on a host before it moves there."),
            Alias("external-net", "Neutron external network", "Marks networks as external."),
            Alias("ip-substring-filtering", "IP address substring filtering", "Finds ports by part of an address."),
            Alias("net-mtu", "Network MTU", "Networks have an MTU."),
            Alias("net-mtu-writable", "Network MTU (writable)", "A network's MTU can be set."),
            Alias("port-security", "Port Security", "A port sends only from its own MAC and addresses."),
            Alias("provider", "Provider Network", "Maps networks to physical networks and segments."),
        ),
        collections=(Networks(), Subnets(), Ports()),
        routes=binding_routes.routes(),
        publishers=(remnants.PUBLISHER,),
        drop_causes=(DropCause(PORT_SECURITY, directions=("egress",)),),
        fields=(machine_addresses.Clashes(), remnants.Withheld()),
        watchers=(
            ("ports", occupancy.record_allocations),
            ("ports", remnants.on_port_change),
            ("ports", port_binding.record_migration),
            ("remnants", remnants.forget_reading),
            ("nsdb_hosts", machine_addresses.on_host_change),
            ("tunnel_zone_hosts", machine_addresses.on_membership_change),
            ("nsdb_hosts", port_binding.on_host_change),
            ("nsdb_hosts", inactive_bindings.on_host_change),
            ("tunnel_zone_hosts", port_binding.on_membership_change),
        ),
    )
