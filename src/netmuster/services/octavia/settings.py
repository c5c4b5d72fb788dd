"""The settings of Octavia's API."""

from netmuster.extensions import Section


class OctaviaQuotas(Section):
    quota_loadbalancer: int = 50
    """Load balancers. Each is a haproxy on two hosts."""
    quota_listener: int | None = None
    """Their listeners."""
    quota_loadbalancer_pool: int | None = None
    """Their pools."""
    quota_loadbalancer_member: int | None = None
    """Those pools' members."""
    quota_healthmonitor: int | None = None
    """Those pools' health monitors."""
    quota_l7policy: int | None = None
    """L7 policies."""
    quota_l7rule: int | None = None
    """L7 rules."""


SECTIONS = {"quotas": OctaviaQuotas}
