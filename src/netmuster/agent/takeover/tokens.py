"""The tokens that each device holds, and those that its port claims from ended generations. No I/O."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.namespace import outer_name
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.changes import changed_keys
from netmuster.model.wanted import Network


@dataclass(frozen=True, slots=True)
class Holdings:
    ports: Mapping[str, Attachment]  # Guests' too, by the part of their ids that is in their devices' names.
    further_addresses: Mapping[str, Sequence[str]]  # Likewise, what some answer for beside their own.
    generation: str
    ended_generations: Sequence[str]


class Tokens:
    """It works only on the ports that have changed, and replaces a mapping only if that changes."""

    def __init__(self, prefixes: Mapping[str, str]) -> None:
        """`prefixes` begin the names of service ports' interfaces, by device owner."""
        self.held: Mapping[str, frozenset[str]] = {}  # By device.
        self.claimed: Mapping[str, Sequence[str]] = {}  # By port.
        self._prefixes = prefixes
        self._holdings = Holdings({}, {}, "", ())
        self._devices: Mapping[str, Device] = {}
        self._names: dict[str, str] = {}

    def update(self, holdings: Holdings, devices: Mapping[str, Device]) -> None:
        """`devices` are by port."""
        changed = {*_changed_ports(self._holdings, holdings), *changed_keys(self._devices, devices)}
        self._holdings, self._devices = holdings, devices
        if not changed:
            return
        held, claimed = dict(self.held), dict(self.claimed)
        for key in changed:
            held.pop(self._names.pop(key, ""), None)
            claimed.pop(key, None)
        for key in (key for key in changed if key in holdings.ports):
            attachment, device = holdings.ports[key], devices.get(key)
            # So that a device's tokens are in place before it is. Where a role has not said, they follow it.
            prefix = self._prefixes.get(attachment.port.device_owner) if attachment.port.is_service else None
            if name := device.name if device else prefix and outer_name(prefix, key):
                own = attachment.port.token, *self._of_addresses(key, holdings.generation)
                self._names[key], held[name] = name, frozenset(filter(None, own))
            # Only once a port is built is there a bridge to send its claims on.
            if holdings.ended_generations and device and device.port and attachment.is_up:
                claimed[key] = [it for ended in holdings.ended_generations for it in self._of_addresses(key, ended)]
        self.held = self.held if held == self.held else held
        self.claimed = self.claimed if claimed == self.claimed else claimed

    def _of_addresses(self, key: str, generation: str) -> list[str]:
        attachment, further = self._holdings.ports[key], self._holdings.further_addresses.get(key, ())
        addresses = *(ip.ip_address for ip in attachment.port.fixed_ips), *further
        return [address_token(generation, attachment.network, address) for address in addresses]


def _changed_ports(old: Holdings, new: Holdings) -> list[str]:
    if (old.generation, old.ended_generations) != (new.generation, new.ended_generations):
        return [*old.ports, *new.ports]
    return changed_keys(old.ports, new.ports) + changed_keys(old.further_addresses, new.further_addresses)


@lru_cache(maxsize=2**15)  # A failover changes many ports, but none of their addresses.
def address_token(generation: str, network: Network, address: str) -> str:
    """By the wire and not the network's id, which a restored database may never have heard of."""
    parts = generation, network.type, network.physical_network, network.segment, address
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:32]
