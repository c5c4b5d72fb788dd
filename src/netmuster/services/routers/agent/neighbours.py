"""Copies a router's ARP and ND entries to its next host, where the first packets then need not wait for an answer."""

import re
from collections.abc import Sequence
from contextlib import suppress

from netmuster.extensions import Namespace, NetmusterError

_ENTRY = re.compile(r"[\da-f.:]+ dev [\w-]+ lladdr [\da-f:]{17}", re.ASCII)


def dump(namespace: Namespace) -> dict[str, str]:
    listed = namespace.run("ip", "neighbour", "show", "nud", "reachable", "nud", "delay", "nud", "probe")
    return {entry[0]: entry[0] for entry in map(_ENTRY.match, listed.splitlines()) if entry}


def load(namespace: Namespace, lines: Sequence[str]) -> None:
    """As stale, so that the kernel checks each when it is first used."""
    if script := "".join(f"neighbour replace {line} nud stale\n" for line in filter(_ENTRY.fullmatch, lines)):
        with suppress(NetmusterError):  # An interface may have gone since. The router asks for what it lacks.
            namespace.run("ip", "-force", "-batch", "-", input=script)
