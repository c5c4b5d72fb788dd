"""A service plugin: everything that one feature adds to the server."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Table

from netmuster.extensions.server.api_root import ApiRoot
from netmuster.extensions.server.collection import Collection, ExtraFields
from netmuster.extensions.server.drops import DropCause
from netmuster.extensions.server.host_calls import HostCall
from netmuster.extensions.server.loops import Loop
from netmuster.extensions.server.pipeline import Guard, Pipeline
from netmuster.extensions.server.publisher import Publisher, Source
from netmuster.extensions.server.routes import Route
from netmuster.extensions.server.service_ports import PortKind, ServicePorts
from netmuster.extensions.server.set_aside import SetAside
from netmuster.extensions.server.tracing import Tracer
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.work import Scheduling, Work
from netmuster.model.placement import Candidate
from netmuster.model.settings import Settings
from netmuster.model.wanted import Value

# Gets a row before and after a change, inside its transaction; None for one that is new or about to be deleted.
# It may write further rows, or raise to refuse the change.
Watcher = Callable[[Transaction, Row | None, Row | None], None]
# Gets a row before and after its `status` changed, however that came about. It cannot refuse: if it raises, only what
# it wrote itself is undone.
StatusWatcher = Callable[[Transaction, Row, Row], None]
# Gets the name of a collection, a member that is to be placed, and an agent. Returns its reason to refuse, or None.
SchedulingRule = Callable[[Transaction, str, Row, Candidate], str | None]
# Gets the values of one type that a transaction has given to `tx.propose`, and has an outside service agree to them.
# It runs on a thread, with no transaction open. It raises to refuse, or returns what takes the agreement back.
Approver = Callable[[Sequence[Any]], Callable[[], object]]
# Gets the name of a quota and a project's id. Returns that project's own limit, or None to leave it to the settings.
QuotaSource = Callable[[Transaction, str, str], int | None]


class QuotaStore(Protocol):
    """The limits that administrators have set for single projects, for another API that offers them too."""

    def projects(self, tx: Transaction, names: Container[str]) -> list[str]:
        """Those that have a limit of their own on any of these, sorted."""

    def put(self, tx: Transaction, project_id: str, limits: Mapping[str, int | None]) -> None:
        """None gives the project the default again. Limits that are not named stay as they are."""


@dataclass(frozen=True, slots=True)
class Alias:
    """An entry of GET /v2.0/extensions."""

    alias: str
    name: str
    description: str


@dataclass(frozen=True, slots=True)
class ServicePlugin:
    """All that one feature adds to the server. An entry of `netmuster.service_plugins` returns one."""

    name: str  # That of its entry point. Its schema's version is kept under it.
    aliases: Sequence[Alias] = ()
    collections: Sequence[Collection] = ()
    routes: Sequence[Route] = ()  # Paths are under /v2.0, or under `root`.
    publishers: Sequence[Publisher] = ()  # Beside those collections that have a `publish`.
    work: Sequence[Work] = ()  # Its kinds of work for the scheduler.
    watchers: Sequence[tuple[str, Watcher]] = ()  # By table name.
    fields: Sequence[ExtraFields] = ()  # Attributes that it adds to other plugins' collections.
    rules: Sequence[SchedulingRule] = ()  # Further reasons for the scheduler to refuse an agent.
    on_start: Callable[[Transaction], None] | None = None  # Runs as the server, at each start of each server.
    migrations: Path | None = None  # A folder of Alembic revisions for the plugin's own tables.
    status_watchers: Sequence[tuple[str, StatusWatcher]] = ()  # By table name.
    port_kinds: Sequence[PortKind] = ()  # Of its service ports.
    guards: Sequence[tuple[str, Guard]] = ()  # By the name of a collection.
    needs: Sequence[str] = ()  # The plugins without which it cannot run. Their watchers and guards run before its own.
    loops: Sequence[Loop] = ()  # They run on the leading server alone.
    approvers: Mapping[type, Approver] = field(default_factory=dict)  # By the type of value that each decides on.
    quota_source: QuotaSource | None = None  # Of several, the first that has a limit decides.
    built_in_requirements: Sequence[str] = ()  # What its ports require that every agent meets, and so is no add-on.
    host_calls: Sequence[HostCall] = ()
    for_all_hosts: Sequence[Value] = ()  # Values that follow from the settings alone. Every member gets them.
    root: ApiRoot | None = None  # For a plugin that is an API of its own.
    quota_store: QuotaStore | None = None  # Keeps what `quota_source` reads. Only one plugin has it.
    tracers: Sequence[type[Tracer]] = ()  # Its steps in a trace.
    drop_causes: Sequence[DropCause] = ()  # Why its rules on the hosts drop packets, which the API then counts.


class Quotas(Protocol):
    """The limits that the server enforces, and what counts towards them. It is `tx.registry.quotas`."""

    @property
    def names(self) -> Sequence[str]:
        """Those of the collections whose members have a project, or take that of their `parent`."""

    @property
    def store(self) -> QuotaStore:
        """Where projects' own limits are kept."""

    def limit(self, tx: Transaction, name: str, project_id: str) -> int:
        """The project's own, or else that of the settings. -1 is no limit. `name` need not be a collection's."""

    def used(self, tx: Transaction, name: str, project_id: str) -> int:
        """How many of that collection's members the project has, whoever made them."""


@dataclass(frozen=True, slots=True)
class Registry:
    """What all loaded plugins add up to. A plugin has it as `tx.registry`."""

    settings: Settings
    scheduler: Scheduling
    service_ports: ServicePorts
    collections: Mapping[str, Collection] = field(default_factory=dict)
    watchers: Mapping[str, Sequence[Watcher]] = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)  # By the publisher's name.
    set_aside: SetAside = field(default_factory=SetAside)
    pipeline: Pipeline = field(default_factory=Pipeline)
    # By table name, each with its plugin's name.
    status_watchers: Mapping[str, Sequence[tuple[str, StatusWatcher]]] = field(default_factory=dict)
    approvers: Mapping[type, Approver] = field(default_factory=dict)
    roots: Mapping[str, ApiRoot] = field(default_factory=dict)  # By the type of service.
    tracers: Sequence[type[Tracer]] = ()
    by_table: Mapping[Table, Collection] = field(default_factory=dict)  # The collections that have one, and routes.
    _: KW_ONLY
    quotas: Quotas
    allocations: Table  # To read only: each of the ports' `fixed_ips` as `subnet_id`, `ip_address` and `port_id`.
    check_project: Callable[[Transaction, str], None]  # Raises for an id that the built-in identity does not know.
