"""The metadata proxy's settings."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from netmuster.extensions import NetmusterError, Section, Settings
from netmuster.services.metadata.model import MetadataService

_THIS_HOST = "127.0.0.1"


class Upstream(Section):
    metadata_proxy_shared_secret: str = ""
    """Server: the secret that the metadata service shares. Until it is set there is no proxy. A host's own value wins
    there, as it does for the next three."""
    nova_metadata_host: str = Field(default=_THIS_HOST, pattern=r"^[A-Za-z0-9.:_-]{1,253}$")
    """The name or address at which the hosts of routers and DHCP reach that service."""
    nova_metadata_port: int = Field(default=8775, ge=1, le=65535)
    """Its port."""
    nova_metadata_protocol: Literal["http", "https"] = "http"
    """http or https."""
    auth_ca_cert: Path | None = None
    """Host: the CA that signed that service's certificate. By default, the system's."""


class Metadata(Section):
    address: IPv4Address = IPv4Address("169.254.169.254")
    """Server: the address that guests call, on port 80. A host's own value wins there."""

    @field_validator("address")
    @classmethod
    def _is_for_one_machine(cls, address: IPv4Address) -> IPv4Address:
        if address.is_loopback or address.is_multicast or address.is_unspecified or address.is_reserved:
            raise ValueError("a guest cannot call it")
        return address


def service_of(settings: Settings, fleet: MetadataService | None = None) -> MetadataService:
    """What these settings give, and the fleet's values for the rest."""
    upstream, own = settings.section("DEFAULT", Upstream), settings.section("metadata", Metadata)
    given = upstream.model_fields_set | own.model_fields_set
    is_on = bool(upstream.metadata_proxy_shared_secret or (fleet and fleet.is_on))
    if upstream.nova_metadata_host != _THIS_HOST and not is_on:
        origin = settings.origin("DEFAULT", "nova_metadata_host")
        raise NetmusterError(f"{origin} needs metadata_proxy_shared_secret, beside it or on the server.")
    return MetadataService(
        "fleet",
        fleet.address if fleet and "address" not in given else str(own.address),
        fleet.protocol if fleet and "nova_metadata_protocol" not in given else upstream.nova_metadata_protocol,
        fleet.host if fleet and "nova_metadata_host" not in given else upstream.nova_metadata_host,
        fleet.port if fleet and "nova_metadata_port" not in given else upstream.nova_metadata_port,
        is_on,
    )


SECTIONS = {"DEFAULT": Upstream, "metadata": Metadata}
