"""The settings of security groups."""

from typing import Annotated

from pydantic import Field

from netmuster.extensions import Section


class SecurityGroupSettings(Section):
    connections_per_project: Annotated[int, Field(ge=1, le=2**24)] | None = None
    """Host: how many connections one project's guests may have opened here, and how many to them.

    By default, an eighth of the kernel's nf_conntrack_max.
    """


SECTIONS = {"securitygroup": SecurityGroupSettings}
