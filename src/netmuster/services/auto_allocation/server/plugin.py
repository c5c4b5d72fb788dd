"""The `auto_allocate` plugin, which every server has."""

from netmuster.extensions.server import ServicePlugin, Settings


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin("auto_allocate")
