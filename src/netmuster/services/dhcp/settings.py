"""DHCP's settings."""

from pydantic import Field, field_validator

from netmuster.extensions import Section

ENDLESS = -1


class DhcpSettings(Section):
    allow_automatic_dhcp_failover: bool = True
    """Server: with false, a network's DHCP has no standby, and only a fence, an eviction or a drain moves it."""
    dhcp_agents_per_network: int = Field(default=1, ge=1, le=100)
    """Server: DHCP replicas. Raising it adds replicas at the next start; lowering it removes none."""
    dhcp_lease_duration: int = Field(default=86400, lt=2**31)
    """Host: seconds, at least 120, or -1 for leases that never end."""

    @field_validator("dhcp_lease_duration")
    @classmethod
    def _is_long_enough(cls, seconds: int) -> int:
        if seconds < 120 and seconds != ENDLESS:
            raise ValueError("it must be at least 120, or -1 for leases that never end")
        return seconds


SECTIONS = {"DEFAULT": DhcpSettings}
