"""On a guest's own host, lets it call the metadata proxy only from its port's own addresses.

Port security is not enough: it may be off, and an allowed address pair may be another guest's address and MAC.
"""

import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from netmuster.extensions import (
    GuestDevice,
    Machine,
    NftChain,
    NftSet,
    NftTable,
    Port,
    PortGuard,
    Settings,
    WantedState,
    stem,
)
from netmuster.services.metadata.agent.plan import configured_service
from netmuster.services.metadata.model import MetadataService

_ID, _TABLE, _NOTE = "of this host", "bridge netmuster-metadata", "metadata-guard"


@dataclass(frozen=True, slots=True)
class Sources:
    address: str  # The proxy's.
    by_port: Mapping[str, tuple[str, ...]]  # Ports go by their stems.


class SourceGuard(PortGuard[Sources]):
    noun = "metadata guard"
    requirement = "metadata"
    consumes = (MetadataService,)

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._planned: Sources | None = None
        self._loaded: tuple[Sources, Mapping[str, GuestDevice]] | None = None
        self._lock = threading.Lock()

    def plan(self, wanted: WantedState) -> Mapping[str, Sources]:
        service = configured_service(wanted, self.settings)
        by_port = dict(filter(None, wanted.each(Port, _own_addresses).values())) if service else {}
        self._planned = Sources(service.address, by_port) if service and by_port else None
        return {_ID: self._planned} if self._planned else {}

    def barred(self, wanted: WantedState) -> Mapping[str, str]:
        return {}

    def admit(self, port: Port) -> None:
        self._load()

    def found(self) -> Iterable[str]:
        return [_ID] if self.machine.recall(_NOTE) is not None else []

    def ensure(self, id: str, spec: Sources) -> None:
        self._load()

    def is_intact(self, id: str, spec: Sources) -> bool:
        return self._loaded == (spec, self.machine.guest_devices)

    def remove(self, ids: Collection[str]) -> None:
        with self._lock:
            self._loaded = None
            self.machine.keep_table(_TABLE, None)
            self.machine.remember(_NOTE, None)

    def _load(self) -> None:
        with self._lock:
            sources, devices = self._planned, self.machine.guest_devices
            if sources and self._loaded != (sources, devices):
                if self._loaded is None:
                    self.machine.remember(_NOTE, b"")
                self.machine.keep_table(_TABLE, _table(sources, devices))
                self._loaded = sources, devices


def _own_addresses(port: Port, wanted: WantedState) -> tuple[str, tuple[str, ...]] | None:
    addresses = tuple(ip.ip_address for ip in port.fixed_ips if ":" not in ip.ip_address)
    return None if port.is_service else (stem(port.id), addresses)


def _table(sources: Sources, devices: Mapping[str, GuestDevice]) -> NftTable:
    """A device whose port has gone may stay on its bridge for a moment, and has no address of its own."""
    guests = {id: f'"{device.name}"' for id, device in devices.items() if id in sources.by_port or device.is_ours}
    own = [f"{name} . {address}" for id, name in guests.items() for address in sources.by_port.get(id, ())]
    rules = [
        f"ip daddr {sources.address} iifname @guests iifname . ip saddr != @own drop",
        # Linux strips any number of tags with the id 0, and this table sees through only one.
        "vlan id 0 vlan type { 8021q, 8021ad } iifname @guests drop",
        "ether type 8021ad vlan id 0 iifname @guests drop",
    ]
    return NftTable(
        {"guests": NftSet("type ifname", list(guests.values())), "own": NftSet("type ifname . ipv4_addr", own)},
        chains={"prerouting": NftChain(rules, "type filter hook prerouting priority filter - 16")},
    )
