"""The text of dnsmasq's files for one network. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, ip_address, ip_network
from pathlib import Path

from netmuster.extensions import Attachment, Dnsmasq, StaticRoute, Subnet
from netmuster.services.dhcp.model import DhcpAddition, DhcpOption, Lease, is_address_list, is_host_name, option_number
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
    additions: Sequence[DhcpAddition] = ()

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
    return Dnsmasq.file_of(lines)


def hosts(service: Service) -> str:
    lines = []
    for lease, subnet, address in service.addresses():
        tag = f"set:{lease.id}," if lease.options else ""
        if subnet.version == 4:
            lines.append(f"{lease.mac},{tag}{_host_name(address)},{address}")
        elif subnet.address_mode in (None, "dhcpv6-stateful"):
            lines.append(f"{lease.mac},tag:dhcpv6,{tag}[{address}]")
    return Dnsmasq.file_of(lines)


def names(service: Service, settings: DhcpSettings) -> str:
    named = ((address, _host_name(address)) for _, _, address in service.addresses())
    lines = [f"{address} {name}.{settings.dns_domain} {name}" for address, name in named]
    added = (pair for each in service.additions for pair in each.names)
    # First, since an address's first name is the answer to a reverse query.
    return Dnsmasq.file_of([*(f"{to} {name}" for name, to in added if is_host_name(name) and _is_address(to)), *lines])


def options(service: Service) -> str:
    """Where two lines give a guest the same option, dnsmasq takes the later."""
    replicas = defaultdict[str, list[str]](list)
    for ip in (ip for lease in service.leases if lease.is_replica for ip in lease.fixed_ips):
        replicas[ip.subnet_id].append(ip.ip_address)
    shortcuts = _shortcuts(service.subnets)
    routes = [route for each in service.additions for route in each.routes if _is_ipv4_route(route)]
    added = [it for each in service.additions for it in each.options if option_number(it.opt_name, it.ip_version)]
    lines, extras = list[str](), list[str]()
    for subnet in service.subnets:
        lines += (f"tag:{subnet.id},{it}" for it in _subnet_options(subnet, replicas[subnet.id], routes, shortcuts))
        extras += (f"tag:{subnet.id},{_extra_option(it)}" for it in added if it.ip_version == subnet.version)
    extras += (f"tag:{lease.id},{_extra_option(option)}" for lease in service.leases for option in lease.options)
    return Dnsmasq.file_of([*lines, *filter(Dnsmasq.fits, extras)])  # One option must not cost the network its DHCP.


def _subnet_options(
    subnet: Subnet, replicas: Sequence[str], added: Sequence[StaticRoute], shortcuts: Mapping[str, int]
) -> Iterator[str]:
    chosen = [address for address in subnet.dns if (":" in address) == (subnet.version == 6)]
    servers = [address for address in chosen or replicas if address not in (_ON_LINK, "::")][:_MOST_SERVERS]
    if subnet.version == 6:
        yield ",".join(["option6:dns-server", *(f"[{address}]" for address in servers)])
        return
    yield ",".join(["option:dns-server", *servers])
    yield ",".join(["option:router", *filter(None, [subnet.gateway])])

    if routes := _routes(subnet, added, shortcuts):
        yield "option:classless-static-route," + ",".join(f"{to},{via}" for to, via in routes.items())


def _routes(subnet: Subnet, added: Sequence[StaticRoute], shortcuts: Mapping[str, int]) -> dict[str, str]:
    # A client that is given routes ignores the router option.
    default = {"0.0.0.0/0": subnet.gateway} if subnet.gateway else {}
    cidr = ip_network(subnet.cidr)
    is_off_subnet = subnet.gateway and not ip_network(subnet.gateway).overlaps(cidr)
    routes = {f"{subnet.gateway}/32": _ON_LINK} if is_off_subnet else {}
    routes |= {route.destination: route.nexthop for route in subnet.routes}
    # The rest are given while there is room, since dnsmasq drops an option whole if it is too long.
    room = _ROOM - sum(map(_size, [*default, *routes]))
    for route in added:
        if ip_address(route.nexthop) in cidr and route.destination not in routes and _size(route.destination) <= room:
            routes[route.destination] = route.nexthop
            room -= _size(route.destination)
    on_link = {}
    for other, size in shortcuts.items():
        if other != subnet.cidr and size <= room:
            on_link[other] = _ON_LINK
            room -= size
    routes = on_link | routes
    return routes and routes | {to: via for to, via in default.items() if to not in routes}


def _shortcuts(subnets: Sequence[Subnet]) -> dict[str, int]:
    """The ranges that guests of the other subnets may be told are on their link, with the size of each route.

    Of each size it has only as many as could ever fit, so that a subnet's cost does not grow with their number.
    """
    counts, shortcuts = Counter[int](), {}
    for cidr in (subnet.cidr for subnet in subnets if subnet.version == 4):
        counts[size := _size(cidr)] += 1
        if counts[size] <= _ROOM // size + 1:
            shortcuts[cidr] = size
    return shortcuts


def _size(destination: str) -> int:
    """Of a route in the option, in bytes."""
    return 5 + (ip_network(destination).prefixlen + 7) // 8


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        return "%" not in text and bool(ip_address(text))
    return False


def _is_ipv4_route(route: StaticRoute) -> bool:
    with suppress(ValueError):
        return str(IPv4Network(route.destination)) == route.destination and bool(IPv4Address(route.nexthop))
    return False


def _extra_option(option: DhcpOption) -> str:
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
