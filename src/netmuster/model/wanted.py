"""What the server wants a host to have. A host's wanted state is a set of these values."""

from ipaddress import IPv6Address
from typing import ClassVar, Literal

from msgspec import Struct

TunnelProtocol = Literal["vxlan", "gre"]
VXLAN_OVERHEAD = 50  # GRE's is 42, so a network's MTU suits either.
HAS_RESUMED = "has_resumed"  # In the status of a port that is bound elsewhere: its guest runs on this host now.
# Reasons of a port's status that the server knows by their words, which hosts of every release use.
NO_DEVICE = "No device is plugged into it."
DISABLED = "It, or what it belongs to, is disabled."


class Value(Struct, frozen=True):
    """One piece of wanted state, identified by its kind and id."""

    kind: ClassVar[str]  # Its name on the link. Each subclass has its own.
    id: str


class Tracked(Value, frozen=True):
    """One whose host reports on it, under its kind and id, as soon as the extensions that consume it have."""

    epoch: int  # Raise it with each change that hosts are to report on anew.


class TunnelZone(Value, frozen=True):
    kind = "tunnel_zone"
    protocol: TunnelProtocol


class Member(Value, frozen=True):
    """An admitted host: the receiver itself, or one that shares a network with it."""

    kind = "member"
    address: str


class Tunnels(Value, frozen=True):
    """What a member last said of its tunnels. It holds while the agent is down, since the tunnels stay too."""

    kind = "tunnels"
    ready: TunnelProtocol | None  # What it would have its peers send: the zone's protocol, once that is built.
    in_use: tuple[TunnelProtocol, ...]  # That one, and any other that it sends with.


class Network(Value, frozen=True):
    """A network on which the receiver has a port."""

    kind = "network"
    type: str  # "vxlan", "vlan" or "flat".
    physical_network: str | None
    segment: int | None  # Its VNI or VLAN.
    mtu: int
    up: bool


class StaticRoute(Struct, frozen=True):
    """A prefix, and the address that leads there."""

    destination: str
    nexthop: str


class Subnet(Value, frozen=True):
    """A subnet of one of the receiver's networks."""

    kind = "subnet"
    network_id: str
    cidr: str
    gateway: str | None
    dhcp: bool
    dns: tuple[str, ...]
    routes: tuple[StaticRoute, ...]
    ra_mode: str | None
    address_mode: str | None

    @property
    def version(self) -> int:
        return 6 if ":" in self.cidr else 4

    def with_prefix(self, address: str) -> str:
        """That address, with this subnet's prefix length."""
        return f"{address}/{self.cidr.partition('/')[2]}"


class FixedIp(Struct, frozen=True):
    """One of a port's addresses."""

    subnet_id: str
    ip_address: str


class Port(Value, frozen=True):
    """A port that is bound to the receiver."""

    kind = "port"
    network_id: str
    project_id: str
    mac: str
    fixed_ips: tuple[FixedIp, ...]
    up: bool
    device_owner: str
    work_id: str | None  # The scheduled work that it goes with; None for a guest's port.
    epoch: int
    requires: tuple[str, ...] = ()  # It stays shut until these extensions have succeeded for it.
    standby_for: str | None = None  # The host that serves it, if the receiver stands by or has an inactive binding.
    token: str = ""  # For a service port. See `Tenure`.
    claims: tuple[str, ...] = ()
    sources: dict[str, tuple[str, ...]] | None = None  # By MAC, the addresses that a guest may send from. None: any.

    @property
    def is_service(self) -> bool:
        """Whether a role builds it, as opposed to a guest's port."""
        return self.work_id is not None

    @property
    def is_standby(self) -> bool:
        """Whether it is kept down here. A guest's port is not, since its guest may run here at any moment."""
        return self.is_service and bool(self.standby_for)


def interface_id(mac: str) -> int:
    """The half of an IPv6 address that follows from a MAC."""
    number = int(mac.replace(":", ""), 16) ^ (1 << 41)
    return (number >> 24) << 40 | 0xFFFE << 24 | number & 0xFFFFFF


def link_local(mac: str) -> str:
    return str(IPv6Address("fe80::") + interface_id(mac))


class Release(Value, frozen=True):
    """Asks the receiver to confirm that it has let go of a port, or of whatever that port has given up."""

    kind = "release"
    port_id: str


class Generation(Value, frozen=True):
    """One of the database's that has ended, as at a restore. A host may still serve what that one told it."""

    kind = "generation"


class Watch(Value, frozen=True):
    """The members that the receiver probes."""

    kind = "watch"
    addresses: dict[str, str]  # By host.
    mtu: int


class Handover(Value, frozen=True):
    """The receiver's next task in a planned move."""

    kind = "handover"
    resource_id: str
    agent_type: str
    step: int
    task: Literal["wait", "pack", "pack the rest", "unpack"]
    state: str = ""


class Twin(Struct, frozen=True):
    """A port with no address, which work has beside one of its own on the host that it is leaving."""

    id: str
    mac: str


class Relay(Value, frozen=True):
    """For both hosts of a planned move, if both roles have `ABILITY` true in their `configurations`.

    Connections that end on the old host go on there. The new one passes their packets to and from the ports' twins.
    """

    kind = "relay"
    ABILITY: ClassVar[str] = "relays_connections"
    resource_id: str
    twins: dict[str, Twin]  # By port. The old host gets each as a `Port` too.
    has_switched: bool  # For the old host, which then reports `open_connections` in a status of this kind.
    is_over: bool  # Likewise: it is to close them.


class Endpoint(Value, frozen=True):
    """Where a port of one of the receiver's overlay networks is: a forwarding entry."""

    kind = "endpoint"
    network_id: str
    mac: str | None  # None for a host that gets only broadcasts: a standby, or an owner that has yet to let go.
    host_id: str
