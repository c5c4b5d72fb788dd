"""A role: one agent of a host, such as its DHCP agent."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from netmuster.extensions.agent.machine import Machine
from netmuster.extensions.agent.manager import AgentExtensionManager
from netmuster.extensions.agent.subjects import Subject
from netmuster.model.agents import AgentKind
from netmuster.model.link import Status
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import Value

Spec = TypeVar("Spec")


class Builder(ABC, Generic[Spec]):
    """Builds one kind of thing. The agent decides when: it compares specs, retries failures and repairs drift.

    `plan` and `statuses` must not touch the machine, as simulated hosts call them too.
    """

    noun: ClassVar[str]  # For messages, such as "router".
    consumes: ClassVar[tuple[type[Value], ...]] = ()

    @abstractmethod
    def plan(self, wanted: WantedState) -> Mapping[str, Spec]:
        """By id, a value that holds all that `ensure` needs, and compares equal while nothing changes."""

    @abstractmethod
    def found(self) -> Iterable[str]:
        """The ids of those on the machine, including any that an earlier run left."""

    @abstractmethod
    def ensure(self, id: str, spec: Spec) -> None:
        """Make one match its spec, from any state, disturbing no traffic if it does already. Several run at once."""

    @abstractmethod
    def is_intact(self, id: str, spec: Spec) -> bool:
        """A quick look, taken every second."""

    @abstractmethod
    def remove(self, ids: Collection[str]) -> None: ...

    def statuses(self, spec: Spec) -> Iterable[Status]:
        """What to report once `spec` is applied. After a failure the same resources are reported as ERROR."""
        return ()

    def observe(self, id: str, spec: Spec) -> Iterable[Status]:
        """The same, corrected by what the machine shows now."""
        return self.statuses(spec)


class Role(Builder[Spec]):
    kind: ClassVar[AgentKind]
    programs: ClassVar[tuple[str, ...]] = ()  # The agent does not start without them.
    extension_manager: ClassVar[type[AgentExtensionManager] | None] = None
    default_extensions: ClassVar[tuple[str, ...] | None] = None  # None: every built-in one.
    extensions: AgentExtensionManager | None = None

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine = machine
        self.settings = settings

    @abstractmethod
    def configurations(self, specs: Mapping[str, Spec]) -> dict[str, Any]:
        """The agent's `configurations` in the API."""

    def describe(self, id: str, spec: Spec) -> Subject | None:
        """What its extensions are told of one that is built."""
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

    base: str
    extensions: Sequence[str]


class NamespaceRole(Role[Spec]):
    """A role that gives each of its resources a namespace, named by a prefix and the resource's id."""

    prefix: ClassVar[str]

    def found(self) -> Iterable[str]:
        return self.machine.namespaces(self.prefix)

    def remove(self, ids: Collection[str]) -> None:
        self.machine.destroy(self.prefix + id for id in ids)
