"""The machine's network devices, read again whenever the kernel says that one changed."""

import errno
import socket
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from netmuster.agent.linux.programs import batch

# Devices are marked as ours by their group, which nftables can match on too.
SEALED = 0x6E6D01  # Nothing that comes in here reaches the host itself.
OPEN = 0x6E6D02  # On the operator's own bridge, where the host is a neighbour like any other.
_DOOMED = 0x6E6D03
_OUR_GROUPS = frozenset(map(str, (SEALED, OPEN, _DOOMED)))

# A bridge with no MAC of its own takes the lowest among its ports. Hypervisors begin their taps' with "fe" too.
_HIGHEST_MAC = "fe:ff:ff:ff:ff:ff"

_LINK_AND_ADDRESS_EVENTS = 0x1 | 0x10 | 0x100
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

    @property
    def is_ours(self) -> bool:
        return self.group in _OUR_GROUPS

    @property
    def bare_addresses(self) -> tuple[str, ...]:
        return tuple(address.partition("/")[0] for address in self.addresses)

    @property
    def routable_addresses(self) -> set[str]:
        return {address for address in self.addresses if not address.startswith("fe80:")}


class _Address(msgspec.Struct):
    local: str
    prefixlen: int


class _AsPort(msgspec.Struct):
    flood: bool = False


class _AsVxlan(msgspec.Struct):
    port: Any = 0  # Other kinds of device have these keys too, with other types.
    id: Any = 0


class _Details(msgspec.Struct):
    info_kind: str = ""
    info_data: _AsVxlan = msgspec.field(default_factory=_AsVxlan)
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
            # The group is what seals a port, so it comes before the bridge.
            yield f"link set dev {name} group {self.group} mtu {self.mtu}"
            if self.group == OPEN and not (device and (device.master == self.master or device.mac.startswith("fe"))):
                yield f"link set dev {name} address {_HIGHEST_MAC}"
            yield f"link set dev {name} {f'master {self.master}' if self.master else 'nomaster'}"
            yield f"link set dev {name} {'up' if self.is_up else 'down'}"


class Devices:
    def __init__(self) -> None:
        self.all: Mapping[str, Device] = {}
        self._events: socket.socket | None = None
        self._deleting = threading.Lock()  # There is one group for the doomed.

    def fileno(self) -> int:
        """Readable when `refresh` has something to do."""
        assert self._events
        return self._events.fileno()

    def refresh(self) -> None:
        if self._events is None:
            self._events = socket.socket(
                socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE
            )
            self._events.bind((0, _LINK_AND_ADDRESS_EVENTS))
        elif not _drain(self._events):
            return
        try:
            self.all = read_devices()
        except Exception:
            self._events.close()  # The events are spent, so the next call must read in any case.
            self._events = None
            raise

    def behind(self, device: Device) -> list[Device]:
        """The NICs that traffic through a device leaves by: itself, or the operator's own ports if it is a bridge."""
        if device.kind != "bridge":
            return [device]
        return [it for it in self.all.values() if it.master == device.name and not it.is_ours and it.kind != "tun"]

    def holding(self, address: str) -> Device | None:
        return next(
            (device for device in self.all.values() if device.addresses and address in device.bare_addresses), None
        )

    def delete(self, names: Collection[str]) -> None:
        """All at once: the kernel takes about as long over a group as over one device."""
        if names:
            doom = (f"link set dev {name} down group {_DOOMED}" for name in names)
            with self._deleting:
                batch("ip", [*doom, f"link del group {_DOOMED}"])


def _drain(events: socket.socket) -> bool:
    changed = False
    while True:
        try:
            events.recv(1)
        except BlockingIOError:
            return changed
        except OSError as error:
            if error.errno != errno.ENOBUFS:  # That one only says that there were many.
                raise
        changed = True
