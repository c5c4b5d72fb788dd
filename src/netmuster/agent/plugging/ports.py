"""The ports of this host, for those who plug them. It deletes those that it made for guests that have gone."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import msgspec

from netmuster.agent.linux.devices import Devices
from netmuster.agent.plugging.server import Pending, Refused, Server
from netmuster.agent.plugging.wiring import Wiring
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Key, Status
from netmuster.model.names import stem
from netmuster.model.wanted import Port

log = logging.getLogger(__name__)

# The `device_owner` of a host's own port. A namespace's goes with its veth, and a tap's stays until it is unplugged.
OWN, OF_A_NAMESPACE, OF_A_TAP = "host:", "host:namespace", "host:tap"
_PLUGGING_SECONDS = 60  # For a port to get its device.
_DELETING_SECONDS, _RETRY_SECONDS = 2, 1
_DELETED_AT_ONCE = 100


class Ports:
    def __init__(self, server: Server, devices: Devices) -> None:
        self._server, self._devices = server, devices
        self._changed = threading.Condition()
        self._ports: Mapping[str, Port] = {}
        self._statuses: Mapping[Key, Status] = {}
        self._making: set[Future[None]] = set()
        self._spared_until: dict[str, float] = {}
        self._given_back: set[str] = set()  # Those that are still here were not this host's to delete.
        self._may_have_orphans = threading.Event()
        self._seen: object = None

    def take_news(self, ports: Mapping[str, Port], statuses: Mapping[Key, Status]) -> None:
        """After each of the agent's cycles."""
        if ports is not self._ports or statuses is not self._statuses or self._seen is not self._devices.by_port:
            with self._changed:
                self._ports, self._statuses, self._seen = ports, statuses, self._devices.by_port
                self._changed.notify_all()
            self._may_have_orphans.set()

    def status(self, id: str) -> Status | None:
        return self._statuses.get((Port.kind, id))

    def find(self, name_or_id: str) -> Wiring:
        return self._spared(self._server("find_port", {"port": name_or_id}))

    def check(self, place: dict[str, Any]) -> None:
        """That a port could be made there."""
        self._server("check_place", place).result()

    def make(self, values: dict[str, Any]) -> tuple[Wiring, threading.Event]:
        """The event is set once other hosts know of the port."""
        self._making.add(making := Future[None]())
        try:
            return self._spared(pending := self._server("make_port", values, awaits_spread=True)), pending.spread
        finally:
            self._making.discard(making)
            making.set_result(None)

    def await_active(self, id: str, seconds: float) -> None:
        """For a port that has just been given its device."""

        def has_come() -> bool:
            return (status := self.status(id)) is not None and status.state == "ACTIVE"

        def has_failed() -> bool:
            return (status := self.status(id)) is not None and status.state == "ERROR"

        with self._changed:
            self._changed.wait_for(lambda: has_come() or has_failed(), seconds)
            status = self.status(id)
        self._spared_until.pop(id, None)
        if status is None:
            raise NetmusterError(f"Port {id} has not been built on this host after {seconds:g} s.")
        if status.state != "ACTIVE":
            raise NetmusterError(f"Port {id} is {status.state}. {status.reason}")

    def delete(self, ids: Collection[str]) -> None:
        """Only those that this host made go."""
        self._server("delete_ports", {"ids": list(ids)}).result()

    def give_back(self, ids: Collection[str]) -> None:
        """For those that have lost their veths. With the server away they are collected later."""
        for id in ids:
            self._spared_until.pop(id, None)
        with suppress(Refused):
            for some in _in_batches(sorted(ids)):
                self._server("delete_ports", {"ids": some}).result(_DELETING_SECONDS)

    def collect(self) -> None:
        """For ever. A veth goes with its namespace, so this needs no record, and also clears up after a reboot."""
        while True:
            self._may_have_orphans.wait(_PLUGGING_SECONDS)
            self._may_have_orphans.clear()
            if orphans := self._orphans():
                wait(list(self._making))  # A new port may get here before the answer that names it.
                self._delete_orphans(orphans & self._orphans())

    def _delete_orphans(self, ids: set[str]) -> None:
        try:
            for some in _in_batches(sorted(ids)):
                self.delete(some)
                self._given_back = {id for id in (*self._given_back, *some) if id in self._ports}
        except Refused as error:
            log.debug("Cannot delete the ports of guests that have gone: %s", error)
            time.sleep(_RETRY_SECONDS)
            self._may_have_orphans.set()

    def _orphans(self) -> set[str]:
        now = time.monotonic()
        for id in [id for id, until in list(self._spared_until.items()) if until < now]:
            self._spared_until.pop(id, None)
        own = (id for id, port in self._ports.items() if port.device_owner == OF_A_NAMESPACE)
        unwanted = [id for id in own if id not in self._spared_until and id not in self._given_back]
        return {id for id in unwanted if stem(id) not in self._devices.by_port}

    def _spared(self, pending: Pending) -> Wiring:
        wiring = msgspec.convert(pending.result(), Wiring)
        self._spared_until[wiring.id] = time.monotonic() + _PLUGGING_SECONDS
        return wiring


def _in_batches(ids: list[str]) -> list[list[str]]:
    return [ids[start : start + _DELETED_AT_ONCE] for start in range(0, len(ids), _DELETED_AT_ONCE)]
