"""The `sharing` plugin, which every server has."""

from netmuster.extensions.server import ServicePlugin, Settings


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin("sharing")
