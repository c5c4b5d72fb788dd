"""Adds the host's bandwidth to its L2 agent's `configurations`, for the server to pass on."""

from collections.abc import Mapping
from typing import Any

from netmuster.extensions import L2_AGENT, AgentKind, HostBuilder
from netmuster.services.placement.settings import Offer


class Offers(HostBuilder[None]):
    noun = "offer of bandwidth"

    def configurations(self, agent: AgentKind) -> Mapping[str, Any]:
        offer = self.settings.section("linux_bridge", Offer)
        if agent != L2_AGENT or not (devices := offer.resource_provider_bandwidths):
            return {}
        hypervisors, host = offer.resource_provider_hypervisors, self.settings.default.host
        defaults = offer.resource_provider_inventory_defaults
        return {
            "resource_provider_bandwidths": {name: each.model_dump() for name, each in devices.items()},
            "resource_provider_hypervisors": {name: hypervisors.get(name, host) for name in devices},
            "resource_provider_inventory_defaults": defaults.model_dump(exclude_none=True),
        }
