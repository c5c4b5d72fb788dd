"""The thread that watches other hosts: it probes them, and speaks with witnesses, standbys and successors."""

import secrets
import select
import threading
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import count

from netmuster.agent.takeover.circle import Circle, awaited_heirs, circle_of
from netmuster.agent.takeover.courier import Courier
from netmuster.agent.takeover.messages import Message, Notice
from netmuster.agent.takeover.pinger import SMALL, Pinger
from netmuster.agent.takeover.takeovers import Announced
from netmuster.agent.takeover.vigil import Vigil, is_fresh
from netmuster.model.link import ProbeReport
from netmuster.model.probes import LAST_WAIT_SECONDS, ROUND_SECONDS
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import TunnelSetup
from netmuster.model.wanted import Member, Watch

_ROUNDS_PER_LARGE = 10


class Prober:
    def __init__(self, host_id: str, courier: Courier) -> None:
        self._courier = courier
        self._vigil = Vigil(host_id, partial(secrets.token_bytes, 16))
        self._aim: tuple[Circle, Mapping[str, Member], int] = Circle(), {}, 0
        self._awaited: Collection[Announced] = ()
        self._announced: set[Announced] = set()
        self._proofs: Mapping[str, float] = {}
        self._stopping = threading.Event()

    def aim(self, wanted: WantedState) -> None:
        """From any thread, as are `lost`, `announced` and `stop`."""
        watch = wanted.all(Watch).get(wanted.host_id)
        self._courier.aim(wanted)
        mtu = watch.mtu - TunnelSetup.of(wanted).encryption_overhead if watch else 0
        self._aim = wanted.derived(circle_of), wanted.all(Member), mtu
        self._awaited = wanted.derived(awaited_heirs)

    def lost(self) -> set[str]:
        """The hosts whose work this one may take now."""
        return {id for id, since in self._proofs.items() if is_fresh(since, time.monotonic())}

    def announced(self) -> list[Announced]:
        """What successors have told this host since the last call."""
        return [self._announced.pop() for _ in range(len(self._announced))]

    def stop(self) -> None:
        self._stopping.set()

    def run(self, deliver: Callable[[ProbeReport], object], alarm: Callable[[], None]) -> None:
        """It calls `alarm` when `lost` or `announced` has news."""
        vigil, pinger, told, large = self._vigil, Pinger(), ProbeReport(), set[str]()
        for number in count():
            (vigil.circle, members, mtu), started = self._aim, time.monotonic()
            pinged, questions = vigil.begin_round(started)
            targets = {id: members[id].address for id in pinged if id in members}
            pinger.send(targets.values(), number, SMALL)
            if mtu and number % _ROUNDS_PER_LARGE == 0:
                pinger.send(targets.values(), number, mtu)
            for witness, question in questions:
                self._courier.send(witness, question)
            self._listen(started + (LAST_WAIT_SECONDS if vigil.tally.is_last_chance else ROUND_SECONDS), alarm)
            replies = set(pinger.replies())
            addresses = {address for address, _ in replies}
            vigil.end_round({id for id, it in targets.items() if it in addresses}, time.monotonic() - started)
            self._conclude(alarm)
            large.update(id for id, address in targets.items() if (address, mtu) in replies)
            if mtu and (number + 1) % _ROUNDS_PER_LARGE == 0:
                vigil.tally.record_large(large)
                large.clear()
            if (probes := vigil.tally.probes) != told:
                deliver(told := probes)
            self._listen(started + ROUND_SECONDS, alarm)
            if self._stopping.is_set():
                return

    def _listen(self, until: float, alarm: Callable[[], None]) -> None:
        while (left := until - time.monotonic()) > 0 and select.select([self._courier], [], [], left)[0]:
            for message in self._courier.receive(self._matters):
                if isinstance(message, Notice):
                    self._announced.update((message.sender, mark) for mark in message.marks)
                else:
                    self._vigil.take(message, time.monotonic())
            self._conclude(alarm)

    def _matters(self, message: Message) -> bool:
        if isinstance(message, Notice):
            return any((message.sender, mark) in self._awaited for mark in message.marks)
        return self._vigil.matters(message)

    def _conclude(self, alarm: Callable[[], None]) -> None:
        for standby, testimony in self._vigil.answers(time.monotonic()):
            self._courier.send(standby, testimony)
        earlier, self._proofs = self._proofs, self._vigil.proofs()
        if self._announced or self._proofs.keys() - earlier.keys():
            alarm()
