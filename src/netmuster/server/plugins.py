"""Loads service plugins, and adds them up into a registry and a route table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import Registry, ServicePlugin, Watcher
from netmuster.extensions.server.routes import Route
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.server.api.collections import Engine
from netmuster.server.api.discovery import PREFIX, discovery_routes
from netmuster.server.api.tags import Tags
from netmuster.server.scheduling.routes import SchedulerApi, explanation_route
from netmuster.server.scheduling.scheduler import Scheduler

GROUP = "netmuster.service_plugins"
_ALWAYS_ON = {"router"}


def optional_plugins(settings: Settings) -> list[ServicePlugin]:
    """Those that `service_plugins` names. Without that setting, every built-in one."""
    installed = {entry.name: entry for entry in entry_points(group=GROUP)}
    names = settings.default.service_plugins
    if names is None:
        names = tuple(name for name, entry in installed.items() if entry.module.startswith("netmuster."))
    if unknown := sorted(set(names) - installed.keys() - _ALWAYS_ON):
        choices = ", ".join(sorted(installed.keys() | _ALWAYS_ON))
        raise NetmusterError(f"[DEFAULT] service_plugins names {', '.join(unknown)}. Those installed are: {choices}.")
    return [installed[name].load()(settings) for name in dict.fromkeys(names) if name not in _ALWAYS_ON]


def build_registry(settings: Settings, plugins: Sequence[ServicePlugin], scheduler: Scheduler) -> Registry:
    collections = [each for plugin in plugins for each in plugin.collections]
    watchers: dict[str, list[Watcher]] = {}
    for table, watcher in [*(each for plugin in plugins for each in plugin.watchers), *scheduler.watchers(collections)]:
        watchers.setdefault(table, []).append(watcher)
    return Registry(settings, scheduler, {each.name: each for each in collections}, watchers)


def network_routes(plugins: Sequence[ServicePlugin], scheduler: Scheduler) -> list[Route]:
    routes = [route for plugin in plugins for route in _routes_of(plugin, scheduler)] + [explanation_route(scheduler)]
    aliases = [alias for plugin in plugins for alias in plugin.aliases]
    return [*discovery_routes(aliases), *(replace(route, path=PREFIX + route.path) for route in routes)]


def _routes_of(plugin: ServicePlugin, scheduler: Scheduler) -> Iterator[Route]:
    yield from plugin.routes
    for collection in plugin.collections:
        yield from Engine(collection).routes()
        if isinstance(collection, Resource) and "tags" in collection.table.c:
            yield from Tags(collection).routes()
        if isinstance(collection, Resource) and collection.name in scheduler.work:
            yield from SchedulerApi(scheduler, scheduler.work[collection.name], collection).routes()
