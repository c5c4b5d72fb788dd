"""The kinds of agent that a host registers."""

from typing import Annotated

from msgspec import Meta, Struct

_Name = Annotated[str, Meta(max_length=255)]


class AgentKind(Struct, frozen=True):
    """How a role shows among the API's agents. Work is scheduled to agents by their `agent_type`."""

    agent_type: _Name  # As the API shows it, such as "L3 agent".
    binary: _Name
    topic: _Name | None


MIDONET_AGENT = AgentKind("Midonet agent", "midolman", None)
L2_AGENT = AgentKind("Linux bridge agent", "netmuster-l2-agent", "N/A")
"""The agent that plugs guests' ports."""
