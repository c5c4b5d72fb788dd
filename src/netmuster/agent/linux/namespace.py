"""A service's network namespace: its interfaces, addresses, routes, rules and files."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType

from netmuster.agent.linux import conntrack, inheritance, netns, programs, routing
from netmuster.agent.linux.bridges import Bridges
from netmuster.agent.linux.common_rules import with_common_rules
from netmuster.agent.linux.daemons import PidFileDaemon, stop_all
from netmuster.agent.linux.devices import Device, Devices, parse_devices
from netmuster.agent.linux.interlock import Interlock
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.pulse import Pulse
from netmuster.extensions.agent.machine import Flow, Health, Interface, Question
from netmuster.extensions.agent.nft import NftTable
from netmuster.model.errors import NetmusterError
from netmuster.model.files import replace_whole
from netmuster.model.names import SEALED, stem

_TABLES_FILE = "tables.json"
_OWN_TABLE = "inet netmuster"
_SYSCTLS = {
    "ipv4/conf/all/promote_secondaries": "1",
    "ipv4/conf/all/arp_notify": "1",
    "ipv6/conf/all/accept_dad": "0",
}
# Duplicate address detection would hold up the first reply by over a second, and the server allocates anyway.
_IPV6_SYSCTLS = {"accept_dad": "0", "accept_ra": "0"}
# After a move, the answer to the first question may still go to the old host. The kernel would wait a second.
_NEIGHBOUR_SYSCTLS = {"retrans_time_ms": "30", "mcast_solicit": "20", "ucast_solicit": "10"}
_INTERFACE_SYSCTLS = {"ipv6/conf": _IPV6_SYSCTLS, "ipv4/neigh": _NEIGHBOUR_SYSCTLS, "ipv6/neigh": _NEIGHBOUR_SYSCTLS}


def host_side_name(interface: Interface) -> str:
    return outer_name(interface.prefix, interface.attachment.port.id)


def outer_name(prefix: str, port_id: str) -> str:
    """Of the host's end of an interface."""
    return f"{prefix[:2]}h{stem(port_id)}"


def disable_ipv6(*names: str) -> None:
    netns.set_sysctls({f"ipv6/conf/{name}/disable_ipv6": "1" for name in names})


