"""Adds up the plugins' routes: those of the network API, and of each API that has a root of its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from netmuster.extensions.server.api_root import ApiRoot
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.routes import Access, Route
from netmuster.server.api.bodies import has_tag_routes
from netmuster.server.api.collections import Engine
from netmuster.server.api.discovery import PREFIX, discovery_routes
from netmuster.server.api.tags import Tags
from netmuster.server.scheduling.routes import SchedulerApi
from netmuster.server.scheduling.scheduler import Scheduler


def plugin_routes(plugins: Sequence[ServicePlugin], scheduler: Scheduler) -> Iterator[Route]:
    aliases = [alias for plugin in plugins for alias in plugin.aliases]
    yield from discovery_routes(aliases, [each for it in plugins if not it.root for each in it.collections])
    for plugin in plugins:
        yield from [_index(plugin.root)] if plugin.root else ()
        prefix = plugin.root.prefix if plugin.root else PREFIX
        yield from _under(prefix, plugin.routes)
        for collection in plugin.collections:
            yield from _under(prefix, Engine(collection).routes())
            if has_tag_routes(collection):
                yield from _under(prefix, Tags(collection).routes())
            # Agents are the network API's, whoever their work is for.
            if isinstance(collection, Resource) and (work := scheduler.work.get(collection.name)):
                yield from _under(PREFIX, SchedulerApi(scheduler, work, collection).routes())


def _under(prefix: str, routes: Iterable[Route]) -> Iterator[Route]:
    return (replace(route, path=prefix + route.path) for route in routes)


def _index(root: ApiRoot) -> Route:
    summary = f"List the {root.service_type} API's versions"
    return Route("GET", root.endpoint, lambda call: root.index(call.base_url + root.prefix), Access.PUBLIC, summary)
