"""The text of dnsmasq's files for one network, where it serves DNS and IPv4's DHCP. No I/O."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network, ip_address, ip_network
from pathlib import Path

from msgspec import structs

from netmuster.extensions import Dnsmasq, NftChain, NftTable, StaticRoute, Subnet, changed_keys
from netmuster.services.dhcp import option_values as values
from netmuster.services.dhcp.agent.service import Service, keyed, name_servers
from netmuster.services.dhcp.model import DhcpOption, Lease, is_host_name
from netmuster.services.dhcp.option_names import OptionKey
from netmuster.services.dhcp.settings import ENDLESS, DhcpSettings

_ROOM = 190  # Bytes for routes in a 576-byte reply, beside the other options.
_ON_LINK, _EVERYWHERE = "0.0.0.0", "0.0.0.0/0"
_ROUTER = 3
_LISTS = {*values.DOMAINS[4], values.SIP_SERVERS}  # Of names.
# Addresses, prefixes, numbers, hex strings and domain names. Anything else is quoted, and so is only ever a string.
_PLAIN_WORD = re.compile(r"[0-9a-fA-F.:/]+|[\w.-]+", re.ASCII)
_NO_HOST_NAME = re.compile(r"|.*\..*|ignore|infinite|\d+[smhdw]?")  # dnsmasq would read these as something else.
_CONDITIONS = {None: "", True: "tag:ipxe,", False: "tag:!ipxe,"}

# Only an authoritative dnsmasq renews a lease that it has no record of. But it also refuses a request that names
# another server, such as another replica, and its NAK may be the first answer that the guest hears.
# A NAK's type, server and reason come first among its options. Older kernels read from no byte beyond the 255th.
_IS_NAK = f"@th,{248 * 8},24 0x350106"
_REASON = b"\x38\x0fwrong server"
_IS_FOR_ANOTHER = f"@th,{255 * 8},128 & 0x{'ff' * len(_REASON)} == 0x{_REASON.hex()}"
RULES = NftTable(
    chains={
        "replies": NftChain(
            [f"udp sport 67 {_IS_NAK} {_IS_FOR_ANOTHER} drop"], "type filter hook output priority filter"
        )
    }
)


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
        "dhcp-ignore=tag:!known",  # A physical network may have other clients, and another server.
        "dhcp-ignore-names",
        "dhcp-match=set:ipxe,175",
        "dhcp-userclass=set:ipxe,iPXE",
        f"dhcp-hostsfile={folder}/hosts",
        f"dhcp-optsfile={folder}/options",
        f"addn-hosts={folder}/names",
        f"domain={service.naming.domain}",
        "no-negcache",  # The name may be about to be given to a port on another network.
        "strict-order",
        f"dhcp-option-force=option:mtu,{service.attachment.network.mtu}",
        *(f"server={address}" for address in service.naming.forwarders),
    ]
    duration = "infinite" if settings.dhcp_lease_duration == ENDLESS else f"{settings.dhcp_lease_duration}s"
    for subnet in service.subnets_of(4):
        cidr = ip_network(subnet.cidr)
        lines.append(f"dhcp-range=set:{subnet.id},{cidr.network_address},static,{cidr.netmask},{duration}")
    return Dnsmasq.file_of(lines)


class Roster:
    """What dnsmasq reads again on a signal. It keeps each lease's lines, so that one more costs only its own."""

    def __init__(self, subnets: Sequence[Subnet], domain: str) -> None:
        self.subnets = subnets
        self._by_id = {subnet.id: subnet for subnet in subnets}
        self.domain = domain
        self._leases: Mapping[str, Lease] = {}
        self._labels: Mapping[str, str] = {}
        self._hosts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._in_options: dict[str, Lease] = {}

    def update(self, leases: Mapping[str, Lease], labels: Mapping[str, str]) -> dict[str, str]:
        """Returns `holders` of those that are new or have changed."""
        changed = sorted({*changed_keys(self._leases, leases), *changed_keys(self._labels, labels)})
        self._leases, self._labels = leases, labels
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
        """By IPv4 address, the MAC."""
        return {address: lease.mac for lease in leases for it, address in self._addresses(lease) if it.version == 4}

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
        own = keyed(lease.options, 4)
        tag = f"set:{lease.id}," if own else ""
        seconds = values.seconds_in(own.get(values.LEASE_TIME, ""))
        label = self._labels.get(lease.id, "")
        for subnet, address in self._addresses(lease):
            if subnet.version == 4:
                name = _host_name(address) if _NO_HOST_NAME.fullmatch(label) else label
                yield f"{lease.mac},{tag}{name},{address}{f',{seconds}' if seconds else ''}"

    def _name_lines(self, lease: Lease) -> Iterator[str]:
        """A label with a dot is not given alone, or a port could take any outside name."""
        for _, address in self._addresses(lease):
            labels = [*filter(None, [self._labels.get(lease.id)]), _host_name(address)]
            names = [*(f"{label}.{self.domain}" for label in labels), *(it for it in labels if "." not in it)]
            yield " ".join([address, *names])


