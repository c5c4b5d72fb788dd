"""The settings of security groups."""

from typing import Annotated

from pydantic import Field

from netmuster.extensions import Section


class SecurityGroupSettings(Section):
    connections_per_project: Annotated[int, Field(ge=1, le=2**24)] | None = None
    """Host: how many connections one project's guests may have opened here, and how many to them.

    By default, an eighth of the kernel's nf_conntrack_max.
    """


class SecurityGroupQuotas(Section):
    quota_security_group: int | None = None
    """Security groups."""
    quota_security_group_rule: int = 10_000
    """Rules, in all of a project's security groups together."""
    quota_address_group: int = 100
    """Address groups."""


SECTIONS = {"securitygroup": SecurityGroupSettings, "quotas": SecurityGroupQuotas}