class LinuxNamespace:
    def __init__(self, name: str, folder: Path, devices: Devices, bridges: Bridges, interlock: Interlock) -> None:
        self.name = name
        self.folder = folder
        self._devices = devices
        self._bridges = bridges
        self._interlock = interlock
        self.incarnation = 0
        self._tables = Tables()
        with suppress(FileNotFoundError):
            self._tables = Tables((folder / _TABLES_FILE).read_bytes())
        self._recording, self._writing = threading.Lock(), threading.Lock()
        self._interfaces: Sequence[Interface] = ()
        self._is_disinherited = False
        self._pulses: dict[str, Pulse] = {}

    def build(
        self,
        interfaces: Sequence[Interface],
        sysctls: Mapping[str, str] = MappingProxyType({}),
        rules: NftTable | str | None = None,
    ) -> None:
        self._interfaces = interfaces
        self.folder.mkdir(0o755, parents=True, exist_ok=True)  # First, since it marks the namespace as ours.
        self.folder.chmod(0o755)
        is_new = not netns.exists(self.name)
        if is_new:
            self.close()
            self.incarnation += 1
        programs.batch("ip", list(self._host_side(interfaces, is_new)))
        disable_ipv6(*map(host_side_name, interfaces))
        for each in interfaces:
            self._interlock.settle(host_side_name(each), each.attachment)
        with netns.inside(self.name):
            own = {
                f"{folder}/{each.name}/{key}": value
                for each in interfaces
                for folder, values in _INTERFACE_SYSCTLS.items()
                for key, value in values.items()
            }
            for each in interfaces:  # A standby's link may rise with a thousand others. The switch announces those.
                own[f"ipv6/conf/{each.name}/ndisc_notify"] = "0" if each.attachment.port.standby_for else "1"
            if is_new or not self._is_disinherited:
                inheritance.undo(sysctls, [each.name for each in interfaces])
                self._is_disinherited = True
            netns.set_sysctls({**_SYSCTLS, **own, **sysctls})
            # Before any address, so that no packet passes unfiltered or untranslated.
            with self._changing_tables():
                self._tables.keep(_OWN_TABLE, with_common_rules(rules, interfaces))
                self._tables.repair()
            devices, routes = ({}, set[routing.Place]()) if is_new else _read_inside()
            programs.batch("ip", list(_inside(interfaces, devices, routes)))
            for each in (it for it in interfaces if it.table):
                routing.steer(each, is_new)

    def is_intact(self) -> bool:
        for each in self._interfaces:
            if each.attachment.network.id in self._bridges.faults:
                return False
            name = host_side_name(each)
            if not self._bridges.setting_for(each.attachment, name).holds_for(self._devices.all.get(name)):
                return False
        if not netns.exists(self.name):
            return False
        with netns.inside(self.name):
            return self._tables.are_intact()

    def keep_table(self, name: str, body: NftTable | str | None) -> None:
        with netns.inside(self.name), self._changing_tables():
            self._tables.keep(name, body)

    @property
    def exists(self) -> bool:
        return netns.exists(self.name)

    @property
    def tables(self) -> Mapping[str, NftTable | str]:
        """Those that are kept. From any thread."""
        return dict(self._tables.kept)

    @property
    def inherited(self) -> Collection[str]:
        return self._tables.inherited

    def drop_inherited(self, name: str) -> None:
        if netns.exists(self.name):
            with netns.inside(self.name), self._changing_tables():
                self._tables.drop_inherited(name)

    def run(self, *command: str, input: str | None = None) -> str:
        with netns.inside(self.name):
            return programs.run(*command, input=input)

    def forget_connections(self, is_stale: Callable[[Flow], bool]) -> None:
        with netns.inside(self.name):
            conntrack.forget(is_stale)

    def holds(self, name: str, text: str) -> bool:
        path = self.folder / name
        return path.exists() and path.read_bytes() == text.encode()

    def write(self, name: str, text: str) -> None:
        with self._writing:  # Two threads would use the same draft.
            if not self.holds(name, text):
                replace_whole(self.folder / name, text.encode())

    def daemon(self, name: str) -> PidFileDaemon:
        return PidFileDaemon(self.folder / f"{name}.pid")

    def health(self, daemon: str, question: Question) -> Health:
        if (pid := self.daemon(daemon).pid) is None:
            self._pulses.pop(daemon, None)
            return Health.STOPPED
        if daemon not in self._pulses or self._pulses[daemon].pid != pid:
            self._pulses[daemon] = Pulse(pid, self.name, question)
        return self._pulses[daemon].take()

    def close(self) -> None:
        """Lets go of the kernel's namespace, which has lost its name or is about to."""
        self._tables.close()

    @contextmanager
    def _changing_tables(self) -> Iterator[None]:
        """On record, so that the next run can restore an extension's table before that extension has started."""
        with self._recording:
            try:
                yield
            finally:
                self.write(_TABLES_FILE, self._tables.record().decode())

    def _host_side(self, interfaces: Sequence[Interface], is_new: bool) -> Iterator[str]:
        settings = {(name := host_side_name(it)): self._bridges.setting_for(it.attachment, name) for it in interfaces}
        devices = self._devices.others
        own = {name for name, device in devices.items() if device.alias == self.name and device.is_ours}
        yield from (f"link del dev {name}" for name in own if is_new or name not in settings)
        if is_new:
            self._forget_lost_namespace()
            yield f"netns add {self.name}"
        for each in interfaces:
            name, device = host_side_name(each), devices.get(host_side_name(each))
            if device and not device.alias:  # An earlier run was cut short while it made this pair.
                yield f"link del dev {name}"
            elif device and device.alias != self.name:
                raise NetmusterError(f"Port {each.attachment.port.id} has not left {device.alias} yet.")
            if is_new or name not in own:
                device, mtu, mac = None, each.attachment.network.mtu, each.attachment.port.mac
                peer = f"peer name {each.name} address {mac} mtu {mtu} netns {self.name}"
                yield f"link add name {name} group {SEALED} type veth {peer}"
                yield f"link set dev {name} alias {self.name}"
            yield from settings[name].port_commands(name, device)

    def _forget_lost_namespace(self) -> None:
        """If someone deleted the name, our daemons are still in the old namespace, which nothing leads to now."""
        (netns.NAMESPACES / self.name).unlink(missing_ok=True)
        stop_all(self.folder)


def _read_inside() -> tuple[dict[str, Device], set[routing.Place]]:
    devices, routes = programs.batch("ip", ["address show", routing.LISTING]).splitlines()
    return parse_devices(devices), routing.parse_places(routes)


def _inside(
    interfaces: Sequence[Interface], devices: Mapping[str, Device], routes: set[routing.Place]
) -> Iterator[str]:
    before, after = routing.route_commands(interfaces, routes)
    if "lo" not in devices or not devices["lo"].is_up:
        yield "link set dev lo up"
    yield from before
    for each in interfaces:
        yield from _interface(each, devices.get(each.name))
    yield from after


def _interface(interface: Interface, device: Device | None) -> Iterator[str]:
    name, attachment = interface.name, interface.attachment
    wanted = {*attachment.addresses, *interface.extra_addresses}
    found = device.routable_addresses if device else set()
    if device is None or not device.is_up or device.mtu != attachment.network.mtu:
        yield f"link set dev {name} mtu {attachment.network.mtu} up"
    yield from (f"address del {address} dev {name}" for address in sorted(found - wanted))
    for address in (*attachment.addresses, *interface.extra_addresses):
        if address not in found:
            yield f"address replace {address} dev {name}{' nodad' if ':' in address else ''}"
    if wanted - found or (device and device.mac != attachment.port.mac):
        # Setting the MAC, even to what it is, makes the kernel announce every address to the neighbours.
        yield f"link set dev {name} address {attachment.port.mac}"
