"""The kinds of agent that a host registers."""

from typing import Annotated

from msgspec import Meta, Struct

_Name = Annotated[str, Meta(max_length=255)]


class AgentKind(Struct, frozen=True):
    agent_type: _Name
    binary: _Name
    topic: _Name | None


MIDONET_AGENT = AgentKind("Midonet agent", "midolman", None)
L2_AGENT = AgentKind("Linux bridge agent", "netmuster-l2-agent", "N/A")
DHCP_AGENT = AgentKind("DHCP agent", "netmuster-dhcp-agent", "dhcp_agent")
L3_AGENT = AgentKind("L3 agent", "netmuster-l3-agent", "l3_agent")
