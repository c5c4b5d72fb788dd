"""The routers' settings."""

from netmuster.extensions import Section


class RouterSettings(Section):
    allow_automatic_l3agent_failover: bool = True
    """Server: with false, routers have no standbys, and only a fence, an eviction or a drain moves them."""


class RouterQuotas(Section):
    quota_router: int = 20
    """Routers. Each may take a public address for its gateway."""
    quota_router_route: int | None = None
    """Static routes, on all of a project's routers together."""
    quota_floatingip: int = 50
    """Floating IPs."""
    quota_external_address: int = 50
    """IPv4 addresses that a project's own ports have on other projects' external, flat and VLAN networks."""
    quota_shared_address: int | None = None
    """IPv4 addresses that a project's own ports have on all other networks of other projects."""


SECTIONS = {"DEFAULT": RouterSettings, "quotas": RouterQuotas}
