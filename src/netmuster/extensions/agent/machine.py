"""What a role may do to the machine that it runs on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from signal import Signals
from typing import Any, Protocol, Self

from netmuster.extensions.agent.nft import NftTable
from netmuster.extensions.agent.shared_daemon import SharedDaemon
from netmuster.model.confinement import Confinement
from netmuster.model.link import Status
from netmuster.model.names import stem
from netmuster.model.state import Hold, WantedState
from netmuster.model.wanted import DISABLED, Network, Port, StaticRoute, Subnet


@dataclass(frozen=True, slots=True)
class Attachment:
    """A port on this host, with its network and the subnets that it has addresses on."""

    port: Port
    network: Network
    subnets: Mapping[str, Subnet]
    """By id."""
    hold: Hold | None = None
    """Why this host keeps it shut, if it does."""
    confinement: Confinement | None = None
    """Known to a role that consumes it. `Namespace.build` then enforces it."""

    @classmethod
    def of(cls, port: Port, wanted: WantedState) -> Self:
        """For a `plan`. `wanted.each(Port, Attachment.of)` has them all."""
        subnets = {ip.subnet_id: wanted.all(Subnet)[ip.subnet_id] for ip in port.fixed_ips}
        confined = wanted.all(Confinement) if port.is_service and Confinement.kind in wanted.kinds else {}
        return cls(
            port, wanted.all(Network)[port.network_id], subnets, wanted.holds.get(port.id), confined.get(port.id)
        )

    @property
    def is_up(self) -> bool:
        """Whether it is to pass packets on this host."""
        return self.port.up and self.network.up and self.hold is None and not self.port.is_standby

    @property
    def addresses(self) -> tuple[str, ...]:
        """Each with its prefix length."""
        return tuple(self.subnets[ip.subnet_id].with_prefix(ip.ip_address) for ip in self.port.fixed_ips)

    @property
    def status(self) -> Status:
        """As it is once applied. From a standby, ACTIVE means ready."""
        port = self.port
        status = partial(Status, "port", port.id, port.epoch, data={"token": port.token} if port.is_standby else None)
        if self.hold:
            return status("ERROR" if self.hold.is_failure else "DOWN", self.hold.reason)
        if self.is_up or port.standby_for:
            return status("ACTIVE")
        return status("DOWN", DISABLED)

    def default_routes(self) -> Iterator[StaticRoute]:
        """Through the first gateway of each IP version."""
        gateways = {
            subnet.version: subnet.gateway for subnet in reversed(list(self.subnets.values())) if subnet.gateway
        }
        own = {ip.ip_address for ip in self.port.fixed_ips}
        for version, gateway in gateways.items():
            if gateway not in own:
                yield StaticRoute("0.0.0.0/0" if version == 4 else "::/0", gateway)

    def data(self, device: str) -> dict[str, Any]:
        """As extensions get it, under Neutron's keys."""
        port, network = self.port, self.network
        return {
            "id": port.id,
            "port_id": port.id,
            "project_id": port.project_id,
            "device": device,
            "device_owner": port.device_owner,
            "admin_state_up": port.up,
            "mac_address": port.mac,
            "fixed_ips": [{"subnet_id": ip.subnet_id, "ip_address": ip.ip_address} for ip in port.fixed_ips],
            "subnets": [{"id": it.id, "cidr": it.cidr, "gateway_ip": it.gateway} for it in self.subnets.values()],
            "network_id": network.id,
            "network_type": network.type,
            "physical_network": network.physical_network,
            "segmentation_id": network.segment,
            "mtu": network.mtu,
            "required_extensions": list(port.requires),
        }


@dataclass(frozen=True, slots=True)
class Interface:
    """A port inside a namespace."""

    prefix: str
    """Three characters, such as "qr-". The port's id makes up the rest of the name."""
    attachment: Attachment
    routes: tuple[StaticRoute, ...] = ()
    extra_addresses: tuple[str, ...] = ()
    """Beside the port's own, each with its prefix length."""
    on_link: tuple[str, ...] = ()
    """Further prefixes on its wire. A route to the same prefix wins, and so does another interface's subnet."""
    table: int | None = None
    """The number of a routing table that has only its routes, and that packets from its port's addresses try first."""

    @property
    def name(self) -> str:
        """Its device's, inside the namespace."""
        return self.prefix + stem(self.attachment.port.id)


def with_usable_routes(interfaces: Sequence[Interface]) -> list[Interface]:
    """A subnet's gateway and routes are meant for guests, and may lead to what is no neighbour in this namespace."""

    def is_usable(route: StaticRoute, through: Interface) -> bool:
        hop = ip_address(route.nexthop)
        for each in interfaces:
            for ip in each.attachment.port.fixed_ips:
                cidr = ip_network(each.attachment.subnets[ip.subnet_id].cidr)
                is_broadcast = hop.version == 4 and cidr.prefixlen < 31 and hop == cidr.broadcast_address
                if route.nexthop == ip.ip_address or is_broadcast or (hop in cidr and each is not through):
                    return False
        return not hop.is_unspecified

    return [replace(each, routes=tuple(it for it in each.routes if is_usable(it, each))) for each in interfaces]


