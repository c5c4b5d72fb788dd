"""What a role may do to the machine that it runs on."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from signal import Signals
from typing import Protocol, Self

from netmuster.model.confinement import Confinement
from netmuster.model.link import Status
from netmuster.model.names import stem
from netmuster.model.state import Hold, WantedState
from netmuster.model.wanted import Network, Port, StaticRoute, Subnet


@dataclass(frozen=True, slots=True)
class Attachment:
    """A port on this host, with its network and the subnets that it has addresses on."""

    port: Port
    network: Network
    subnets: Mapping[str, Subnet]
    hold: Hold | None = None
    confinement: Confinement | None = None  # Known to a role that consumes it. `Namespace.build` then enforces it.

    @classmethod
    def of(cls, port: Port, wanted: WantedState) -> Self:
        subnets = {ip.subnet_id: wanted.all(Subnet)[ip.subnet_id] for ip in port.fixed_ips}
        confined = wanted.all(Confinement) if port.work_id and Confinement.kind in wanted.kinds else {}
        return cls(
            port, wanted.all(Network)[port.network_id], subnets, wanted.holds.get(port.id), confined.get(port.id)
        )

    @property
    def is_up(self) -> bool:
        return self.port.up and self.network.up and self.hold is None and not self.port.standby_for

    @property
    def addresses(self) -> tuple[str, ...]:
        """Each with its prefix length."""
        return tuple(self.subnets[ip.subnet_id].with_prefix(ip.ip_address) for ip in self.port.fixed_ips)

    @property
    def status(self) -> Status:
        """As it is once applied. From a standby, ACTIVE means ready."""
        port = self.port
        status = partial(Status, "port", port.id, port.epoch, data={"token": port.token} if port.standby_for else None)
        if self.hold:
            return status("ERROR" if self.hold.is_failure else "DOWN", self.hold.reason)
        if self.is_up or port.standby_for:
            return status("ACTIVE")
        return status("DOWN", "It, or what it belongs to, is disabled.")

    def default_routes(self) -> Iterator[StaticRoute]:
        """Through the first gateway of each IP version."""
        gateways = {
            subnet.version: subnet.gateway for subnet in reversed(list(self.subnets.values())) if subnet.gateway
        }
        own = {ip.ip_address for ip in self.port.fixed_ips}
        for version, gateway in gateways.items():
            if gateway not in own:
                yield StaticRoute("0.0.0.0/0" if version == 4 else "::/0", gateway)


@dataclass(frozen=True, slots=True)
class Interface:
    """A port inside a namespace."""

    prefix: str  # Up to three characters, such as "qr-". The port's id makes up the rest of the name.
    attachment: Attachment
    routes: tuple[StaticRoute, ...] = ()
    extra_addresses: tuple[str, ...] = ()

    @property
    def name(self) -> str:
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

    to: Path | int  # A Unix socket, or a UDP port on the namespace's loopback.
    text: bytes


class Health(Enum):
    STOPPED = auto()
    ANSWERING = auto()
    SILENT = auto()  # Long enough to say so in a status.
    HUNG = auto()  # Long enough to be killed and replaced.

    @property
    def needs_start(self) -> bool:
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
    @property
    def name(self) -> str: ...

    @property
    def folder(self) -> Path:
        """For its programs' files. It lasts as long as the namespace does."""

    @property
    def incarnation(self) -> int:
        """Changes whenever the namespace is made anew."""

    def keep_table(self, name: str, body: str | None) -> None:
        """Replace or remove a further nftables table, such as "inet mine". It is restored like the first."""

    def keep_only(self, names: Collection[str]) -> None:
        """Remove the further tables but for these."""

    def build(
        self, interfaces: Sequence[Interface], sysctls: Mapping[str, str] = ..., rules: str | None = None
    ) -> None:
        """Make it so, leaving alone what is right already. `rules` is the body of the table `inet netmuster`."""

    def is_intact(self) -> bool:
        """Whether it still is as last built. Cheap enough to ask every second."""

    def run(self, *command: str, input: str | None = None) -> str:
        """Run a program inside, with no shell. Returns its output, or raises with its error message."""

    def holds(self, name: str, text: str) -> bool:
        """Whether a file in `folder` has this text."""

    def write(self, name: str, text: str) -> None:
        """Replace a file in `folder`, in one step."""

    def daemon(self, name: str) -> Daemon: ...

    def health(self, daemon: str, question: Question) -> Health:
        """It never waits, and so must be asked again and again, as from `is_intact`."""


class Machine(Protocol):
    def namespace(self, name: str) -> Namespace:
        """A handle. The namespace itself comes with `build`."""

    def namespaces(self, prefix: str) -> set[str]:
        """What follows `prefix` in the names of the namespaces that netmuster made."""

    def run(self, *command: str, input: str | None = None) -> str:
        """As `Namespace.run`, on the host itself."""

    def keep_table(self, name: str, body: str | None) -> None:
        """As `Namespace.keep_table`, on the host itself."""

    def destroy(self, names: Iterable[str]) -> None:
        """Remove namespaces, with their daemons, interfaces and files."""

    @property
    def is_rootless(self) -> bool:
        """In a user namespace there is no other user for a daemon to become."""
