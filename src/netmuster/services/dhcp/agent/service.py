"""What one network's DHCP is to serve, whichever the IP version."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from netmuster.extensions import Attachment, Subnet
from netmuster.services.dhcp.model import DhcpAddition, DhcpOption, Lease, Naming
from netmuster.services.dhcp.option_names import OptionKey, option_key

MOST_SERVERS = 16  # Replicas may have hundreds of addresses, which neither a line nor an option holds.


@dataclass(frozen=True, slots=True)
class Service:
    attachment: Attachment
    subnets: Sequence[Subnet]  # Those with DHCP on.
    leases: Mapping[str, Lease]  # By id.
    additions: Sequence[DhcpAddition] = ()
    naming: Naming = field(default_factory=Naming)

    def subnets_of(self, version: int) -> list[Subnet]:
        return [subnet for subnet in self.subnets if subnet.version == version]

    def replica_addresses(self) -> defaultdict[str, list[str]]:
        """By subnet."""
        addresses = defaultdict[str, list[str]](list)
        for ip in (ip for lease in self.leases.values() if lease.is_replica for ip in lease.fixed_ips):
            addresses[ip.subnet_id].append(ip.ip_address)
        return addresses

    def added_options(self) -> list[DhcpOption]:
        return [option for each in self.additions for option in each.options]


def name_servers(subnet: Subnet, replicas: Sequence[str]) -> list[str]:
    chosen = [address for address in subnet.dns if (":" in address) == (subnet.version == 6)]
    return [address for address in chosen or replicas if address not in ("0.0.0.0", "::")][:MOST_SERVERS]


def keyed(options: Iterable[DhcpOption], version: int) -> dict[OptionKey, str]:
    """The values of that version's options. Those for some clients come last, and so win over those for all."""
    pairs = ((option_key(it.opt_name, version), it.opt_value) for it in options if it.ip_version == version)
    known = [(key, value) for key, value in pairs if key]
    return dict(sorted(known, key=lambda pair: pair[0].for_ipxe is not None))
