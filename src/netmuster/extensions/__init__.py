"""The public API. What an agent extension needs is here; a service plugin's is in `netmuster.extensions.server`."""

from netmuster.extensions.agent.api import Connection, L2AgentExtensionAPI, L3AgentExtensionAPI
from netmuster.extensions.agent.dnsmasq import Dnsmasq
from netmuster.extensions.agent.drivers import Driver, Drivers
from netmuster.extensions.agent.drops import GuestDrops, drop_counter
from netmuster.extensions.agent.extension import (
    AgentExtension,
    Context,
    Data,
    L2AgentExtension,
    L3AgentExtension,
    consumes,
)
from netmuster.extensions.agent.machine import (
    Attachment,
    Bridge,
    Daemon,
    Flow,
    GuestDevice,
    Health,
    Interface,
    Machine,
    Namespace,
    Question,
    with_usable_routes,
)
from netmuster.extensions.agent.manager import AgentExtensionManager, L3AgentExtensionManager
from netmuster.extensions.agent.nft import NftChain, NftMap, NftSet, NftTable, rules_by_source
from netmuster.extensions.agent.role import HostBuilder, InterfaceKind, NamespaceRole, PortGuard, Role, Variant
from netmuster.extensions.agent.shared_daemon import Listener, SharedDaemon
from netmuster.extensions.agent.subjects import PortInfo, RouterInfo
from netmuster.extensions.agent.ways import Way, ways_to
from netmuster.model.agents import L2_AGENT, AgentKind
from netmuster.model.changes import changed_keys
from netmuster.model.confinement import Confinement
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Status
from netmuster.model.names import OPEN, SEALED, VXLAN_PORT, stem
from netmuster.model.sections import CommaSeparated, Section
from netmuster.model.settings import ServiceAccount, Settings
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import FixedIp, Network, Port, Relay, StaticRoute, Subnet, Tracked, Twin, Value

__all__ = [
    "L2_AGENT",
    "OPEN",
    "SEALED",
    "VXLAN_PORT",
    "AgentExtension",
    "AgentExtensionManager",
    "AgentKind",
    "Attachment",
    "Bridge",
    "CommaSeparated",
    "Confinement",
    "Connection",
    "Context",
    "Daemon",
    "Data",
    "Dnsmasq",
    "Driver",
    "Drivers",
    "FixedIp",
    "Flow",
    "GuestDevice",
    "GuestDrops",
    "Health",
    "HostBuilder",
    "Interface",
    "InterfaceKind",
    "L2AgentExtension",
    "L2AgentExtensionAPI",
    "L3AgentExtension",
    "L3AgentExtensionAPI",
    "L3AgentExtensionManager",
    "Listener",
    "Machine",
    "Namespace",
    "NamespaceRole",
    "NetmusterError",
    "Network",
    "NftChain",
    "NftMap",
    "NftSet",
    "NftTable",
    "Port",
    "PortGuard",
    "PortInfo",
    "Question",
    "Relay",
    "Role",
    "RouterInfo",
    "Section",
    "ServiceAccount",
    "Settings",
    "SharedDaemon",
    "StaticRoute",
    "Status",
    "Subnet",
    "Tracked",
    "TunnelSetup",
    "Twin",
    "Value",
    "Variant",
    "WantedState",
    "Way",
    "changed_keys",
    "consumes",
    "drop_counter",
    "rules_by_source",
    "stem",
    "ways_to",
    "with_usable_routes",
]