def options(service: Service) -> str:
    """Where two lines give a guest the same option, dnsmasq takes the later."""
    subnets, replicas = service.subnets_of(4), service.replica_addresses()
    shortcuts = _shortcuts(subnets)
    routes = [route for each in service.additions for route in each.routes if _is_ipv4_route(route)]
    added, by_id = list(_extra_options(service.added_options())), {subnet.id: subnet for subnet in subnets}
    lines, extras = list[str](), list[str]()
    for subnet in subnets:
        lines += (f"tag:{subnet.id},{it}" for it in _subnet_options(subnet, replicas[subnet.id], routes, shortcuts))
        rerouted = _rerouted(subnet, service.added_options(), routes, shortcuts)
        extras += (f"tag:{subnet.id},{it}" for it in (*rerouted, *added))
    for lease in service.leases.values():
        for id in sorted({ip.subnet_id for ip in lease.fixed_ips} & by_id.keys()):
            extras += (f"tag:{lease.id},tag:{id},{it}" for it in _rerouted(by_id[id], lease.options, routes, shortcuts))
        extras += (f"tag:{lease.id},{it}" for it in _extra_options(lease.options))
    return Dnsmasq.file_of([*lines, *filter(Dnsmasq.fits, extras)])  # One option must not cost the network its DHCP.


def _subnet_options(
    subnet: Subnet, replicas: Sequence[str], added: Sequence[StaticRoute], shortcuts: Mapping[str, int]
) -> Iterator[str]:
    yield ",".join(["option:dns-server", *name_servers(subnet, replicas)])
    yield ",".join(["option:router", *filter(None, [subnet.gateway])])

    if routes := _routes(subnet, added, shortcuts):
        yield _route_option(routes)


def _rerouted(
    subnet: Subnet, options: Iterable[DhcpOption], added: Sequence[StaticRoute], shortcuts: Mapping[str, int]
) -> Iterator[str]:
    """The subnet's routes for guests that have a router option of their own, which those would overrule."""
    for key, value in keyed(options, 4).items():
        if key.number == _ROUTER and (not value or values.is_address_list(value, 4)):
            others = tuple(route for route in subnet.routes if route.destination != _EVERYWHERE)
            own = structs.replace(subnet, gateway=values.words_of(value)[0] or None, routes=others)
            yield _CONDITIONS[key.for_ipxe] + _route_option(_routes(own, added, shortcuts))


def _route_option(routes: Mapping[str, str]) -> str:
    return ",".join(["option:classless-static-route", *(f"{to},{via}" for to, via in routes.items())])


def _routes(subnet: Subnet, added: Sequence[StaticRoute], shortcuts: Mapping[str, int]) -> dict[str, str]:
    # A client that is given routes ignores the router option.
    default = {_EVERYWHERE: subnet.gateway} if subnet.gateway else {}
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
    for cidr in (subnet.cidr for subnet in subnets):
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


def _extra_options(options: Iterable[DhcpOption]) -> Iterator[str]:
    for key, value in keyed(options, 4).items():
        if _is_for_the_options_file(key, value):
            yield _CONDITIONS[key.for_ipxe] + ",".join(filter(None, [str(key.number), _as_data(key.number, value)]))


def _is_for_the_options_file(key: OptionKey, value: str) -> bool:
    if key.number == values.NEXT_SERVER:
        return values.is_address_list(value, 4)
    return key.number != values.LEASE_TIME.number and not values.misleads_dnsmasq(key.number, value)


def _as_data(number: int, value: str) -> str:
    words = values.words_of(value)
    is_plain = all(map(_PLAIN_WORD.fullmatch, words)) and not _only_looks_like_addresses(",".join(words))
    # Out of quotes, a text would lose the spaces around its commas, and one such as 1b its last letter.
    is_list = number not in values.TEXTS[4] and (
        number in _LISTS or values.is_address_list(value, 4, with_prefixes=True)
    )
    is_text = re.search(r"\s", value) or (number in values.TEXTS[4] and re.fullmatch(r"[0-9-]*[bsi]", value))
    if is_plain and (is_list or not is_text):
        return ",".join(words)
    return value and '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _only_looks_like_addresses(text: str) -> bool:
    """Such as 1.2, which dnsmasq would try to read as an address, and then leave out."""
    return bool(re.fullmatch(r"[0-9]*[.,/][0-9.,/]*", text)) and not values.is_address_list(text, 4, with_prefixes=True)


def _host_name(address: str) -> str:
    return "host-" + re.sub(r"[.:]", "-", address).rstrip("-")
