"""The resource providers that stand for one agent. No I/O."""

import uuid
from collections.abc import Iterator
from typing import Annotated

import msgspec

from netmuster.extensions.server import Row
from netmuster.services.placement.model import BANDWIDTH, VNIC_TRAIT, network_trait
from netmuster.services.placement.settings import TUNNELLED

_NAMESPACE = uuid.UUID("0b1d6c1e-6e6d-4c32-9f0a-5b7a3c9d2e41")


class Provider(msgspec.Struct, frozen=True):
    id: str
    name: str
    root: str  # The hypervisor's name, as its id is Nova's to choose.
    parent_id: str | None  # None: right under the root.
    traits: list[str]
    inventories: dict[str, Row]


class _Report(msgspec.Struct, frozen=True):
    """The part of an agent's `configurations` that is read here."""

    resource_provider_bandwidths: Annotated[dict[str, dict[str, int | None]], msgspec.Meta(max_length=256)] = {}
    resource_provider_hypervisors: dict[str, str] = {}
    resource_provider_inventory_defaults: dict[str, int | float] = {}
    interface_mappings: dict[str, str] = {}
    bridge_mappings: dict[str, str] = {}


def provider_id(name: str) -> str:
    return str(uuid.uuid5(_NAMESPACE, name))


def providers_of(agent: Row) -> list[Provider]:
    """Parents come before their children. A report that makes no sense offers nothing."""
    try:
        report = msgspec.convert(agent["configurations"], _Report)
    except msgspec.ValidationError:
        return []
    return list({each.id: each for each in _providers(agent, report)}.values())


def _providers(agent: Row, report: _Report) -> Iterator[Provider]:
    mappings = report.interface_mappings | report.bridge_mappings
    physical_networks = {TUNNELLED: None} | {device: name for name, device in mappings.items()}
    for device, totals in sorted(report.resource_provider_bandwidths.items()):
        if device not in physical_networks:
            continue
        root = report.resource_provider_hypervisors.get(device) or str(agent["host"])
        parent = Provider(provider_id(root), f"{root}:{agent['agent_type']}", root, None, [VNIC_TRAIT], {})
        inventories = {
            name: report.resource_provider_inventory_defaults | {"total": totals[direction]}
            for direction, name in BANDWIDTH.items()
            if totals.get(direction)
        }
        traits = sorted([VNIC_TRAIT, network_trait(physical_networks[device])])
        yield parent
        yield Provider(provider_id(f"{root}:{device}"), f"{parent.name}:{device}", root, parent.id, traits, inventories)
