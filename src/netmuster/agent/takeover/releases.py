"""Confirms that this host has let go of what a port had, so that the server can give that to another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from netmuster.agent.linux.devices import Devices
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.link import Key, Status
from netmuster.model.names import stem
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port, Release


@dataclass(frozen=True, slots=True)
class Asked:
    releases: Sequence[Release]
    served: frozenset[str]  # Their ports that this host still serves, and that have only given up an address.


class Releases(Step[Asked]):
    """It builds nothing, and answers from what the machine and the other stages show."""

    noun = "releases"
    consumes = (Port, Release)

    def __init__(self, devices: Devices, status_of: Callable[[Key], Status | None]) -> None:
        """`status_of` gives what the other stages report, for the present wanted state."""
        self._devices = devices
        self._status_of = status_of

    def plan(self, wanted: WantedState) -> Mapping[str, Asked]:
        releases = wanted.ordered(Release)
        ports = filter(None, (wanted.all(Port).get(each.port_id) for each in releases))
        served = frozenset(port.id for port in ports if not port.is_standby)
        return {WHOLE_HOST: Asked(releases, served)} if releases else {}

    def ensure(self, id: str, spec: Asked) -> None:
        pass

    def statuses(self, spec: Asked) -> Iterator[Status]:
        return map(_confirmation, spec.releases)

    def observe(self, id: str, spec: Asked) -> Iterator[Status]:
        live = {device.port for device in self._devices.all.values() if device.is_up}
        rebuilt = {id for id in spec.served if (status := self._status_of((Port.kind, id))) and status.state != "ERROR"}
        return (_confirmation(it) for it in spec.releases if stem(it.port_id) not in live or it.port_id in rebuilt)


def _confirmation(release: Release) -> Status:
    return Status(Release.kind, release.id, 0, "ACTIVE", data={"port_id": release.port_id})
