"""Remembers the taps that `port plug --tap` was given. A tap's alias names its port, but goes with the tap."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path

import msgspec

from netmuster.agent.linux import guest_devices
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.programs import batch
from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private

log = logging.getLogger(__name__)
FILE = "taps.json"


class _Tap(msgspec.Struct, frozen=True):
    name: str
    made_as: str


class Taps:
    """Ports go by the first 11 characters of their ids."""

    def __init__(self, state_dir: Path | None = None, has_just_booted: bool = False) -> None:
        """With no folder it remembers only for as long as it lives."""
        self._file = state_dir and state_dir / FILE
        self._taps: dict[str, _Tap] = {}
        if self._file and self._file.exists():
            try:
                self._taps = msgspec.json.decode(self._file.read_bytes(), type=dict[str, _Tap])
            except msgspec.DecodeError as error:
                raise NetmusterError(f"{self._file} is damaged: {error}. Delete it, and plug the taps again.") from None
        # Only a reboot's losses are made good. Whoever deletes a tap may be about to make it again.
        self._lost = {id for id, tap in self._taps.items() if has_just_booted and tap.made_as == guest_devices.TAP}
        self._indexes: dict[str, int] = {}  # As last seen with their aliases.
        self._lock = threading.Lock()

    def note(self, id: str, device: Device) -> None:
        """That this is the port's device now."""
        made_as = guest_devices.made_as(device)
        tap = _Tap(device.name, made_as) if made_as in (guest_devices.TAP, guest_devices.LENT_TAP) else None
        self._lost.discard(id)
        if tap:
            self._indexes[id] = device.index
        self._store(id, tap)

    def forget(self, id: str) -> None:
        self._indexes.pop(id, None)
        self._store(id, None)

    def is_back(self, id: str, devices: Mapping[str, Device]) -> bool:
        """For a port that has no device, whether `bring_back` would give it one."""
        if (tap := self._taps.get(id)) is None:
            return False
        if (device := devices.get(tap.name)) is None:
            return id in self._lost
        # The very same tap without its alias has been unplugged.
        return device.index != self._indexes.get(id) and guest_devices.is_free_tap(device)

    def bring_back(self, id: str, port_id: str, devices: Mapping[str, Device]) -> None:
        tap = self._taps[id]
        making = [] if tap.name in devices else [guest_devices.making_tap(tap.name)]
        batch("ip", [*making, guest_devices.marking_tap(tap.name, tap.made_as, port_id)])

    def _store(self, id: str, tap: _Tap | None) -> None:
        if self._taps.get(id) == tap:
            return
        with self._lock:
            others = {key: it for key, it in self._taps.items() if key != id and not (tap and it.name == tap.name)}
            self._taps = others | ({id: tap} if tap else {})
            try:
                if self._file:
                    write_private(self._file, msgspec.json.encode(self._taps))
            except OSError as error:  # A full disk is no reason to cut a guest off.
                log.warning("Cannot record the taps, so one may need `port plug` again after a reboot: %s", error)
