"""Loads service plugins, and adds them up into a registry and a route table."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import EntryPoint

from sqlalchemy import Table

from netmuster.extensions.loading import built_in, cannot_load, check_installed, usual_name
from netmuster.extensions.server.collection import Collection, Resource
from netmuster.extensions.server.pipeline import Guard, Pipeline
from netmuster.extensions.server.plugin import Registry, ServicePlugin, StatusWatcher, Watcher
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.entries import installed
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.server.api import quota, tag_index
from netmuster.server.app import publishers
from netmuster.server.identity.ownership import check_owner
from netmuster.server.networks.service_ports import CoreServicePorts
from netmuster.server.networks.zones import ZoneFields
from netmuster.server.scheduling import tallies
from netmuster.server.scheduling.backlog import Backlog
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.tables import ip_allocations

GROUP = "netmuster.service_plugins"
# A group of its own, so that a plugin that is switched off need not be loaded to learn that it may be.
PERMANENT_GROUP = "netmuster.permanent_plugins"


def enabled_plugins(settings: Settings) -> list[ServicePlugin]:
    """The permanent ones, then those that `service_plugins` names: without that setting, every built-in one."""
    permanent, optional, named = installed(PERMANENT_GROUP), installed(GROUP), settings.default.service_plugins
    entries, origin = optional | permanent, settings.origin("DEFAULT", "service_plugins")
    names = built_in(optional) if named is None else list(map(usual_name, named))
    check_installed(names, entries, origin)
    loaded = _load_each((entries[name] for name in (*permanent, *names)), settings)
    return _in_order_of_need(loaded, origin)


def installed_plugins(settings: Settings) -> list[ServicePlugin]:
    """Whether or not they are switched on, since their tables stay."""
    return _load_each((*installed(PERMANENT_GROUP).values(), *installed(GROUP).values()), settings)


def _in_order_of_need(plugins: Sequence[ServicePlugin], origin: str) -> list[ServicePlugin]:
    """Each comes after those that it needs, and otherwise stays where it is."""
    ordered: list[ServicePlugin] = []

    def add(plugin: ServicePlugin, wanted_by: tuple[str, ...]) -> None:
        chain = (*wanted_by, plugin.name)
        if plugin.name in wanted_by:
            raise NetmusterError(f"Service plugins need each other in a circle: {' needs '.join(chain)}.")
        for name in plugin.needs:
            if (needed := next((each for each in plugins if each.name == name), None)) is None:
                raise NetmusterError(f"The service plugin {plugin.name} needs {name}. Add that to {origin}.")
            add(needed, chain)
        if not any(each is plugin for each in ordered):
            ordered.append(plugin)

    for each in plugins:
        add(each, ())
    return ordered


def _load_each(entries: Iterable[EntryPoint], settings: Settings) -> list[ServicePlugin]:
    """Once, even if it is named twice."""
    return [_load(entry, settings) for entry in {entry.value: entry for entry in entries}.values()]


def loadable(settings: Settings, but: Container[str]) -> Iterator[ServicePlugin]:
    """The other installed ones, without those that are broken or have been uninstalled since the start."""
    for entry in (entry for name, entry in installed(GROUP).items() if name not in but):
        with suppress(NetmusterError):
            yield _load(entry, settings)


def _load(entry: EntryPoint, settings: Settings) -> ServicePlugin:
    try:
        plugin = entry.load()(settings)
    except NetmusterError:
        raise
    except Exception as error:
        raise cannot_load(entry, error) from error
    if not isinstance(plugin, ServicePlugin):
        raise NetmusterError(f"Cannot load {entry.name}: an entry of {entry.group} must return a ServicePlugin.")
    for each in filter(quota.may_have_quota, plugin.collections):
        settings.quota(each.name)  # So that a bad one stops the start, and a good one counts as read.
    return plugin


def build_registry(settings: Settings, plugins: Sequence[ServicePlugin], scheduler: Scheduler) -> Registry:
    collections = [each for plugin in plugins for each in plugin.collections]
    watchers: dict[str, list[Watcher]] = {}
    sources = publishers.sources(plugins, addons=installed(GROUP).keys() - built_in(installed(GROUP)))
    quotas = quota.CoreQuotas(collections, plugins)
    declared: list[tuple[str, Watcher]] = [
        *(each for source in sources.values() for each in source.watchers()),  # First, while all references stand.
        ("bindings", tallies.on_binding_change),
        *quotas.watchers(),
        *((it.name, partial(tag_index.on_change, it)) for it in _tables_with("tags", collections)),
        *(each for plugin in plugins for each in plugin.watchers),
        ("projects", quota.on_project_change),
        *Backlog(scheduler).watchers(collections),
    ]
    for table, watcher in declared:
        watchers.setdefault(table, []).append(watcher)
    by_name = {each.name: each for each in collections}
    if clashes := [each.name for each in collections if by_name[each.name] is not each]:
        raise NetmusterError(f"Two service plugins both have a collection named {clashes[0]}. Load only one.")
    for fields in (each for plugin in plugins for each in plugin.fields):
        by_name[fields.resource].extend(fields)
    for work in (each for each in scheduler.work.values() if each.takes_zone_hints):
        by_name[work.resource].extend(ZoneFields(work))
    resources = [each for each in collections if isinstance(each, Resource)]
    for resource in resources:
        resource.tables = {each.name: each.table for each in resources}
    status_watchers: dict[str, list[tuple[str, StatusWatcher]]] = {}
    for plugin in plugins:
        for table, status_watcher in plugin.status_watchers:
            status_watchers.setdefault(table, []).append((plugin.name, status_watcher))
    guards: dict[str, list[Guard]] = {}
    for name, guard in (each for plugin in plugins for each in plugin.guards):
        guards.setdefault(name, []).append(guard)
    service_ports = CoreServicePorts(kind for plugin in plugins for kind in plugin.port_kinds)
    return Registry(
        settings,
        scheduler,
        service_ports,
        by_name,
        watchers,
        sources,
        pipeline=Pipeline(partial(_admit, quotas), guards),
        status_watchers=status_watchers,
        approvers={kind: approver for plugin in plugins for kind, approver in plugin.approvers.items()},
        roots={plugin.root.service_type: plugin.root for plugin in plugins if plugin.root},
        tracers=[each for plugin in plugins for each in plugin.tracers],
        by_table={each.table: each for each in collections if hasattr(each, "table") and each.operations},
        quotas=quotas,
        allocations=ip_allocations,
        check_project=check_owner,
    )


def bare_registry(settings: Settings) -> Registry:
    """With no plugin and no watcher, for work on a database that no server is running on."""
    return Registry(
        settings,
        Scheduler([]),
        CoreServicePorts([]),
        quotas=quota.CoreQuotas([], []),
        allocations=ip_allocations,
        check_project=check_owner,
    )


def _admit(quotas: quota.CoreQuotas, tx: Transaction, collection: Collection, values: Row) -> None:
    if values["project_id"] != tx.caller.project_id:
        check_owner(tx, values["project_id"])
    quotas.claim(tx, collection, values)


def refresh_indexes(tx: Transaction) -> None:
    """At each start, for what the engine keeps beside the collections' own tables."""
    quota.forget_counts(tx)
    for table in _tables_with("tags", tx.registry.collections.values()):
        tag_index.refresh(tx, table)


def _tables_with(column: str, collections: Iterable[Collection]) -> set[Table]:
    return {each.table for each in collections if isinstance(each, Resource) and column in each.table.c}
