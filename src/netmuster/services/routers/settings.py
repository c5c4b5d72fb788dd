"""The routers' settings."""

from netmuster.extensions import Section


class RouterSettings(Section):
    allow_automatic_l3agent_failover: bool = True
    """Server: with false, routers have no standbys, and only a fence, an eviction or a drain moves them."""


class RouterQuotas(Section):
    quota_router: int | None = None
    """Routers."""
    quota_floatingip: int | None = None
    """Floating IPs."""


SECTIONS = {"DEFAULT": RouterSettings, "quotas": RouterQuotas}
