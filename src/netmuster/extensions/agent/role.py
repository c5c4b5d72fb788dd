"""What builds things on a host: a role, which is one of its agents, or a builder that belongs to the host itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar

from netmuster.extensions.agent.machine import Machine
from netmuster.extensions.agent.manager import AgentExtensionManager
from netmuster.extensions.agent.subjects import Subject
from netmuster.model.agents import AgentKind
from netmuster.model.link import Status
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port, Value

Spec = TypeVar("Spec")


class Builder(ABC, Generic[Spec]):
    """Builds one kind of thing. The agent decides when: it compares specs, retries failures and repairs drift.

    `ensure` and `remove` may be slow, and run on other threads: several at once, and beside the other methods, but
    never two for one id. The others must be quick. One that raises is named in the host's problems, and tried again.
    """

    noun: ClassVar[str]
    """What messages call one of its things, such as "router"."""
    consumes: ClassVar[tuple[type[Value], ...]] = ()
    """The types of value that it reads, beside ports, networks and subnets."""

    @abstractmethod
    def plan(self, wanted: WantedState) -> Mapping[str, Spec]:
        """By id, a value that holds all that `ensure` needs, and compares equal while nothing changes.

        It is called again when something that it read from `wanted` has changed. It must not touch the machine, as
        simulated hosts call it too.
        """

    @abstractmethod
    def found(self) -> Iterable[str]:
        """The ids of those on the machine, including any that an earlier run left."""

    @abstractmethod
    def ensure(self, id: str, spec: Spec) -> None:
        """Make one match its spec, from any state, disturbing no traffic if it does already."""

    @abstractmethod
    def is_intact(self, id: str, spec: Spec) -> bool:
        """A quick look, taken about twice a second."""

    @abstractmethod
    def remove(self, ids: Collection[str]) -> None:
        """Take away those that were found and have no spec."""

    def statuses(self, spec: Spec) -> Iterable[Status]:
        """What to report once `spec` is applied, or as ERROR if that failed. It must not touch the machine."""
        return ()

    def observe(self, id: str, spec: Spec) -> Iterable[Status]:
        """The same, corrected by what the machine shows now."""
        return self.statuses(spec)

    def suspects(self) -> Collection[str] | None:
        """For a builder of thousands: the ids of which `found`, `is_intact` or `observe` may have news since this
        was last called. None stands for all."""
        return None


class HostBuilder(Builder[Spec]):
    """A builder that runs on a host whatever its roles, and is no agent in the API. Methods left out do nothing.

    `netmuster agent cleanup` has it remove all that it finds, and removes the tables and namespaces that it made.
    """

    programs: ClassVar[tuple[str, ...]] = ()
    """The agent does not start without these."""
    oldest_programs: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """By the command that prints a program's version, the oldest that will do. An older one is the host's problem."""
    follows_roles: ClassVar[bool] = False
    """It adds to what the roles build, such as their namespaces, and so is ensured after them."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine = machine
        self.settings = settings

    def plan(self, wanted: WantedState) -> Mapping[str, Spec]:
        return {}

    def found(self) -> Iterable[str]:
        return ()

    def ensure(self, id: str, spec: Spec) -> None:
        pass

    def is_intact(self, id: str, spec: Spec) -> bool:
        return True

    def remove(self, ids: Collection[str]) -> None:
        pass

    def contribute(self, specs: Mapping[str, Spec]) -> Iterable[object]:
        """Values for the roles' plans, which ask for them by type with `wanted.contributions`."""
        return ()

    def configurations(self, agent: AgentKind) -> Mapping[str, Any]:
        """Further keys for the `configurations` of one of the host's agents."""
        return {}


class PortGuard(HostBuilder[Spec]):
    """A builder whose rules must be in before a guest's port passes a packet.

    Unlike an extension it is asked before the port is plugged, so a port that begins to require it is never shut.
    """

    requirement: ClassVar[str]
    """The name by which ports require it. A host that lacks it shuts them."""

    @abstractmethod
    def admit(self, port: Port) -> None:
        """Load its rules for the device that it has now, or raise to keep that off its bridge. It may be slow."""

    @abstractmethod
    def barred(self, wanted: WantedState) -> Mapping[str, str]:
        """By port, why it must be shut for now. It is asked in each cycle, so it must be quick."""


@dataclass(frozen=True, slots=True)
class InterfaceKind:
    """What the agent must know of a role's ports, to fence and announce them when they move."""

    prefix: str
    """That of their `Interface`, such as "qr-"."""
    is_router: bool = False
    """Whether their IPv6 neighbours route through them."""
    has_known_addresses: bool = False
    """Whether they answer only at their own MACs, and for their own addresses and their `further_addresses`.

    Where a network has many such ports on a host, they get no ARP or ND for others, and may be on further bridges.
    """


class Role(Builder[Spec]):
    """One agent of a host, such as its DHCP agent. The ids of its specs are those of the work that it is given."""

    kind: ClassVar[AgentKind]
    """How the API lists it."""
    programs: ClassVar[tuple[str, ...]] = ()
    """The agent does not start without these."""
    oldest_programs: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """By the command that prints a program's version, the oldest that will do. An older one is the host's problem."""
    ports: ClassVar[Mapping[str, InterfaceKind]] = MappingProxyType({})
    """The ports that it builds, by their `device_owner`."""
    extension_manager: ClassVar[type[AgentExtensionManager] | None] = None
    """What loads its extensions, if it takes any."""
    default_extensions: ClassVar[tuple[str, ...] | None] = None
    """Those to load where the settings name none. None: every built-in one."""
    built_in_extensions: ClassVar[tuple[str, ...]] = ()
    """Names for what `ensure` itself does, which a port may require so that hosts of an earlier release shut it."""
    extensions: AgentExtensionManager | None = None
    """The manager, once it has loaded some."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine = machine
        self.settings = settings

    @abstractmethod
    def configurations(self, specs: Mapping[str, Spec]) -> dict[str, Any]:
        """The agent's `configurations` in the API."""

    def further_addresses(self, wanted: WantedState) -> Mapping[str, Sequence[str]]:
        """By port, the addresses that it answers for beside its own. Another host may claim them, as it may those."""
        return {}

    def describe(self, id: str, spec: Spec) -> Subject | None:
        """What its extensions are told of one that has just been ensured."""
        return None

    def hand_over(self, id: str, is_last: bool) -> Mapping[str, str]:
        """Lines of state for the next host: asked for before a planned move, and again after it for any new keys."""
        return {}

    def take_over(self, id: str, lines: Sequence[str]) -> None:
        """Gets those lines."""

    def is_standby(self, spec: Spec) -> bool:
        """Standbys are left out of `configurations`."""
        return False

    def removable(self, ids: set[str]) -> set[str]:
        """Those among the stale that its extensions have finished with."""
        return ids


@dataclass(frozen=True, slots=True)
class Variant:
    """For the entry point of a role: another role, with these extensions unless the settings name some."""

    base: str  # The name of that role.
    extensions: Sequence[str]


class NamespaceRole(Role[Spec]):
    """A role that gives each of its resources a namespace, named by a prefix and the resource's id."""

    prefix: ClassVar[str]
    """Such as "qrouter-"."""
    neighbours: ClassVar[type[Value] | None] = None
    """A type of value with the `mac` and `fixed_ips` of each port on its networks. When an address changes hands, its
    namespaces forget the last holder's MAC and connections."""

    def found(self) -> Iterable[str]:
        return self.machine.namespaces(self.prefix)

    def remove(self, ids: Collection[str]) -> None:
        self.machine.destroy(self.prefix + id for id in ids)
