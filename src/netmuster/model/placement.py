"""What the scheduler knows of agents and of the work that it places."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Candidate:
    """An agent of the right kind."""

    id: str
    host_id: str
    host: str  # The host's name.
    zone: str
    enabled: bool
    alive: bool
    member: bool
    physical_networks: frozenset[str]
    load: int  # How many replicas it owns.
    extensions: frozenset[str] = frozenset()  # The names of those that it has loaded.
    failing_extensions: frozenset[str] = frozenset()
    has_faults: bool = False  # It fails to build something, which may or may not be its own fault.
    degradation: str | None = None
    dead_uplinks: frozenset[str] = frozenset()
    failure: str | None = None  # Why all of its work must leave.
    cut_off_from: frozenset[str] = frozenset()  # Physical networks whose work must leave.
    fenced: bool = False
    beside_server: bool = False
    is_sham: bool = False  # It is simulated, in a fleet that has real members.


@dataclass(frozen=True, slots=True)
class Needs:
    """What a resource asks of any host that runs it."""

    physical_networks: frozenset[str] = frozenset()
    zones: frozenset[str] = frozenset()  # Empty: any zone.
    extensions: frozenset[str] = frozenset()  # The names of those that the agent must have loaded.
    rules: tuple[Callable[[Candidate], str | None], ...] = ()  # The plugins' own. Each gives its reason to refuse.
