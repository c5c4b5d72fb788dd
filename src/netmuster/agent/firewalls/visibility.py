"""Whether the host's own rules are shown what its bridges carry."""

from functools import cache

from netmuster.agent.firewalls.survey import BR_NETFILTER, has_br_netfilter
from netmuster.agent.linux import programs

TRACKING = 'table bridge t { chain c { ct direction reply meta ibrname "t"; }; }'


def shown_versions() -> list[int]:
    """Those of IP in which they are."""
    if not has_br_netfilter():
        return []
    sysctls = {4: "bridge-nf-call-iptables", 6: "bridge-nf-call-ip6tables"}
    # Without tracking of its own, a bridge with security groups is shown whatever the sysctl says.
    return [it for it, name in sysctls.items() if int((BR_NETFILTER / name).read_text()) or not _tracks()]


@cache
def _tracks() -> bool:
    try:
        programs.run("nft", "--check", TRACKING)
    except programs.ProgramFailed:
        return False
    return True
