"""Watches the machine for a running agent, on a thread of its own, so that no firewall's size can delay a move."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import partial

from msgspec import json

from netmuster.agent.firewalls.keeper import Keeper
from netmuster.agent.firewalls.rules import Table
from netmuster.agent.firewalls.visibility import shown_versions
from netmuster.agent.fitness import filters, mappings, uplinks, versions
from netmuster.agent.fitness.finding import Finding
from netmuster.agent.fitness.limits import Limits
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.physical import Uplinks
from netmuster.model.errors import NetmusterError, brief
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import CLEAR, TunnelSetup
from netmuster.model.wanted import Member, Tunnels, TunnelZone

log = logging.getLogger(__name__)
_PAUSE_SECONDS, _PAUSE_PER_WORK = 0.25, 10
_LIMITS_SECONDS, _VERSIONS_SECONDS = 5, 30
SETUP_NOTE = "tunnels"  # For the doctor, which has no link.


class Inspector:
    def __init__(self, machine: LinuxMachine, settings: Settings, oldest: Mapping[str, str]) -> None:
        self._devices, self._mappings, self._oldest = machine.devices, settings.linux_bridge, oldest
        self._keeper = Keeper(machine.tables, settings.linux_bridge.edit_iptables)
        self._uplinks = Uplinks(settings.linux_bridge, machine.devices)
        self._limits = Limits()
        self._overlay: tuple[Sequence[str], str | None, frozenset[str]] = ((), None, frozenset())
        self._machine, self._setup = machine, TunnelSetup("")
        self._passable: TunnelSetup | None = None  # One for which the firewall has been found to be no obstacle.
        self._judged: object = None
        self._dead_uplinks: Set[str] = set()
        self._noted: uplinks.Noted | None = None
        self._of_firewall: Sequence[Finding] = ()
        self._faults: dict[str, list[str]] = {}  # By check.
        self._due_at: dict[str, float] = {}
        self._stopping = threading.Event()
        self.faults: Sequence[str] = ()

    def aim(self, wanted: WantedState) -> None:
        """From any thread."""
        addresses = {id: member.address for id, member in wanted.all(Member).items()}
        own, tunnels = addresses.pop(wanted.host_id, None), wanted.all(Tunnels).get(wanted.host_id)
        protocols = {*(zone.protocol for zone in wanted.all(TunnelZone).values()), *(tunnels.in_use if tunnels else ())}
        self._overlay = sorted(protocols), own, frozenset(addresses.values())
        if (setup := TunnelSetup.of(wanted)) != self._setup:
            self._machine.remember(SETUP_NOTE, json.encode(setup) if setup.id else None)
            self._setup = setup

    @property
    def holds_conversion_back(self) -> bool:
        """A handshake does not show that the host's own firewall lets in what comes out of WireGuard."""
        return CLEAR in self._setup.earlier and self._passable != self._setup

    def stop(self) -> None:
        self._stopping.set()

    def run(self, on_change: Callable[[], None]) -> None:
        pause = _PAUSE_SECONDS
        while not self._stopping.wait(pause):
            started, earlier = time.thread_time(), self.faults
            self.look()
            if self.faults != earlier:
                on_change()
            pause = max(_PAUSE_SECONDS, _PAUSE_PER_WORK * (time.thread_time() - started))

    def look(self) -> None:
        self._check("mappings", 0, lambda: mappings.check(self._mappings, self._devices.others))
        self._check("uplinks", 0, self._follow_uplinks)
        setup = self._setup
        self._check("firewall", 0, self._firewall)
        self._passable = None if self._faults["firewall"] else setup
        self._check("limits", _LIMITS_SECONDS, lambda: self._limits.near(self._devices.all))
        if self._faults.get("versions") != []:  # Nobody downgrades a running host.
            self._check("versions", _VERSIONS_SECONDS, partial(versions.check, self._oldest))
        self.faults = [fault for each in self._faults.values() for fault in each]

    def _check(self, name: str, seconds: float, check: Callable[[], Iterable[Finding]]) -> None:
        if time.monotonic() < self._due_at.get(name, 0):
            return
        cause = None
        try:
            faults = [each.detail for each in check() if each.result == "fault"]
        except Exception as error:
            faults, seconds = [brief(f"Its {name} could not be checked or mended: {error}")], max(seconds, 2)
            cause = None if isinstance(error, NetmusterError | OSError) else error
        for fault in (each for each in faults if each not in self._faults.get(name, ())):
            log.warning("%s", fault, exc_info=cause)
        for fault in (each for each in self._faults.get(name, ()) if each not in faults):
            log.info("No longer so: %s", fault)
        self._faults[name], self._due_at[name] = faults, time.monotonic() + seconds

    def _follow_uplinks(self) -> Sequence[Finding]:
        """It finds no faults, since the worker reports dead uplinks apart from those."""
        earlier, self._dead_uplinks = self._dead_uplinks, set(self._uplinks.dead())
        for name in sorted(self._dead_uplinks - earlier):
            log.warning("The uplink of the physical network %s is dead. `netmuster doctor` says why.", name)
        for name in sorted(earlier - self._dead_uplinks):
            log.info("The uplink of the physical network %s works again.", name)
        if (noted := uplinks.Noted(self._mappings.devices, frozenset(self._uplinks.had_nics))) != self._noted:
            self._machine.remember(uplinks.NOTE, json.encode(noted))
            self._noted = noted
        return ()

    def _firewall(self) -> Sequence[Finding]:
        self._keeper.look(self._uplinks.of_bridges())
        if not (tables := self._keeper.tables):
            return ()
        protocols, address, peers = self._overlay
        device = self._devices.holding(address) if address else None
        underlay = filters.Underlay(device.name, address, peers) if device else filters.Underlay(peers=peers)
        if (inputs := (tables, self._setup, protocols, underlay, shown_versions())) != self._judged:
            self._of_firewall, self._judged = list(self._judge(*inputs)), inputs
        return self._of_firewall

    def _judge(
        self,
        tables: Sequence[Table],
        setup: TunnelSetup,
        protocols: Sequence[str],
        underlay: filters.Underlay,
        shown: Sequence[int],
    ) -> Iterator[Finding]:
        """Not of pings: the server knows from the probes which of those get through."""
        if protocols:
            yield from filters.of_the_overlay(tables, setup, protocols, underlay)
        yield from filters.on_bridges(tables, shown, list(self._mappings.bridge_mappings.values()))
