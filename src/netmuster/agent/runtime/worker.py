"""The thread that directs all kernel work, so that none of it can delay a heartbeat."""

import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec

from netmuster.agent.fitness.inspector import Inspector
from netmuster.agent.linux.devices import Devices
from netmuster.agent.overlay.physical import Uplinks
from netmuster.agent.runtime.extensions import Extensions
from netmuster.agent.runtime.host import Host, Report
from netmuster.agent.runtime.leftovers import Leftovers
from netmuster.agent.runtime.lulls import Lulls, has_moved_ports, may_move_ports
from netmuster.agent.runtime.reconciler import Reconciler, ThreadPerJob
from netmuster.agent.takeover.logbook import Logbook
from netmuster.agent.takeover.prober import Prober
from netmuster.agent.takeover.record import TakeoverRecord
from netmuster.model.errors import NetmusterError
from netmuster.model.files import this_machine
from netmuster.model.grants import Heir
from netmuster.model.link import Delta, Failure, HostInterface, Key, Revision, Snapshot, Status
from netmuster.model.wanted import Handover

log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5
_SLICE_SECONDS = 0.1  # The longest that news waits for routine work.


class Worker:
    def __init__(
        self,
        host: Host,
        devices: Devices,
        extensions: Extensions,
        leftovers: Leftovers,
        prober: Prober,
        inspector: Inspector,
        record: TakeoverRecord,
    ) -> None:
        self._record, host.takeovers.taken = record, record.taken
        self._statuses: Mapping[Key, Status] = {}
        self._is_alarmed, self._lulls = False, Lulls()
        self._prober = prober
        self._logbook = Logbook(host.noun_of)
        self._inspector = inspector
        self._is_built = True
        self._extensions = extensions
        self._leftovers = leftovers
        self._applied: Revision | None = None
        self._host = host
        self._devices = devices
        self._uplinks = Uplinks(host.settings.linux_bridge, devices)
        pool = ThreadPerJob()
        self._urgent = Reconciler([[stage] for stage in host.urgent], pool, devices.refresh)
        self._routine = Reconciler(host.tiers, pool, devices.refresh, lambda: self._is_alarmed)
        self._updates: deque[Snapshot | Delta] = deque()
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._stopping = threading.Event()

    def submit(self, update: Snapshot | Delta) -> None:
        """From any thread."""
        self._updates.append(update)
        if may_move_ports(update):
            self.alarm()
        self.wake()

    def wake(self) -> None:
        """From any thread."""
        os.eventfd_write(self._wake, 1)

    def alarm(self) -> None:
        """From any thread. There is a takeover to make or to follow, for which all else must pause."""
        self._is_alarmed = True
        self.wake()

    def stop(self) -> None:
        """From any thread. `run` finishes what was submitted, and leaves the machine as it is."""
        self._stopping.set()
        self.wake()

    def run(self, deliver: Callable[[Report], object]) -> None:
        while True:
            is_last = self._stopping.is_set()
            try:
                deliver(self.cycle())
                if lull := self._lulls.seconds_left(time.monotonic()):
                    select.select([self._wake], [], [], lull)
                else:
                    select.select([self._wake, self._devices.fileno()], [], [], 0 if is_last else _TICK_SECONDS)
            except (NetmusterError, OSError) as error:
                log.warning("Cannot read the machine's state: %s", error)
                self._stopping.wait(_TICK_SECONDS)
            if is_last:
                return

    def cycle(self) -> Report:
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        self._devices.refresh()
        host, extensions = self._host, self._extensions
        self._take_news()
        if self._is_alarmed:  # The report can wait.
            self._take_news()
        own = (device for device in self._devices.others.values() if not device.is_ours and device.kind != "ifb")
        interfaces = (HostInterface(it.name, it.bare_addresses) for it in sorted(own, key=lambda it: it.index))
        self._statuses = statuses = host.observe(extensions.statuses(host.wanted.holds))
        problems, failures = (
            extensions.problems(host.wanted),
            [
                *(Failure("", it) for it in self._inspector.faults),
                *extensions.failures(host.wanted),
                *self._leftovers.failures(),
            ],
        )
        report = host.report(interfaces, statuses, problems, self._is_built, failures)
        facts = msgspec.structs.replace(
            report.facts,
            dead_uplinks=tuple(self._uplinks.dead()),
            machine=this_machine(),
            tunnel_keys=None if self._inspector.holds_conversion_back else report.facts.tunnel_keys,
        )
        backlog = 0 if self._is_built else sum(stage.backlog for stage in host.stages)
        return replace(report, facts=facts, applied=self._applied, backlog=backlog, is_stuck=host.is_stuck)

    def _take_news(self) -> None:
        self._is_alarmed = False
        updates = [self._updates.popleft() for _ in range(len(self._updates))]
        wanted = self._host.wanted
        heirs = wanted.told(Heir)
        self._host.take(updates)
        if wanted.revision is not None:
            self._converge(bool(updates), is_move=has_moved_ports(heirs, wanted.told(Heir)))

    def _take_over(self) -> bool:
        is_news = self._host.take_over(self._prober.lost(), self._prober.announced(), self._statuses)
        self._record.keep(self._host.takeovers.taken)
        return is_news

    def _converge(self, is_changed: bool, is_move: bool) -> None:
        host, wanted, extensions, started = self._host, self._host.wanted, self._extensions, time.monotonic()

        def must_pause() -> bool:
            """For news, and now and then to report progress."""
            patience = _SLICE_SECONDS if self._updates else 2 * _TICK_SECONDS
            return (self._is_alarmed or time.monotonic() > started + patience) and not self._stopping.is_set()

        is_takeover, holds = self._take_over(), extensions.holds(wanted)
        is_changed, wanted.holds = is_changed or is_takeover or holds != wanted.holds, holds
        may_audit = not (is_changed or wanted.all(Handover))
        host.plan(host.urgent)
        self._urgent.cycle(started, may_audit=may_audit)
        self._logbook.follow(wanted, host.takeovers.taken)  # After the switch, for which packets wait.
        if is_takeover:
            self._lulls.after_takeover(time.monotonic())
        elif is_move:
            self._lulls.after_move(time.monotonic())
        if is_lull := self._lulls.seconds_left(time.monotonic()) and not self._stopping.is_set():
            self._is_built = False
        else:
            host.plan(host.routine)
            self._is_built = self._routine.cycle(started, must_pause, may_audit)
        if is_changed:
            self._prober.aim(wanted)
            self._inspector.aim(wanted)
        if is_lull:
            return
        if self._is_built:
            extensions.feed(wanted)
        if not self._is_built or extensions.holds(wanted) != holds:
            self.wake()
        else:
            self._leftovers.sweep()
            if not (extensions.are_busy or any(stage.awaits_extensions for stage in host.routine)):
                self._applied = wanted.revision
        # Until then statuses still go up, under a revision that does not count as being in sync.
        self._applied = self._applied or Revision("", 0)
