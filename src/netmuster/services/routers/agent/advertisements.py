"""The configuration of the dnsmasq that sends a router's IPv6 advertisements. No I/O."""

from ipaddress import ip_network

from netmuster.extensions import Dnsmasq, Interface, Subnet
from netmuster.services.routers.agent.plan import RouterPlan

DNS_PORT = 5354  # Only so that the agent can ask whether it is alive.
# "static" sets the managed flag and gives out nothing.
_MODES = {"slaac": "ra-only", "dhcpv6-stateless": "ra-stateless", "dhcpv6-stateful": "static"}


def advertised(plan: RouterPlan) -> list[tuple[Interface, Subnet]]:
    return [
        (interface, subnet)
        for interface in plan.internal
        if plan.router.up and not interface.attachment.confinement
        for subnet in interface.attachment.subnets.values()
        if subnet.version == 6 and subnet.dhcp
    ]


def configuration(plan: RouterPlan) -> str | None:
    """None where there is nothing to advertise."""
    lines = []
    for interface, subnet in advertised(plan):
        cidr, mode = ip_network(subnet.cidr), _MODES[subnet.ra_mode or subnet.address_mode or "dhcpv6-stateful"]
        if subnet.id in plan.with_options:  # Guests ask for options only if the advertisement says that there are some.
            mode = _MODES["dhcpv6-stateless"]
        servers = "".join(f",[{address}]" for address in subnet.dns if ":" in address)
        lines += [
            f"interface={interface.name}",
            f"ra-param={interface.name},mtu:{interface.attachment.network.mtu},60,1800",
            f"dhcp-range=set:{subnet.id},{cidr.network_address},{mode},{max(cidr.prefixlen, 64)},1d",
            f"dhcp-option=tag:{subnet.id},option6:dns-server{servers}",
        ]
    always = [f"port={DNS_PORT}", "no-hosts", "no-resolv", "cache-size=0", "enable-ra", "quiet-ra", "leasefile-ro"]
    return Dnsmasq.file_of([*always, *lines]) if lines else None
