"""Finds the roles that are installed."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from netmuster.extensions.agent.role import Role
from netmuster.model.errors import NetmusterError

GROUP = "netmuster.agent.roles"


def load_roles(names: str | None) -> Sequence[type[Role[Any]]]:
    """`names` are separated by commas. None stands for every built-in role."""
    installed = {entry.name: entry for entry in entry_points(group=GROUP)}
    if names is None:
        chosen = {name for name, entry in installed.items() if entry.module.startswith("netmuster.")}
    else:
        chosen = set(names.replace(",", " ").split())
    if unknown := sorted(chosen - installed.keys()):
        raise NetmusterError(
            f"There is no role {', '.join(unknown)}. Those installed are: {', '.join(sorted(installed))}."
        )
    return [installed[name].load() for name in sorted(chosen)]
