"""The load balancers' settings."""

from netmuster.extensions import Section


class LbaasSettings(Section):
    allow_automatic_lbaas_agent_failover: bool = True
    """Server: with false, load balancers have no standbys, and only a fence, eviction or drain moves them."""


class LbaasQuotas(Section):
    quota_pool: int | None = None
    """Pools of LBaaS v1."""
    quota_vip: int | None = None
    """Their VIPs."""
    quota_member: int | None = None
    """Their members."""
    quota_health_monitor: int | None = None
    """Their health monitors."""


SECTIONS = {"DEFAULT": LbaasSettings, "quotas": LbaasQuotas}