@dataclass(frozen=True, slots=True)
class Question:
    """What a daemon that works answers at once."""

    to: Path | int
    """A Unix socket, or a UDP port on the namespace's loopback."""
    text: bytes


@dataclass(frozen=True, slots=True)
class Flow:
    """A connection that a namespace tracks, as its first packet had it, and as that was translated."""

    protocol: int  # Its number, such as 6 for TCP.
    source: str
    destination: str
    new_source: str
    new_destination: str
    port: int = 0  # The destination's. 0 for a protocol with no ports.
    new_port: int = 0


class Health(Enum):
    """How a daemon answers. It is SILENT long enough to say so in a status, or HUNG long enough to be replaced."""

    STOPPED = auto()
    ANSWERING = auto()
    SILENT = auto()
    HUNG = auto()

    @property
    def needs_start(self) -> bool:
        """Whether it is stopped or hung."""
        return self in (Health.STOPPED, Health.HUNG)


class Daemon(Protocol):
    """A program that puts itself in the background, and outlives the agent."""

    @property
    def pid_file(self) -> Path:
        """Where the program must be told to write its process id."""

    @property
    def pid(self) -> int | None:
        """None unless it is running."""

    def signal(self, signal: Signals) -> None: ...

    def stop(self) -> None: ...

    def kill(self) -> None:
        """For one that would not hear a request to stop."""


class Namespace(Protocol):
    """A network namespace of netmuster's, with its devices, rules, files and daemons."""

    @property
    def name(self) -> str: ...

    @property
    def folder(self) -> Path:
        """For its programs' files. It lasts as long as the namespace does."""

    @property
    def incarnation(self) -> int:
        """Changes whenever the namespace is made anew."""

    @property
    def exists(self) -> bool:
        """Whether the kernel has it now."""

    def keep_table(self, name: str, body: NftTable | str | None) -> None:
        """Make a further nftables table so, such as "inet mine", as `keep_rules` does. None removes it."""

    def build(
        self, interfaces: Sequence[Interface], sysctls: Mapping[str, str] = ..., rules: NftTable | str | None = None
    ) -> None:
        """Make it so, leaving alone what is right already. `rules` are the table `inet netmuster`."""

    def is_intact(self) -> bool:
        """Whether it still is as last built. Cheap enough to ask every second."""

    def run(self, *command: str, input: str | None = None) -> str:
        """Run a program inside, with no shell. Returns its output, or raises with its error message."""

    def forget_connections(self, is_stale: Callable[[Flow], bool]) -> None:
        """Stop tracking these, so that their next packets are judged and translated afresh."""

    def holds(self, name: str, text: str) -> bool:
        """Whether a file in `folder` has this text."""

    def write(self, name: str, text: str) -> None:
        """Replace a file in `folder`, in one step."""

    def daemon(self, name: str) -> Daemon:
        """A handle for the program whose process id is kept under that name."""

    def health(self, daemon: str, question: Question) -> Health:
        """It never waits, and so must be asked again and again, as from `is_intact`."""


@dataclass(frozen=True, slots=True)
class Bridge:
    """The bridge that carries a network on this host."""

    name: str
    is_operators: bool
    """Whether it is one of `bridge_mappings`, which carries the host's own traffic too."""


class GuestDevice(Protocol):
    """The host's end of a guest's port."""

    @property
    def name(self) -> str: ...

    @property
    def is_ours(self) -> bool:
        """Whether the agent has put it on a bridge, and has yet to take it off."""


class Machine(Protocol):
    """The host that a builder runs on."""

    def namespace(self, name: str) -> Namespace:
        """A handle. The namespace itself comes with `build`."""

    def namespaces(self, prefix: str) -> set[str]:
        """What follows `prefix` in the names of the namespaces that netmuster made."""

    def run(self, *command: str, input: str | None = None) -> str:
        """As `Namespace.run`, on the host itself."""

    def keep_table(self, name: str, body: NftTable | str | None) -> None:
        """As `Namespace.keep_table`, on the host itself."""

    def keep_stopgap(self, table: str, body: str | None) -> None:
        """A few rules to load the moment that another program deletes or edits that table, until it is restored.

        Give them once the table is loaded. They go with it.
        """

    def forget_connections(self, zone: int, is_stale: Callable[[Flow], bool]) -> None:
        """As `Namespace.forget_connections`, in one zone of the host's own table."""

    def bridge_of(self, network: Network) -> Bridge:
        """It follows from the settings alone, so a `plan` may ask."""

    @property
    def guest_devices(self) -> Mapping[str, GuestDevice]:
        """By the `stem` of each one's port's id. The mapping never changes, and is replaced when a device does."""

    def shared_daemon(self, name: str, module: str) -> SharedDaemon:
        """A handle. The process comes with its first value."""

    def remember(self, name: str, content: bytes | None) -> None:
        """Keep a note for later runs of the agent, until a reboot. None forgets it."""

    def recall(self, name: str) -> bytes | None:
        """That note, if there is one."""

    def destroy(self, names: Iterable[str]) -> None:
        """Remove namespaces, with their daemons, interfaces and files."""

    @property
    def is_rootless(self) -> bool:
        """In a user namespace there is no other user for a daemon to become."""
