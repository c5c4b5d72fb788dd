"""How many groups and rules a project may have."""

from netmuster.extensions import Section


class SecurityGroupQuotas(Section):
    quota_security_group: int | None = None
    """Security groups."""
    quota_security_group_rule: int = 10_000
    """Rules, in all of a project's security groups together."""
    quota_address_group: int = 100
    """Address groups."""


SECTIONS = {"quotas": SecurityGroupQuotas}
