"""A feature's part in `netmuster trace`, which follows a packet and its reply without sending either."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from typing import ClassVar, Literal, Protocol, Self, TypeVar

from sqlalchemy import CompoundSelect

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.state import WantedState
from netmuster.model.wanted import Value

V = TypeVar("V", bound=Value)


def is_in(address: str, *prefixes: str) -> bool:
    """Whether any of them holds it. One may have host bits, or be a single address."""
    return any(ip_address(address) in ip_network(prefix, strict=False) for prefix in prefixes)


@dataclass(frozen=True, slots=True)
class Packet:
    """The first of a connection, or the reply to that. With "icmp" it is a ping."""

    protocol: Literal["icmp", "tcp", "udp"]
    source: str
    destination: str
    source_port: int = 0
    port: int = 0
    """The destination's."""
    is_reply: bool = False

    @property
    def version(self) -> int:
        return 6 if ":" in self.source else 4

    @property
    def protocol_number(self) -> int:
        return {"tcp": 6, "udp": 17, "icmp": 1 if self.version == 4 else 58}[self.protocol]

    @property
    def icmp_type(self) -> int | None:
        """That of an echo request or an echo reply. Its code is 0."""
        return {4: (8, 0), 6: (128, 129)}[self.version][self.is_reply] if self.protocol == "icmp" else None

    def reversed(self) -> Self:
        """A request's reply, or a reply's request."""
        ends = replace(self, source=self.destination, destination=self.source)
        return replace(ends, source_port=self.port, port=self.source_port, is_reply=not self.is_reply)

    def __str__(self) -> str:
        form = "{0}" if self.protocol == "icmp" else "{0}:{1}" if self.version == 4 else "[{0}]:{1}"
        ends = form.format(self.source, self.source_port), form.format(self.destination, self.port)
        return f"{self.protocol} {ends[0]} > {ends[1]}"


@dataclass(frozen=True, slots=True)
class Departure:
    """A packet that is sent out of a port, to the neighbour with the address `next_hop`."""

    port: Row
    packet: Packet
    next_hop: str


@dataclass(frozen=True, slots=True)
class Thing:
    """A member of a collection as the caller may know it. In a sentence it reads as "router edge"."""

    type: str
    id: str | None
    """None if the caller may not see it. Its title then says only that it is another project's."""
    name: str | None
    title: str
    is_yours: bool = False
    """The caller owns it, and so could run a command that changes it."""
    changed_at: str | None = None
    """When it last changed. A host that has been behind since then may not have applied it."""
    published_as: str | None = None
    """The id of the row that is published when it changes, as a group is for its rule. With None, the time decides."""
    is_pending: bool = False
    """Its own status says that its host has yet to report on a change."""
    for_project: str = ""
    """The option for a command that makes a part of it, if an administrator is logged in to another project."""

    def __str__(self) -> str:
        return self.title


class Dropped(Exception):
    """Ends a trace. Its text says why, `by` is what decides, and `commands` would open the way."""

    def __init__(self, step: str, text: str, by: Thing, commands: Iterable[str] = ()) -> None:
        super().__init__(text)
        self.step, self.by, self.commands = step, by, list(commands)


class Trace(Protocol):
    """One trace, as tracers have it. What they say inside another project's things never reaches a member."""

    @property
    def tx(self) -> Transaction:
        """It only reads, and acts as the server."""

    @property
    def target(self) -> Row | None:
        """The port that the request is meant for, if the caller knows of one."""

    def values(self, type: type[V], id: str, publisher: str | None = None) -> list[V]:
        """Those of a type that hosts are told for one row. The publisher's name is the type's `kind`, unless given."""

    def wanted(self, ports: Sequence[Row], types: Sequence[type[Value]], values: Iterable[Value]) -> WantedState:
        """A host's wanted state with only these ports, their networks and subnets, and these values. For a `plan`."""

    def users_of(self, address: str) -> CompoundSelect[str]:
        """For a query: the ids of the ports, on any network, that have it as their own or in an address pair."""

    def thing(self, resource: str, row: Row, title: str | None = None) -> Thing:
        """Name things only through this, as it hides those that the caller may not see."""

    def passes(self, step: str, text: str, by: Thing) -> None:
        """Add a hop: a label such as "route", a sentence, and what decided."""

    def relies_on(self, thing: Thing) -> None:
        """With no hop of its own: the packet passes here only if the host has this thing's last change."""

    def warn(self, text: str) -> None:
        """Say something that does not decide the verdict."""

    def assume(self, text: str) -> None:
        """The same, for what the verdict rests on though it cannot be known. The trace is then not `complete`."""

    def forward(self, inward: Row, outward: Row, packet: Packet, is_tracked: bool) -> None:
        """Have every tracer's `forwarding` judge a packet between two ports of one namespace."""

    def call(self, departure: Departure) -> None:
        """Follow a further connection, as a proxy opens, and its reply. Raises `Dropped`."""

    def try_call(self, departure: Departure) -> Dropped | None:
        """The same, but it adds no hops, and returns what it would raise."""


class Tracer:
    """Judges packets as its feature does on the hosts. Each trace has its own, so it may remember connections.

    A method lets a packet go on by returning, and raises `Dropped` to stop it. Those left out do nothing.
    """

    device_owners: ClassVar[tuple[str, ...]] = ()
    """The service ports that it stands behind. Only for those are `send`, `receive`, `answerer` and `behind` called."""
    requirements: ClassVar[tuple[str, ...]] = ()
    """The extensions that it speaks for. A trace is not `complete` if a port on its way requires one that none does."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.tx = trace, trace.tx

    def leaving(self, port: Row, packet: Packet) -> None:
        """A packet goes from any port onto its network."""

    def entering(self, port: Row, packet: Packet) -> None:
        """A packet comes from the network to any port."""

    def forwarding(self, inward: Row, outward: Row, packet: Packet, is_tracked: bool) -> None:
        """A router passes a packet on. It has its inner addresses. `is_tracked`: a reply whose request came by here."""

    def ways_in(self, port: Row, packet: Packet) -> Iterable[tuple[Row, Packet]]:
        """For a packet that is to arrive at any port: where one from outside would come in, and how it would look."""
        return ()

    def send(self, port: Row, packet: Packet) -> Departure:
        """Route a packet that begins behind one of its ports: a request, or the reply to one that it received."""
        raise NotImplementedError

    def receive(self, port: Row, packet: Packet) -> Departure | None:
        """Pass a packet on, or return None if it has arrived."""
        raise NotImplementedError

    def answerer(self, port: Row) -> Row:
        """For a port that only holds an address, the one that answers for it."""
        return port

    def behind(self, port: Row, address: str) -> tuple[Row, str]:
        """Likewise, the port whose packets come from that address, and its own."""
        return port, address
