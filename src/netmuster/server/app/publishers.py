"""Adds up the plugins' publishers."""

from collections.abc import Container, Iterator, Sequence

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.publisher import Publisher, Source
from netmuster.extensions.server.publishing import Item
from netmuster.model.errors import NetmusterError
from netmuster.server.fleet.topics import ZONE
from netmuster.server.store.tables import metadata, tunnel_zones


def sources(plugins: Sequence[ServicePlugin], addons: Container[str]) -> dict[str, Source]:
    """By the publisher's name."""
    resources = [each for plugin in plugins for each in plugin.collections if isinstance(each, Resource)]
    tables, found = {**metadata.tables, **{each.table.name: each.table for each in resources}}, dict[str, Source]()
    for plugin in plugins:
        for publisher in _publishers(plugin):
            table = tables.get(publisher.table) if isinstance(publisher.table, str) else publisher.table
            if table is None:
                raise NetmusterError(f"The plugin {plugin.name} publishes from {publisher.table}, which is no table.")
            if publisher.name in found:
                raise NetmusterError(f"The plugin {plugin.name} has a publisher whose name is taken: {publisher.name}.")
            found[publisher.name] = Source(publisher, table, plugin.name in addons)
    return found


def _publishers(plugin: ServicePlugin) -> Iterator[Publisher]:
    yield from plugin.publishers
    if items := [Item(ZONE, value) for value in plugin.for_all_hosts]:
        yield Publisher(f"{plugin.name}_settings", tunnel_zones, lambda tx, zone: items)
    for each in plugin.collections:
        if isinstance(each, Resource) and type(each).publish is not Resource.publish:
            yield _of_collection(each)


def _of_collection(resource: Resource) -> Publisher:
    return Publisher(resource.name, resource.table, lambda tx, row: resource.publish(row))
