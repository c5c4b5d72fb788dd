"""The `subnet_pool` service plugin."""

from pathlib import Path

from netmuster.extensions.server import Alias, ServicePlugin, Settings
from netmuster.services.subnet_pools.server.allocation import on_subnet_change
from netmuster.services.subnet_pools.server.pools import Pools
from netmuster.services.subnet_pools.server.prefixes import on_pool_change, prefix_routes
from netmuster.services.subnet_pools.server.scopes import PUBLISHER, NetworkScopes, Scopes
from netmuster.services.subnet_pools.server.subnets import SubnetFields, from_pool
from netmuster.services.subnet_pools.server.tables import pools


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin(
        "subnet_pool",
        aliases=(
            Alias("subnet_allocation", "Subnet Allocation", "Subnets take their addresses from pools."),
            Alias("default-subnetpools", "Default Subnetpools", "Each IP version may have a default pool."),
            Alias("subnetpool-prefix-ops", "Subnet Pool Prefix Operations", "Adds and removes a pool's prefixes."),
            Alias("address-scope", "Address scope", "Pools whose addresses are unique, and routed without NAT."),
            Alias("rbac-subnetpool", "Add subnetpool type to RBAC", "A pool can be shared with chosen projects."),
            Alias("rbac-address-scope", "Add address_scope type to RBAC", "So can an address scope."),
        ),
        collections=(Pools(), Scopes()),
        routes=prefix_routes(),
        publishers=(PUBLISHER,),
        fields=(SubnetFields(), NetworkScopes()),
        guards=(("subnet", from_pool),),
        watchers=(("subnets", on_subnet_change), (pools.name, on_pool_change)),
        migrations=Path(__file__).with_name("migrations"),
    )
