"""The text of dnsmasq's files for one network. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network, ip_address, ip_network
from pathlib import Path

from netmuster.extensions import Attachment, Dnsmasq, StaticRoute, Subnet, changed_keys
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
    leases: Mapping[str, Lease]  # By id.
    additions: Sequence[DhcpAddition] = ()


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


class Roster:
    """What dnsmasq reads again on a signal. It keeps each lease's lines, so that one more costs only its own."""

    def __init__(self, subnets: Sequence[Subnet], domain: str) -> None:
        self.subnets = subnets
        self._by_id = {subnet.id: subnet for subnet in subnets}
        self._domain = domain
        self._leases: Mapping[str, Lease] = {}
        self._hosts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._in_options: dict[str, Lease] = {}

    def update(self, leases: Mapping[str, Lease]) -> dict[str, str]:
        """Returns `holders` of those that are new or have changed."""
        changed, self._leases = sorted(changed_keys(self._leases, leases)), leases
        for id in changed:
            for by_id in (self._hosts, self._names, self._in_options):
                by_id.pop(id, None)
            if lease := leases.get(id):
                self._hosts[id] = Dnsmasq.file_of(list(self._host_lines(lease)))
                self._names[id] = Dnsmasq.file_of(list(self._name_lines(lease)))
                if lease.is_replica or lease.options:
                    self._in_options[id] = lease
        return self.holders(leases[id] for id in changed if id in leases)

    def holders(self, leases: Iterable[Lease]) -> dict[str, str]:
        """By address, the MAC."""
        return {address: lease.mac for lease in leases for _, address in self._addresses(lease)}

    def files(self, service: Service) -> dict[str, str]:
        """Sorted, so that they do not depend on the order in which the leases came."""
        ids, added = sorted(self._hosts), (pair for each in service.additions for pair in each.names)
        # These go first, since an address's first name is the answer to a reverse query.
        names = [f"{address} {name}" for name, address in added if is_host_name(name) and _is_address(address)]
        return {
            "hosts": "".join(map(self._hosts.__getitem__, ids)),
            "names": Dnsmasq.file_of(names) + "".join(map(self._names.__getitem__, ids)),
            "options": options(replace(service, leases=dict(sorted(self._in_options.items())))),
        }

    def _addresses(self, lease: Lease) -> Iterator[tuple[Subnet, str]]:
        return ((self._by_id[ip.subnet_id], ip.ip_address) for ip in lease.fixed_ips if ip.subnet_id in self._by_id)

    def _host_lines(self, lease: Lease) -> Iterator[str]:
        tag = f"set:{lease.id}," if lease.options else ""
        for subnet, address in self._addresses(lease):
            if subnet.version == 4:
                yield f"{lease.mac},{tag}{_host_name(address)},{address}"
            elif subnet.address_mode in (None, "dhcpv6-stateful"):
                yield f"{lease.mac},tag:dhcpv6,{tag}[{address}]"

    def _name_lines(self, lease: Lease) -> Iterator[str]:
        for _, address in self._addresses(lease):
            yield f"{address} {_host_name(address)}.{self._domain} {_host_name(address)}"


def options(service: Service) -> str:
    """Where two lines give a guest the same option, dnsmasq takes the later."""
    replicas = defaultdict[str, list[str]](list)
    for ip in (ip for lease in service.leases.values() if lease.is_replica for ip in lease.fixed_ips):
        replicas[ip.subnet_id].append(ip.ip_address)
    shortcuts = _shortcuts(service.subnets)
    routes = [route for each in service.additions for route in each.routes if _is_ipv4_route(route)]
    added = [it for each in service.additions for it in each.options if option_number(it.opt_name, it.ip_version)]
    lines, extras = list[str](), list[str]()
    for subnet in service.subnets:
        lines += (f"tag:{subnet.id},{it}" for it in _subnet_options(subnet, replicas[subnet.id], routes, shortcuts))
        extras += (f"tag:{subnet.id},{_extra_option(it)}" for it in added if it.ip_version == subnet.version)
    extras += (
        f"tag:{lease.id},{_extra_option(option)}" for lease in service.leases.values() for option in lease.options
    )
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
