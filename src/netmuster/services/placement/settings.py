"""How to reach Placement, and what a host offers there."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from netmuster.extensions import CommaSeparated, Section, ServiceAccount, Settings

TUNNELLED = "rp_tunnelled"  # Stands for the tunnels where a device is named.

Hypervisor = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*$")]


def _by_name(form: str, *keys: str) -> BeforeValidator:
    """Reads NAME:VALUE items, separated by commas. With `keys`, each name has that many values."""

    def read(value: object) -> object:
        if not isinstance(value, str):
            return value
        items = [[part.strip() for part in item.split(":")] for item in value.split(",") if item.strip()]
        if any(len(parts) != 1 + (len(keys) or 1) for parts in items) or len({it[0] for it in items}) < len(items):
            raise ValueError(f"expected {form} items, separated by commas, with each name once")
        if not keys:
            return dict(items)
        return {name: {key: it for key, it in zip(keys, values, strict=True) if it} for name, *values in items}

    return BeforeValidator(read)


class Bandwidth(BaseModel):
    egress: int | None = Field(default=None, ge=0, lt=2**31)
    ingress: int | None = Field(default=None, ge=0, lt=2**31)


class InventoryDefaults(BaseModel, extra="forbid"):
    allocation_ratio: float = Field(default=1.0, gt=0, le=10**6)
    min_unit: int = Field(default=1, ge=1, lt=2**31)
    max_unit: int | None = Field(default=None, ge=1, lt=2**31)
    step_size: int = Field(default=1, ge=1, lt=2**31)
    reserved: int = Field(default=0, ge=0, lt=2**31)


class Offer(Section):
    resource_provider_bandwidths: Annotated[
        dict[str, Bandwidth], _by_name("DEVICE:EGRESS:INGRESS", "egress", "ingress")
    ] = Field(default_factory=dict)
    """Host: DEVICE:EGRESS:INGRESS in kbit/s, for Placement and minimums. rp_tunnelled stands for the overlay."""
    resource_provider_hypervisors: Annotated[dict[str, Hypervisor], _by_name("DEVICE:NAME")] = Field(
        default_factory=dict
    )
    """Host: DEVICE:NAME pairs, where Nova knows the host by another name."""
    resource_provider_inventory_defaults: Annotated[InventoryDefaults, _by_name("KEY:VALUE")] = InventoryDefaults()
    """Host: KEY:VALUE pairs for allocation_ratio, min_unit, max_unit, step_size and reserved."""

    def check_against(self, settings: Settings) -> None:
        mapped = {TUNNELLED, *settings.linux_bridge.devices.values()}
        for key in ("resource_provider_bandwidths", "resource_provider_hypervisors"):
            if unmapped := getattr(self, key).keys() - mapped:
                choices = ", ".join(sorted(mapped))
                raise ValueError(f"{key} names {min(unmapped)}, which is in no mapping. Choose from {choices}")


class Placement(ServiceAccount):
    valid_interfaces: Annotated[tuple[str, ...], CommaSeparated] = ("internal", "public")
    """Which of its endpoints to use, in order."""
    endpoint_override: str | None = None
    """A URL to use in place of the catalog's."""
    create_root_provider: bool = False
    """Make each host's root provider, where there is no Nova to do it."""

    @property
    def target(self) -> str:
        """Tells one Placement from another. It is empty if there is none."""
        given = self.model_extra or {}
        places = given.get("endpoint"), given.get("auth_url"), self.endpoint_override, self.region_name, self.auth_type
        return " ".join(filter(None, places))


SECTIONS = {"placement": Placement, "linux_bridge": Offer}
