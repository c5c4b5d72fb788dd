"""The `auto_allocate` service plugin."""

from netmuster.extensions.server import ServicePlugin, Settings


def plugin(settings: Settings) -> ServicePlugin:
    return ServicePlugin("auto_allocate", needs=("subnet_pool", "router"))
