"""The thread that does all kernel work, so that none of it can delay a heartbeat."""

import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from netmuster.agent import guest_devices
from netmuster.agent.extensions import Extensions
from netmuster.agent.host import Host, Report
from netmuster.agent.linux.links import Links
from netmuster.agent.reconciler import Reconciler
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Delta, HostInterface, Revision, Snapshot

log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5
_AT_ONCE = 4


class Worker:
    def __init__(self, host: Host, links: Links, extensions: Extensions) -> None:
        self._extensions = extensions
        self._applied: Revision | None = None
        self._host = host
        self._links = links
        self._reconciler = Reconciler(host.guard, host.stages, ThreadPoolExecutor(_AT_ONCE, "kernel"), links.refresh)
        self._updates: deque[Snapshot | Delta] = deque()
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._stopping = threading.Event()

    def submit(self, update: Snapshot | Delta) -> None:
        """From any thread."""
        self._updates.append(update)
        self.wake()

    def wake(self) -> None:
        """From any thread."""
        os.eventfd_write(self._wake, 1)

    def stop(self) -> None:
        """From any thread. `run` finishes what was submitted, and leaves the machine as it is."""
        self._stopping.set()
        self.wake()

    def run(self, deliver: Callable[[Report], object]) -> None:
        while True:
            is_last = self._stopping.is_set()
            try:
                deliver(self.cycle())
                select.select([self._wake, self._links.fileno()], [], [], 0 if is_last else _TICK_SECONDS)
            except (NetmusterError, OSError) as error:
                log.warning("Cannot read the machine's state: %s", error)
                self._stopping.wait(_TICK_SECONDS)
            if is_last:
                return

    def cycle(self) -> Report:
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        self._links.refresh()
        host, extensions = self._host, self._extensions
        updates = [self._updates.popleft() for _ in range(len(self._updates))]
        host.take(updates)
        if host.wanted.revision is not None:
            self._converge(is_changed=bool(updates))
        interfaces = (
            HostInterface(link.name, link.bare_addresses)
            for link in self._links.all.values()
            if not link.is_ours and link.kind != "ifb" and guest_devices.short_id(link) is None
        )
        statuses = [
            *(status for stage in host.stages for status in stage.statuses()),
            *extensions.statuses(host.wanted.holds),
        ]
        return replace(host.report(interfaces, statuses, extensions.problems()), applied=self._applied)

    def _converge(self, is_changed: bool) -> None:
        wanted, extensions = self._host.wanted, self._extensions
        holds = extensions.holds(wanted)
        if is_changed or holds != wanted.holds:
            wanted.holds = holds
            self._host.plan()
        self._reconciler.cycle(time.monotonic())
        extensions.feed(wanted)
        if extensions.holds(wanted) != holds:
            self.wake()
        elif not extensions.are_busy:
            self._applied = wanted.revision
        # Until then statuses still go up, under a revision that does not count as being in sync.
        self._applied = self._applied or Revision("", 0)
