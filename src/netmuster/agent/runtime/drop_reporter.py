"""Tells the server of the packets that were dropped since its last report, on a thread of its own.

Its counts are in one note, which lasts as long as the kernel's counters do. A report is put there before it is sent,
and is sent until it is answered. So a restart of either end loses none of them, and adds none twice. Only drops whose
port is not known yet wait in memory, for one look.
"""

import logging
import random
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice

from msgspec import MsgspecError, Struct, field, json
from msgspec.structs import replace

from netmuster.agent.linux import drop_meter
from netmuster.agent.linux.drop_meter import Growth, Reading
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.nft_kernel import Count
from netmuster.agent.plugging.server import Refused, Server
from netmuster.extensions.agent.drops import PREFIX
from netmuster.model.drops import CALL, MOST_IN_A_REPORT
from netmuster.model.names import stem

log = logging.getLogger(__name__)
_NOTE = "drops"
_PAUSE_PER_WORK = 100  # So that it takes at most a hundredth of a core.


class _Books(Struct, frozen=True):
    series: str = field(default_factory=lambda: str(uuid.uuid4()))
    number: int = 0  # Of the report in `sending`.
    readings: list[Reading] = []
    # Both by the name of a counter. The one that has waited longest comes first.
    unsent: dict[str, Count] = {}
    sending: dict[str, Count] = {}


class DropReporter:
    def __init__(self, machine: LinuxMachine, server: Server, interval: float) -> None:
        self._machine, self._server, self._interval = machine, server, interval
        self._books = _Books()
        with suppress(MsgspecError):
            self._books = json.decode(machine.recall(_NOTE) or b"{}", type=_Books)
        machine.remember(_NOTE, json.encode(self._books))
        self.ports: Mapping[str, object] | None = None  # The host's by id, once they are known. Set from any thread.
        self._mapped: tuple[object, object] = None, None
        self._port_of: dict[str, str] = {}  # By device.
        self._early: list[Growth] = []  # Read at the last look, on devices whose ports were not known yet.
        self._pause, self._send_at = 0.0, 0.0
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self._run, name="drops", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()

    def _run(self) -> None:
        pause, has_failed = self._interval * random.random(), False
        while not self._stopping.wait(pause):
            started = time.thread_time()
            try:
                self.look()
                self.send()
            except OSError as error:
                # Once may be a namespace that went while it was read.
                log.log(logging.DEBUG if has_failed else logging.INFO, "Cannot count dropped packets now: %s", error)
                has_failed = True
            else:
                has_failed = False
            pause = max(self._interval, _PAUSE_PER_WORK * (time.thread_time() - started))

    def look(self) -> None:
        if self.ports is None:
            return
        port_of = self._ports_by_device(self.ports)
        readings, growth = drop_meter.read(self._machine.kept_tables(), self._books.readings)
        unsent = dict(self._books.unsent)
        for name, device, (packets, size) in (*self._early, *growth):
            if device is None or device in port_of:
                key = name if device is None else f"{name}.{port_of[device]}"
                earlier = unsent.get(key, (0, 0))
                unsent[key] = earlier[0] + packets, earlier[1] + size
        self._keep(replace(self._books, readings=readings, unsent=unsent))
        self._early = [(name, device, count) for name, device, count in growth if device and device not in port_of]

    def send(self) -> None:
        """All that there is, for as long as the server asks for no pause that outlasts the interval."""
        while (books := self._books).sending or books.unsent:
            if (wait := self._send_at - time.monotonic()) > self._interval or self._stopping.wait(max(wait, 0)):
                return
            if not books.sending:
                first = dict(islice(books.unsent.items(), MOST_IN_A_REPORT))
                rest = dict(islice(books.unsent.items(), MOST_IN_A_REPORT, None))
                self._keep(books := replace(books, number=books.number + 1, sending=first, unsent=rest))
            counts = [count for name, it in books.sending.items() if (count := _count(name, *it))]
            try:
                answer = self._server(CALL, {"series": books.series, "number": books.number, "counts": counts}).result()
            except Refused:  # The link's own warnings say why.
                self._send_at = time.monotonic() + self._pause * random.uniform(1, 2)
                return
            self._pause = answer["pause"]
            self._send_at = time.monotonic() + self._pause
            self._keep(replace(books, sending={}))

    def _keep(self, books: _Books) -> None:
        if books != self._books:
            self._machine.remember(_NOTE, json.encode(books))
            self._books = books

    def _ports_by_device(self, ports: Mapping[str, object]) -> Mapping[str, str]:
        """With those of the last look, since a device may have gone with packets that are yet to be counted."""
        devices, earlier = self._machine.guest_devices, self._port_of
        if self._mapped[0] is ports and self._mapped[1] is devices:
            return earlier
        self._mapped = ports, devices
        self._port_of = {devices[stem(id)].name: id for id in ports if stem(id) in devices}
        return earlier | self._port_of


def _count(name: str, packets: int, size: int) -> dict[str, object] | None:
    """None for a name that `drop_counter` would not have made, and for which the server would refuse all."""
    match name.removeprefix(PREFIX).split("."):
        case [cause, "ingress" | "egress" as direction, resource_id, *rule] if len(rule) <= 1:
            about = {"cause": cause, "direction": direction, "resource_id": resource_id}
            return about | {"rule_id": rule[0] if rule else None, "packets": packets, "bytes": size}
    return None
