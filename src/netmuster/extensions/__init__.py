"""The public API. What an agent extension needs is here; a service plugin's is in `netmuster.extensions.server`."""

from netmuster.extensions.agent.api import Connection, L2AgentExtensionAPI, L3AgentExtensionAPI
from netmuster.extensions.agent.extension import (
    AgentExtension,
    Context,
    Data,
    L2AgentExtension,
    L3AgentExtension,
    consumes,
)
from netmuster.extensions.agent.manager import AgentExtensionManager, L2AgentExtensionManager, L3AgentExtensionManager
from netmuster.extensions.agent.nft import NftChain, NftMap, NftSet, NftTable, rules_by_source
from netmuster.extensions.agent.role import NamespaceRole, Role, Variant
from netmuster.extensions.agent.subjects import PortInfo, RouterInfo
from netmuster.extensions.loading import Loader, installed
from netmuster.model.agents import AgentKind
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Status
from netmuster.model.sections import CommaSeparated, Section
from netmuster.model.settings import ServiceAccount, Settings
from netmuster.model.wanted import FixedIp, Network, Port, StaticRoute, Subnet, Tracked, Value

__all__ = [
    "AgentExtension",
    "AgentExtensionManager",
    "AgentKind",
    "CommaSeparated",
    "Connection",
    "Context",
    "Data",
    "FixedIp",
    "L2AgentExtension",
    "L2AgentExtensionAPI",
    "L2AgentExtensionManager",
    "L3AgentExtension",
    "L3AgentExtensionAPI",
    "L3AgentExtensionManager",
    "Loader",
    "NamespaceRole",
    "NetmusterError",
    "Network",
    "NftChain",
    "NftMap",
    "NftSet",
    "NftTable",
    "Port",
    "PortInfo",
    "Role",
    "RouterInfo",
    "Section",
    "ServiceAccount",
    "Settings",
    "StaticRoute",
    "Status",
    "Subnet",
    "Tracked",
    "Value",
    "Variant",
    "consumes",
    "installed",
    "rules_by_source",
]
