"""The machine's network devices, read again whenever the kernel says that one changed."""

import errno
import re
import socket
import struct
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from netmuster.agent.linux.programs import ProgramFailed, batch
from netmuster.model.names import ENCRYPTED, OPEN, SEALED, stem

_DOOMED = 0x6E6D03
_OUR_GROUPS = frozenset(map(str, (SEALED, OPEN, ENCRYPTED, _DOOMED)))

# A bridge with no MAC of its own takes the lowest among its ports. Hypervisors begin their taps' with "fe" too.
_HIGHEST_MAC = "fe:ff:ff:ff:ff:ff"

GUEST_MARK = "netmuster:"  # How the alias of a guest's device begins. It ends with the port's id.
_GUEST_NAME = re.compile(r"tap[0-9a-f]{8}-[0-9a-f]{2}")

_LINK_AND_ADDRESS_EVENTS = 0x1 | 0x10 | 0x100
_EVENT = struct.Struct("=20xI")  # Both kinds have the device's index here.
_READ_ALL_SECONDS = 30  # A change to a device that is down, such as a new alias, may be no event.
_GRE_FALLBACKS = ("gre0", "gretap0", "erspan0")  # The driver puts these in every namespace, and they cannot be deleted.


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    index: int
    kind: str
    mac: str
    mtu: int
    is_up: bool
    has_carrier: bool
    master: str | None
    group: str
    alias: str
    addresses: tuple[str, ...]  # With prefix lengths.
    floods: bool  # As a bridge's port, it gets the frames that the bridge has no entry for.
    vxlan: tuple[int, int] | None = None  # A VXLAN device's UDP port and VNI.
    guest: str | None = None  # For a guest's device, the first 11 characters of its port's id.
    forwards: bool = True  # As a bridge's port, it has a carrier and spanning tree does not hold it back.
    has_stp: bool = False  # As a bridge, it runs spanning tree.
    needs_vlans: bool = False  # As a bridge, it passes nothing for a new port until that is given a VLAN.

    @property
    def is_ours(self) -> bool:
        return self.group in _OUR_GROUPS

    @property
    def port(self) -> str | None:
        """The first 11 characters of the id of the port, a guest's or a service's, that it joins to a bridge."""
        if not (self.is_ours and self.master):
            return None
        return self.guest or (self.name[3:] if self.kind == "veth" and self.name[2:3] == "h" else None)

    @property
    def bare_addresses(self) -> tuple[str, ...]:
        return tuple(address.partition("/")[0] for address in self.addresses)

    @property
    def routable_addresses(self) -> set[str]:
        return {address for address in self.addresses if not address.startswith("fe80:")}


def nics_behind(device: Device, devices: Mapping[str, Device]) -> list[Device]:
    """Those that traffic through a device leaves by: itself, or the operator's own ports if it is a bridge."""
    if device.kind != "bridge":
        return [device]
    own = (it for it in devices.values() if it.master == device.name and not (it.is_ours or it.guest))
    return [it for it in own if it.kind != "tun"]


class _Address(msgspec.Struct):
    local: str
    prefixlen: int


class _AsPort(msgspec.Struct):
    flood: bool = False
    state: Any = None


class _OfItsKind(msgspec.Struct):
    port: Any = 0  # Kinds of device other than VXLAN have these two keys too, with other types.
    id: Any = 0
    stp_state: int = 0
    vlan_filtering: int = 0
    vlan_default_pvid: int = 1


class _Details(msgspec.Struct):
    info_kind: str = ""
    info_data: _OfItsKind = msgspec.field(default_factory=_OfItsKind)
    info_slave_data: _AsPort = msgspec.field(default_factory=_AsPort)

    @property
    def vxlan(self) -> tuple[int, int] | None:
        return (self.info_data.port, self.info_data.id) if self.info_kind == "vxlan" else None


class _Shown(msgspec.Struct):
    """A device as `ip` prints it. Decoding only these keys is what keeps a thousand devices quick."""

    ifname: str
    ifindex: int
    mtu: int
    flags: list[str]
    addr_info: list[_Address]
    address: str = ""
    master: str | None = None
    group: str = ""
    ifalias: str = ""
    linkinfo: _Details = msgspec.field(default_factory=_Details)

    @property
    def guest(self) -> str | None:
        if self.ifalias.startswith(GUEST_MARK):
            return stem(self.ifalias.rpartition(":")[2])
        return self.ifname[3:] if _GUEST_NAME.fullmatch(self.ifname) else None


def read_devices() -> dict[str, Device]:
    """In the calling thread's network namespace."""
    return parse_devices(batch("ip", ["address show"]))


def parse_devices(output: str) -> dict[str, Device]:
    return {
        shown.ifname: Device(
            name=shown.ifname,
            index=shown.ifindex,
            kind=shown.linkinfo.info_kind,
            mac=shown.address,
            mtu=shown.mtu,
            is_up="UP" in shown.flags,
            has_carrier="NO-CARRIER" not in shown.flags,
            master=shown.master,
            group=shown.group,
            alias=shown.ifalias,
            addresses=tuple(f"{each.local}/{each.prefixlen}" for each in shown.addr_info),
            floods=shown.linkinfo.info_slave_data.flood,
            vxlan=shown.linkinfo.vxlan,
            guest=shown.guest,
            forwards=shown.linkinfo.info_slave_data.state == "forwarding",
            has_stp=bool(shown.linkinfo.info_data.stp_state),
            needs_vlans=bool(
                shown.linkinfo.info_data.vlan_filtering and not shown.linkinfo.info_data.vlan_default_pvid
            ),
        )
        for shown in msgspec.json.decode(output, type=list[_Shown])
        if shown.ifname not in _GRE_FALLBACKS or "UP" in shown.flags
    }


