"""A kind of work that the scheduler places on agents."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, Protocol

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import AgentKind
from netmuster.model.placement import Needs
from netmuster.model.settings import Settings


class Work(ABC):
    """A kind of work that the scheduler places on agents, with standbys, failover and drains."""

    resource: ClassVar[str]  # The collection whose members are placed.
    agent: ClassVar[AgentKind]  # The kind that runs it.
    hosted_path: ClassVar[str]  # /agents/{id}/HOSTED_PATH lists an agent's work.
    hosts_path: ClassVar[str]  # /COLLECTION/{id}/HOSTS_PATH lists a resource's agents; a singular name shows the one.
    due: ClassVar[str] = "when it is created"  # Says in words what `is_due` waits for.
    exclusive: ClassVar[bool] = True  # At most one agent may run it.
    # Its collection gets `availability_zone_hints`, which needs a column, and `availability_zones`.
    takes_zone_hints: ClassVar[bool] = False
    # The error types for a wrong agent, a resource that is hosted and one that is not. None: it is not moved by hand.
    errors: ClassVar[tuple[str, str, str] | None] = None

    def replicas(self, settings: Settings) -> int:
        """On how many agents each member runs."""
        return 1

    def may_fail_over(self, settings: Settings) -> bool:
        """Whether it has standbys, and leaves a failed host by itself."""
        return True

    def fails_over(self, settings: Settings, row: Row) -> bool:
        """The same for one member, which may have chosen not to."""
        return self.may_fail_over(settings)

    def is_due(self, tx: Transaction, row: Row) -> bool:
        """Whether there is anything to run yet."""
        return True

    def around_adding(self, tx: Transaction, row: Row) -> AbstractContextManager[object]:
        """Wraps an administrator's adding it to an agent, and may raise to refuse that."""
        return nullcontext()

    @abstractmethod
    def needs(self, tx: Transaction, row: Row) -> Needs:
        """What a host must have to run this member."""

    @abstractmethod
    def after_placement(self, tx: Transaction, row: Row, bindings: list[Row]) -> None:
        """Bring the resource's ports and status in line with where it now is. Each binding has a `host_id`."""


class Scheduling(Protocol):
    """`tx.registry.scheduler`."""

    @property
    def work(self) -> Mapping[str, Work]:
        """By the name of the collection."""

    def review_failures(self, tx: Transaction, id: str) -> None:
        """A host has begun or ceased to report a failure of this work."""

    def settle(self, tx: Transaction, resource: str, id: str) -> None:
        """Place a resource whose needs may have changed, then call `after_placement`."""

    def review(self, tx: Transaction, ids: Iterable[str], is_urgent: bool = False) -> None:
        """Look again at where these are. They have not changed themselves."""

    def bindings(self, tx: Transaction, id: str) -> list[Row]:
        """Where this work is: a row for each replica, with `host_id` and `standby_host_id`."""

    def explain(self, tx: Transaction, resource: str, row: Row) -> Row:
        """Where it is and why, or why each agent was refused. Its `summary` is one sentence."""
