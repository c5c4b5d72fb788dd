"""The firewall's settings."""

from netmuster.extensions import Section


class FirewallQuotas(Section):
    quota_firewall_group: int | None = None
    """Firewall groups."""
    quota_firewall_policy: int | None = None
    """Firewall policies."""
    quota_firewall_rule: int | None = None
    """Firewall rules."""


SECTIONS = {"quotas": FirewallQuotas}