@dataclass(frozen=True, slots=True)
class Setting:
    """How a device should be set."""

    master: str | None
    mtu: int
    is_up: bool = True
    group: int = SEALED

    def holds_for(self, device: Device | None) -> bool:
        wanted = (self.master, self.mtu, self.is_up, str(self.group))
        return device is not None and (device.master, device.mtu, device.is_up, device.group) == wanted

    def commands(self, name: str, device: Device | None) -> Iterator[str]:
        if not self.holds_for(device):
            yield from self._placing(name, device)
            yield f"link set dev {name} {'up' if self.is_up else 'down'}"

    def port_commands(self, name: str, device: Device | None) -> Iterator[str]:
        """For a port, which only the interlock may raise."""
        if device and device.is_up and device.master != self.master:
            yield f"link set dev {name} down"
        if not (device and replace(self, is_up=device.is_up).holds_for(device)):
            yield from self._placing(name, device)

    def _placing(self, name: str, device: Device | None) -> Iterator[str]:
        # The group is what seals a port, so it comes before the bridge.
        yield f"link set dev {name} group {self.group} mtu {self.mtu}"
        if self.group == OPEN and not (device and (device.master == self.master or device.mac.startswith("fe"))):
            yield f"link set dev {name} address {_HIGHEST_MAC}"
        yield f"link set dev {name} {f'master {self.master}' if self.master else 'nomaster'}"


class Devices:
    """Each mapping is replaced whole, and keeps the same object for a device that was not read again."""

    def __init__(self) -> None:
        self.all: Mapping[str, Device] = {}  # By name.
        self.by_port: Mapping[str, Device] = {}  # Guests' devices, by `Device.guest`.
        self.others: Mapping[str, Device] = {}  # The rest, by name. It is replaced only when one of them changes.
        self._names: dict[int, str] = {}  # By index.
        self._read_all_at = 0.0
        self._reading = threading.Lock()
        self._is_behind = True  # Until the first read, and after one that failed with its events spent.
        self._deleting = threading.Lock()  # There is one group for the doomed.

    def fileno(self) -> int:
        """Readable when a device has changed since the last `refresh`."""
        return self._events.fileno()

    def refresh(self) -> None:
        with self._reading:
            changed, was_behind, self._is_behind = _drain(self._events), self._is_behind, True
            if was_behind or changed is None or (changed and not self._read_some(changed)):
                self._read_all()
            self._is_behind = False

    @cached_property
    def _events(self) -> socket.socket:
        """It is never closed, since the worker may be waiting on it while another thread refreshes."""
        events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        events.bind((0, _LINK_AND_ADDRESS_EVENTS))
        return events

    def _read_all(self) -> None:
        self._read_all_at = time.monotonic() + _READ_ALL_SECONDS
        devices = read_devices()
        self._names = {device.index: name for name, device in devices.items()}
        self._publish(devices)

    def _read_some(self, indexes: set[int]) -> bool:
        """Returns whether that will do."""
        if time.monotonic() > self._read_all_at or len(indexes) > 8 + len(self.all) // 4:
            return False
        names = {}
        for index in indexes:
            with suppress(OSError):  # It has gone.
                names[index] = socket.if_indextoname(index)
        # The ports of a bridge that is renamed have no event of their own. And `ip -batch` reads some signs as syntax.
        if any(
            self._names.get(index, name) != name or re.search(r"""[#"'\\]""", name) for index, name in names.items()
        ):
            return False
        try:
            shown = batch("ip", [f"address show dev {name}" for name in names.values()])
        except ProgramFailed:  # One has gone meanwhile.
            return False
        devices = dict(self.all)
        for index in indexes:
            devices.pop(self._names.pop(index, ""), None)
        for line in shown.splitlines():
            for name, device in parse_devices(line).items():
                devices[name], self._names[device.index] = device, name
        self._publish(devices)
        return True

    def _publish(self, devices: Mapping[str, Device]) -> None:
        others = {name: device for name, device in devices.items() if not device.guest}
        self.by_port = {device.guest: device for device in devices.values() if device.guest}
        self.all, self.others = devices, self.others if others == self.others else others

    def behind(self, device: Device) -> list[Device]:
        return nics_behind(device, self.others)

    def holding(self, address: str) -> Device | None:
        holders = (it for it in self.others.values() if it.addresses and address in it.bare_addresses)
        return next((it for it in holders if not it.is_ours), None)

    def delete(self, names: Collection[str]) -> None:
        """All at once: the kernel takes about as long over a group as over one device."""
        if names:
            doom = (f"link set dev {name} down group {_DOOMED}" for name in names)
            with self._deleting:
                batch("ip", [*doom, f"link del group {_DOOMED}"])


def _drain(events: socket.socket) -> set[int] | None:
    """The indexes of the devices that have changed. None if there were too many for the kernel to say."""
    changed, is_complete = set[int](), True
    while True:
        try:
            changed.update(_EVENT.unpack(events.recv(_EVENT.size)))
        except BlockingIOError:
            return changed if is_complete else None
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            is_complete = False
