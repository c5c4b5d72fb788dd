"""A new network namespace starts with the host's own sysctls for devices, which suit the host and not a service."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from netmuster.agent.linux import netns

# The kernel's own defaults, for those that decide which packets pass. Hardening guides, Docker and Kubernetes set them.
_IPV4_OFF = (
    *("rp_filter", "arp_filter", "arp_ignore", "arp_announce", "arp_accept", "drop_gratuitous_arp"),
    *("proxy_arp", "proxy_arp_pvlan", "accept_local", "route_localnet", "accept_source_route", "bc_forwarding"),
    *("drop_unicast_in_l2_multicast", "ignore_routes_with_linkdown", "log_martians", "forwarding"),
)
# These are inherited only where `devconf_inherit_init_net` says so.
_IPV6_OFF = ("disable_ipv6", "addr_gen_mode", "proxy_ndp", "drop_unsolicited_na", "forwarding")
_OFF = {"ipv4": _IPV4_OFF, "ipv6": _IPV6_OFF}


def undo(own: Collection[str], devices: Sequence[str]) -> None:
    """In the calling thread's namespace. `own` are about to be set, and must not pass through another value."""
    for version, names in _OFF.items():
        for name in names:
            *of_devices, of_all, default = (f"{version}/conf/{each}/{name}" for each in (*devices, "all", "default"))
            # These reach every device, so to set one back would undo what its owner has set there.
            if default in own or (name == "forwarding" and (of_all in own or f"{version}/ip_forward" in own)):
                continue
            # The default goes last, since it is how the next run knows that the devices have inherited something.
            keys = [*of_devices, of_all, default] if _is_set(default) else [of_all] if _is_set(of_all) else []
            netns.set_sysctls({key: "0" for key in keys if key not in own})


def _is_set(key: str) -> bool:
    with suppress(FileNotFoundError):  # A kernel may lack IPv6.
        return Path("/proc/sys/net", key).read_bytes() != b"0\n"
    return False
