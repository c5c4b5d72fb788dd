"""The text of dnsmasq's files for one network. No I/O."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path

from netmuster.extensions.agent.dnsmasq import file_of, fits
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.wanted import Subnet
from netmuster.services.dhcp.model import DhcpOption, Lease, is_address_list, option_number
from netmuster.services.dhcp.settings import DhcpSettings

_ROOM = 190  # Bytes for routes in a 576-byte reply, beside the other options.
_ON_LINK = "0.0.0.0"
_MOST_SERVERS = 16  # Replicas may have hundreds of addresses, which neither a line nor an option holds.
# Addresses, prefixes, numbers, hex strings and domain names. Anything else is quoted, and so is only ever a string.
_PLAIN_WORD = re.compile(r"[0-9a-fA-F.:/]+|\[[0-9a-fA-F:]+\]|[\w.-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Service:
    attachment: Attachment
    subnets: Sequence[Subnet]  # Those with DHCP on.
    leases: Sequence[Lease]

    def addresses(self) -> Iterator[tuple[Lease, Subnet, str]]:
        subnets = {subnet.id: subnet for subnet in self.subnets}
        for lease in self.leases:
            for ip in lease.fixed_ips:
                if ip.subnet_id in subnets:
                    yield lease, subnets[ip.subnet_id], ip.ip_address


def configuration(service: Service, settings: DhcpSettings, folder: Path) -> str:
    """What dnsmasq reads only when it starts."""
    lines = [
        "no-hosts",
        "no-resolv",
        "local-service",
        "no-ping",
        # Every address is fixed, so there is nothing to remember: a new dnsmasq renews whatever the old one gave.
        "leasefile-ro",
        "dhcp-authoritative",
        "dhcp-lease-max=1000000",
        "dhcp-ignore=tag:!known,tag:!dhcpv6",  # A physical network may have other clients, and another server.
        "dhcp-ignore-names",
        f"dhcp-hostsfile={folder}/hosts",
        f"dhcp-optsfile={folder}/options",
        f"addn-hosts={folder}/names",
        f"domain={settings.dns_domain}",
        f"local=/{settings.dns_domain}/",
        f"dhcp-option-force=option:mtu,{service.attachment.network.mtu}",
        *(f"server={address}" for address in settings.dnsmasq_dns_servers),
    ]
    for subnet in service.subnets:
        cidr = ip_network(subnet.cidr)
        size = cidr.netmask if subnet.version == 4 else max(cidr.prefixlen, 64)  # It takes no range wider than a /64.
        if subnet.address_mode != "slaac":
            lines.append(
                f"dhcp-range=set:{subnet.id},{cidr.network_address},static,{size},{settings.dhcp_lease_duration}s"
            )
    return file_of(lines)


def hosts(service: Service) -> str:
    lines = []
    for lease, subnet, address in service.addresses():
        tag = f"set:{lease.id}," if lease.options else ""
        if subnet.version == 4:
            lines.append(f"{lease.mac},{tag}{_host_name(address)},{address}")
        elif subnet.address_mode in (None, "dhcpv6-stateful"):
            lines.append(f"{lease.mac},tag:dhcpv6,{tag}[{address}]")
    return file_of(lines)


def names(service: Service, settings: DhcpSettings) -> str:
    named = ((address, _host_name(address)) for _, _, address in service.addresses())
    return file_of([f"{address} {name}.{settings.dns_domain} {name}" for address, name in named])


def options(service: Service) -> str:
    lines = [f"tag:{subnet.id},{option}" for subnet in service.subnets for option in _subnet_options(service, subnet)]
    own = (f"tag:{lease.id},{_port_option(option)}" for lease in service.leases for option in lease.options)
    return file_of([*lines, *filter(fits, own)])  # One port's option must not cost the others their DHCP.


def _subnet_options(service: Service, subnet: Subnet) -> Iterator[str]:
    replicas = [address for lease, on, address in service.addresses() if lease.is_replica and on is subnet]
    chosen = [address for address in subnet.dns if (":" in address) == (subnet.version == 6)]
    servers = [address for address in chosen or replicas if address not in (_ON_LINK, "::")][:_MOST_SERVERS]
    if subnet.version == 6:
        yield ",".join(["option6:dns-server", *(f"[{address}]" for address in servers)])
        return
    yield ",".join(["option:dns-server", *servers])
    yield ",".join(["option:router", *filter(None, [subnet.gateway])])

    if routes := _routes(service, subnet):
        yield "option:classless-static-route," + ",".join(f"{to},{via}" for to, via in routes.items())


def _routes(service: Service, subnet: Subnet) -> dict[str, str]:
    # A client that is given routes ignores the router option.
    default = {"0.0.0.0/0": subnet.gateway} if subnet.gateway else {}
    is_off_subnet = subnet.gateway and not ip_network(subnet.gateway).overlaps(ip_network(subnet.cidr))
    routes = {f"{subnet.gateway}/32": _ON_LINK} if is_off_subnet else {}
    routes |= {route.destination: route.nexthop for route in subnet.routes}
    # The network's other subnets get shortcuts while there is room; dnsmasq drops an option whole if it is too long.
    shortcuts: dict[str, str] = {}
    for other in service.subnets:
        if other.version == 4 and other is not subnet and _size([*default, *routes, *shortcuts, other.cidr]) <= _ROOM:
            shortcuts[other.cidr] = _ON_LINK
    routes = shortcuts | routes
    return routes and routes | {to: via for to, via in default.items() if to not in routes}


def _size(destinations: list[str]) -> int:
    return sum(5 + (ip_network(each).prefixlen + 7) // 8 for each in destinations)


def _port_option(option: DhcpOption) -> str:
    number, value = option_number(option.opt_name, option.ip_version), option.opt_value
    words = [word.strip() for word in value.split(",")]
    if option.ip_version == 6:
        words = [
            f"[{word}]" if re.fullmatch(r"[0-9a-fA-F:]+", word) and is_address_list(word, 6) else word for word in words
        ]
    if all(map(_PLAIN_WORD.fullmatch, words)) and not _only_looks_like_addresses(words, option.ip_version):
        value = ",".join(words)
    elif value:
        value = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return ",".join(filter(None, [f"option6:{number}" if option.ip_version == 6 else str(number), value]))


def _only_looks_like_addresses(words: list[str], version: int) -> bool:
    """Such as 1.2, which dnsmasq would try to read as an address, and then leave out."""
    text = ",".join(words)
    if version == 4:
        looks_so = re.fullmatch(r"[0-9]*[.,/][0-9.,/]*", text)
    else:
        looks_so = re.fullmatch(r"(?=.*:)[0-9a-fA-F:]*[.,\[][0-9a-fA-F:.,\[\]]*", text)
    return bool(looks_so) and not is_address_list(text, version, with_prefixes=version == 4)


def _host_name(address: str) -> str:
    return "host-" + re.sub(r"[.:]", "-", address).rstrip("-")
