"""The settings of guests' names."""

from typing import Annotated

from pydantic import Field, IPvAnyAddress

from netmuster.extensions import CommaSeparated, Section
from netmuster.services.dns.model import DnsDefaults
from netmuster.services.dns.names import LONGEST_DOMAIN

_LABEL = "[A-Za-z0-9][A-Za-z0-9-]{0,62}"


class DnsSettings(Section):
    dns_domain: str = Field(default="openstacklocal", pattern=rf"^{_LABEL}(\.{_LABEL})*\.?$", max_length=LONGEST_DOMAIN)
    """Server: the domain of ports' names, on networks that have none of their own. A host's own value wins there."""
    dnsmasq_dns_servers: Annotated[tuple[IPvAnyAddress, ...], CommaSeparated] = ()
    """Server: where guests' other DNS queries go. A host's own value wins there."""
    dnsmasq_local_resolv: bool = True
    """Server: without dnsmasq_dns_servers, they go to the resolvers of the host that serves DHCP. With false, guests
    then resolve no outside name. A host's own value wins there."""

    def over(self, fleet: DnsDefaults | None = None) -> DnsDefaults:
        """What is set here, and the fleet's values for the rest."""
        given, servers = self.model_fields_set, tuple(map(str, self.dnsmasq_dns_servers))
        return DnsDefaults(
            "fleet",
            fleet.domain if fleet and "dns_domain" not in given else self.dns_domain.rstrip(".").lower(),
            fleet.servers if fleet and "dnsmasq_dns_servers" not in given else servers,
            fleet.uses_hosts_resolvers if fleet and "dnsmasq_local_resolv" not in given else self.dnsmasq_local_resolv,
        )


SECTIONS = {"DEFAULT": DnsSettings}
