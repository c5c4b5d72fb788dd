"""The text of the server's file of guests. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv6Address
from uuid import NAMESPACE_OID, uuid5

from netmuster.extensions import Subnet, changed_keys
from netmuster.services.dhcp.agent.dhcpv6 import guests, wire
from netmuster.services.dhcp.agent.dhcpv6.guests import Setting
from netmuster.services.dhcp.agent.service import MOST_SERVERS, Service, keyed, name_servers
from netmuster.services.dhcp.model import DhcpOption, Lease
from netmuster.services.dhcp.option_names import RESERVED
from netmuster.services.dhcp.option_values import ADDRESSES, DOMAINS, encode_v6
from netmuster.services.dhcp.settings import ENDLESS, DhcpSettings

_DUID_OF_A_UUID = b"\0\4"
_LONGEST_OPTION = 1024


class Roster:
    """It keeps each lease's line, so that one more costs only its own."""

    def __init__(self) -> None:
        self._basis: object = None
        self._leases: Mapping[str, Lease] = {}
        self._lines: dict[str, str] = {}

    def text(self, service: Service, settings: DhcpSettings) -> str | None:
        """None if there is nothing to serve."""
        subnets = {subnet.id: subnet for subnet in service.subnets_of(6)}
        if not _has_work(service, subnets.values()):
            return None
        replicas = service.replica_addresses()
        # A SLAAC guest that asks is told of the same name servers as its advertisements have.
        servers = {id: name_servers(it, [] if _is_slaac(it) else sorted(replicas[id])) for id, it in subnets.items()}
        own = next((ip.ip_address for ip in service.attachment.port.fixed_ips if ip.subnet_id in subnets), "::")
        if self._basis != (basis := (subnets, servers, own, domain := service.naming.domain)):
            self._basis, self._leases, self._lines = basis, {}, {}
        for id in changed_keys(self._leases, service.leases):
            self._lines.pop(id, None)
            if lease := service.leases.get(id):
                self._lines[id] = _line(lease, subnets, servers, own, domain)
        self._leases = service.leases

        # The replicas have one name, so that each answers what a guest asks of any.
        server_id = _DUID_OF_A_UUID + uuid5(NAMESPACE_OID, service.attachment.network.id).bytes
        seconds = wire.FOR_EVER if settings.dhcp_lease_duration == ENDLESS else settings.dhcp_lease_duration
        first = guests.first_line(server_id, seconds, list(_settings(service.added_options(), own)))
        return first + "".join(map(self._lines.__getitem__, sorted(self._lines)))


def _has_work(service: Service, subnets: Iterable[Subnet]) -> bool:
    are_slaac = list(map(_is_slaac, subnets))
    if not are_slaac or not all(are_slaac):
        return bool(are_slaac)
    own = (option for lease in service.leases.values() for option in lease.options)
    return any(option.ip_version == 6 for option in (*own, *service.added_options()))


def _mode(subnet: Subnet) -> str:
    return subnet.address_mode or subnet.ra_mode or "dhcpv6-stateful"


def _is_slaac(subnet: Subnet) -> bool:
    return _mode(subnet) == "slaac"


def _line(
    lease: Lease, subnets: Mapping[str, Subnet], servers: Mapping[str, Sequence[str]], own: str, domain: str
) -> str:
    addresses = defaultdict[str, list[bytes]](list)
    for ip in lease.fixed_ips:
        if ip.subnet_id in subnets:
            addresses[ip.subnet_id].append(IPv6Address(ip.ip_address).packed)
    if not addresses:
        return ""
    pools = [pool for id, pool in addresses.items() if _mode(subnets[id]) == "dhcpv6-stateful"]
    named = list(dict.fromkeys(server for id in addresses for server in servers[id]))[:MOST_SERVERS]
    defaults = [DhcpOption(str(wire.DNS_SERVERS), ",".join(named), 6)]
    if not all(_is_slaac(subnets[id]) for id in addresses):
        defaults.append(DhcpOption(str(wire.DOMAIN_SEARCH), domain, 6))
    return guests.guest_line(lease.mac, pools, list(_settings(defaults, own)), list(_settings(lease.options, own)))


def _settings(options: Iterable[DhcpOption], own: str) -> Iterator[Setting]:
    for key, value in keyed(options, 6).items():
        with suppress(ValueError):  # One option must not cost the network its DHCP.
            body = encode_v6(key.number, value, own)
            is_withheld = not body and key.number in ADDRESSES[6] | DOMAINS[6]  # Clients reject an empty list.
            if key.number not in RESERVED[6] and len(body) <= _LONGEST_OPTION:
                yield key.number, key.for_ipxe, None if is_withheld else body
