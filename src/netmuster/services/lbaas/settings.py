"""The load balancers' settings."""

from netmuster.extensions import Section


class LbaasSettings(Section):
    allow_automatic_lbaas_agent_failover: bool = True
    """Server: with false, pools have no standbys, and only a fence, an eviction or a drain moves them."""


class LbaasQuotas(Section):
    quota_pool: int | None = None
    """Load balancers' pools."""
    quota_vip: int | None = None
    """Their VIPs."""
    quota_member: int | None = None
    """Their members."""
    quota_health_monitor: int | None = None
    """Their health monitors."""


SECTIONS = {"DEFAULT": LbaasSettings, "quotas": LbaasQuotas}
