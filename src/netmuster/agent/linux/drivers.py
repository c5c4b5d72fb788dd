"""Asks the kernel whether it can make a kind of device."""

from functools import cache

from netmuster.agent.linux.programs import ProgramFailed, run
from netmuster.model.errors import NetmusterError

_DRIVERS = {
    "vxlan": ("VXLAN", "vxlan", "vxlan"),
    "gre": ("GRE", "gretap", "ip_gre"),
    "vlan": ("VLAN", "vlan", "8021q"),
    "wireguard": ("WireGuard", "wireguard", "wireguard"),
}
_NO_DRIVER = ("Unknown device type", "Operation not supported")


@cache  # Only a yes is kept, so a module that is installed later is found.
def require(protocol: str) -> None:
    title, kind, module = _DRIVERS[protocol]
    try:
        # This loads the driver, and the kernel then refuses so many queues. So there is never a device to clear away.
        run("ip", "link", "add", "name", "netmuster-probe", "numtxqueues", "99999", "type", kind)
    except ProgramFailed as error:
        if any(words in str(error) for words in _NO_DRIVER):
            raise NetmusterError(f"This host's kernel has no {title}. Install or load its module, {module}.") from None
