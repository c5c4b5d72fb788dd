"""Which netmuster this is."""

from importlib.metadata import version

VERSION = version("netmuster")
