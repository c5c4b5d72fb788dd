"""What the hosts of a network's DHCP are told of names. A zone is a network's ports, or a project's floating IPs."""

from netmuster.extensions import Value


class DnsDefaults(Value, frozen=True):
    """From the server's settings."""

    kind = "dns_defaults"
    domain: str
    servers: tuple[str, ...]
    uses_hosts_resolvers: bool


class NetworkZone(Value, frozen=True):
    kind = "dns_zone"
    project_id: str
    domain: str  # Empty for the fleet's.


class Addresses(Value, frozen=True):
    """Of a port or a floating IP."""

    kind = "dns_addresses"
    zone_id: str
    addresses: tuple[str, ...]


class Label(Value, frozen=True):
    """The name of the `Addresses` with the same id, without its zone's domain. A project's zone has no domain."""

    kind = "dns_label"
    zone_id: str
    project_id: str
    text: str


class RouterLink(Value, frozen=True):
    """A router's interface."""

    kind = "dns_link"
    router_id: str
    network_id: str
    brings_names: bool  # Not to another project's network, whose guests would learn and believe the router's.
