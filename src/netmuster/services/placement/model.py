"""Placement's names for bandwidth, and what a host offers. Offers and requests must be spelled alike."""

from collections.abc import Mapping
from typing import Any

from netmuster.extensions import Settings
from netmuster.services.placement.settings import TUNNELLED as TUNNELLED
from netmuster.services.placement.settings import Bandwidth, Offer


def declared_bandwidths(settings: Settings) -> Mapping[str, Bandwidth]:
    """By device."""
    return settings.section("linux_bridge", Offer).resource_provider_bandwidths


def offered(settings: Settings) -> dict[str, Any]:
    """What the L2 agent adds to its `configurations`, for the server to pass on."""
    offer = settings.section("linux_bridge", Offer)
    if not (devices := offer.resource_provider_bandwidths):
        return {}
    hypervisors = offer.resource_provider_hypervisors
    return {
        "resource_provider_bandwidths": {name: each.model_dump() for name, each in devices.items()},
        "resource_provider_hypervisors": {name: hypervisors.get(name, settings.default.host) for name in devices},
        "resource_provider_inventory_defaults": offer.resource_provider_inventory_defaults.model_dump(
            exclude_none=True
        ),
    }
