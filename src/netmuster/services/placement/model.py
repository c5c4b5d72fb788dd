"""Placement's names for bandwidth, what a host offers there, and changes to what a guest holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from netmuster.extensions import Settings
from netmuster.services.placement.settings import TUNNELLED as TUNNELLED
from netmuster.services.placement.settings import Bandwidth, Offer

# What hosts offer and what ports ask for must be spelled alike.
BANDWIDTH = {"egress": "NET_BW_EGR_KILOBIT_PER_SEC", "ingress": "NET_BW_IGR_KILOBIT_PER_SEC"}
VNIC_TRAIT = "CUSTOM_VNIC_TYPE_NORMAL"


def network_trait(physical_network: str | None) -> str:
    if physical_network is None:
        return "CUSTOM_NETWORK_TUNNEL_PROVIDER"
    return "CUSTOM_PHYSNET_" + re.sub(r"[^0-9A-Za-z]+", "_", physical_network).upper()


@dataclass(frozen=True, slots=True)
class Rebooking:
    """For `tx.propose`. The amounts are by resource class, for all of the consumer's ports on that provider."""

    consumer: str
    provider: str
    before: Mapping[str, int]
    after: Mapping[str, int]

    def changes_to(self, held: Mapping[str, int]) -> dict[str, int]:
        """What it holds beyond its ports' needs stays, as that may be for a port that is being attached."""
        return {
            name: self.after.get(name, 0) - min(held.get(name, 0), self.before.get(name, 0))
            for name in self.before.keys() | self.after.keys()
        }


def declared_bandwidths(settings: Settings) -> Mapping[str, Bandwidth]:
    """By device."""
    return settings.section("linux_bridge", Offer).resource_provider_bandwidths
