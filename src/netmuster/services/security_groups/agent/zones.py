"""Gives each network a zone of the host's table of connections, and clears out what ports leave there."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from zlib import crc32

from msgspec import Struct

from netmuster.extensions import Flow, Machine, changed_keys
from netmuster.services.security_groups.agent.plan import LocalPort

HOSTS_OWN = 0  # On the operator's bridge the host is a neighbour, and its own firewall must see the same entries.
_LAST = 65535


class Zones(Struct, frozen=True):
    by_network: dict[str, int]
    holders: dict[int, dict[str, str]]  # By zone and address, the port.

    def following(self, ports: Iterable[LocalPort]) -> "Zones":
        """A network keeps its zone, and takes none that another has only just given up."""
        new, taken = Zones({}, {}), set(self.by_network.values())
        for port in ports:
            if (zone := new.by_network.get(id := port.network_id)) is None:
                zone = HOSTS_OWN if port.bridge.is_operators else self.by_network.get(id) or _free_zone(id, taken)
                new.by_network[id] = zone
                taken.add(zone)
            new.holders.setdefault(zone, {}).update(dict.fromkeys(port.addresses, port.id))
        return new


def clear_for_arrivals(machine: Machine, old: Zones, new: Zones) -> None:
    """What an address's last holder opened would let the other end in to the new one, as a reply."""
    for zone in old.holders.keys() & new.holders.keys():
        if arriving := new.holders[zone].keys() & changed_keys(old.holders[zone], new.holders[zone]):
            machine.forget_connections(zone, partial(_is_from, arriving))


def clear_after_departures(machine: Machine, old: Zones, new: Zones) -> None:
    """Or a project could leave its entries behind, and come back to a fresh budget."""
    for zone, earlier in old.holders.items():
        staying = new.holders.get(zone, {})
        if zone != HOSTS_OWN and zone not in new.holders:
            machine.forget_connections(zone, lambda flow: True)
        elif gone := earlier.keys() - staying.keys():
            machine.forget_connections(zone, partial(_is_orphan, gone, set(staying)))


def _is_from(addresses: set[str], flow: Flow) -> bool:
    return flow.source in addresses


def _is_orphan(gone: set[str], staying: set[str], flow: Flow) -> bool:
    """A port that stays still needs its connections to one that has only moved to another host."""
    ends = flow.source, flow.destination
    return not gone.isdisjoint(ends) and staying.isdisjoint(ends)


def _free_zone(network_id: str, taken: set[int]) -> int:
    first = crc32(network_id.encode()) % _LAST + 1
    return next(zone for zone in chain(range(first, _LAST + 1), range(1, first)) if zone not in taken)
