"""Keeps the host's resolver supplied, and tells each network's DHCP of its own names."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from netmuster.extensions import HostBuilder, Listener, Machine, Settings, WantedState
from netmuster.services.dhcp.model import DHCP_NAMESPACE, DHCP_OWNER, Naming
from netmuster.services.dns.agent.resolver.directory import Router, View, Zone, key_of
from netmuster.services.dns.model import Addresses, DnsDefaults, Label, NetworkZone, RouterLink
from netmuster.services.dns.settings import DnsSettings

_MODULE = "netmuster.services.dns.agent.resolver.server"
_ADDRESS, _PORT = "127.0.0.1", 5355  # Inside each network's namespace, where only its dnsmasq can reach it.

Labels = Mapping[str, tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Entry:
    """What the resolver holds under one key."""

    value: Zone | Router | View
    listeners: tuple[Listener, ...] = ()
    naming: Naming | None = None


class Names(HostBuilder[Entry]):
    noun = "DNS entry"
    consumes = (DnsDefaults, NetworkZone, Addresses, Label, RouterLink)
    follows_roles = True

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._own = settings.section("DEFAULT", DnsSettings)
        self._resolver = machine.shared_daemon("resolver", _MODULE)

    def plan(self, wanted: WantedState) -> Mapping[str, Entry]:
        if not (served := {port.network_id for port in wanted.service_ports() if port.device_owner == DHCP_OWNER}):
            return {}
        defaults, networks = self._own.over(next(iter(wanted.all(DnsDefaults).values()), None)), wanted.all(NetworkZone)
        addresses, labels = wanted.grouped(Addresses, _addresses), wanted.grouped(Label, _label)
        domains, entries = {id: network.domain or defaults.domain for id, network in networks.items()}, {}
        for id in addresses.keys() | networks.keys():
            zone = Zone(domain=domains.get(id, ""), addresses=addresses.get(id, {}), labels=labels.get(id, {}))
            entries[key_of(Zone, id)] = Entry(zone)
        networks_of, routers_of = wanted.derived(_links)
        entries |= {key_of(Router, id): Entry(Router(network_ids=its)) for id, its in networks_of.items()}
        for network in (networks[id] for id in served if id in networks):
            router_ids = routers_of.get(network.id, [])
            beyond = chain([network.project_id], *(networks_of[id] for id in router_ids))
            own = _for_dnsmasq(network, labels.get(network.id, {}), (labels.get(id, {}) for id in beyond))
            entries[key_of(View, network.id)] = _view(network, router_ids, own, defaults)
        return entries

    def contribute(self, specs: Mapping[str, Entry]) -> Iterator[Naming]:
        return filter(None, (specs[key].naming for key in sorted(specs)))

    def found(self) -> Iterable[str]:
        return self._resolver.held()

    def suspects(self) -> None:
        self._resolver.check()

    def ensure(self, id: str, spec: Entry) -> None:
        self._resolver.keep(id, spec.value, spec.listeners)

    def is_intact(self, id: str, spec: Entry) -> bool:
        return self._resolver.holds(id, spec.listeners)

    def remove(self, ids: Collection[str]) -> None:
        self._resolver.drop(ids)


def _view(network: NetworkZone, router_ids: list[str], labels: Mapping[str, str], defaults: DnsDefaults) -> Entry:
    view = View(
        network_id=network.id,
        project_id=network.project_id,
        router_ids=router_ids,
        fleets_domain=defaults.domain,
        servers=defaults.servers,
        uses_hosts_resolvers=defaults.uses_hosts_resolvers,
    )
    namespace = DHCP_NAMESPACE + network.id
    listeners = Listener(namespace, "udp", _ADDRESS, _PORT), Listener(namespace, "tcp", _ADDRESS, _PORT)
    # If the host cannot reach the chosen servers, dnsmasq tries them from the network itself.
    forwarders = f"{_ADDRESS}#{_PORT}", *defaults.servers
    return Entry(view, listeners, Naming(network.id, network.domain or defaults.domain, forwarders, labels))


def _for_dnsmasq(network: NetworkZone, labels: Labels, beyond: Iterable[Labels]) -> dict[str, str]:
    """It answers first, so it is not told another project's name that may shadow one of the network's owner."""
    owner, taken = network.project_id, set[str]()
    if any(project_id != owner for _, project_id in labels.values()):
        taken = {text.partition(".")[0] for each in beyond for text, project_id in each.values() if project_id == owner}
    return {id: text for id, (text, project_id) in labels.items() if project_id == owner or text not in taken}


def _links(wanted: WantedState) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Each router's networks, and the routers that bring each network their names."""
    networks_of, routers_of = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for link in wanted.all(RouterLink).values():
        networks_of[link.router_id].add(link.network_id)
        if link.brings_names:
            routers_of[link.network_id].add(link.router_id)
    return {id: sorted(it) for id, it in networks_of.items()}, {id: sorted(it) for id, it in routers_of.items()}


def _addresses(value: Addresses) -> list[tuple[str, str, tuple[str, ...]]]:
    return [(value.zone_id, value.id, value.addresses)]


def _label(value: Label) -> list[tuple[str, str, tuple[str, str]]]:
    return [(value.zone_id, value.id, (value.text, value.project_id))]
