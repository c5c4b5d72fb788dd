"""How to reach Nova, and how it is to plug ports."""

from typing import Annotated, Literal

from netmuster.extensions import CommaSeparated, ServiceAccount


class Nova(ServiceAccount):
    vif_type: Literal["tap", "bridge"] = "tap"
    """How Nova plugs its ports. bridge is for Nova 27 to 29 with libvirt 9.5 or later, which cannot use tap."""
    valid_interfaces: Annotated[tuple[str, ...], CommaSeparated] = ("internal", "public")
    """Which of its endpoints to use, in order."""
    endpoint_type: Literal["public", "internal", "admin"] | None = None
    """Neutron's way to name just one."""
    endpoint_override: str | None = None
    """A URL to use in place of the catalog's."""

    @property
    def is_configured(self) -> bool:
        return bool(self.auth_type or {"auth_url", "endpoint"} & (self.model_extra or {}).keys())

    @property
    def interfaces(self) -> list[str]:
        return [self.endpoint_type] if self.endpoint_type else list(self.valid_interfaces)


SECTIONS = {"nova": Nova}
