"""The tables of the core and of every feature, found and not listed, so that a new one cannot be forgotten."""

import importlib
import pkgutil
from functools import cache

import netmuster.services
from netmuster.extensions.server import new_metadata
from netmuster.server.store import tables


def features_tables():
    modules = pkgutil.walk_packages(netmuster.services.__path__, "netmuster.services.")
    found = (importlib.import_module(each.name) for each in modules if each.name.endswith(".server.tables"))
    return [table for module in found for table in module.metadata.tables.values()]


@cache
def declared_tables():
    """In one metadata, since a feature's table may refer to the core's."""
    metadata = new_metadata()
    for table in (*tables.metadata.tables.values(), *features_tables()):
        table.to_metadata(metadata)
    return metadata
