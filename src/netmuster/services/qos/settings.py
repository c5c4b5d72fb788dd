"""The settings of QoS."""

from netmuster.extensions import Section


class QosQuotas(Section):
    quota_policy: int | None = None
    """QoS policies."""


SECTIONS = {"quotas": QosQuotas}
