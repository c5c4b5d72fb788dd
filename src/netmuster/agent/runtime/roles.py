"""Finds the roles and builders that are installed, and the extensions that each role is to load."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from netmuster.extensions.agent.manager import L2AgentExtensionManager, L3AgentExtensionManager
from netmuster.extensions.agent.role import HostBuilder, Role, Variant
from netmuster.extensions.loading import built_in, cannot_load, check_installed, usual_name
from netmuster.model.entries import installed
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings

GROUP = "netmuster.agent.roles"
BUILDERS = "netmuster.agent.builders"


def load_roles(names: str | None) -> Sequence[type[Role[Any]]]:
    """`names` are separated by commas. None stands for every built-in role."""
    entries = installed(GROUP)
    chosen = built_in(entries) if names is None else sorted(set(names.replace(",", " ").split()))
    check_installed(chosen, entries, "--roles")
    by_type: dict[str, str] = {}
    roles = [_load(name) for name in chosen]
    for name, role in zip(chosen, roles, strict=True):
        if (other := by_type.setdefault(role.kind.agent_type, name)) != name:
            raise NetmusterError(f"The roles {other} and {name} are both a {role.kind.agent_type}. Keep one.")
    return roles


def builder_names(settings: Settings) -> list[str]:
    """The built-in ones, and those that the settings name among the extensions."""
    entries = installed(BUILDERS)
    names = dict.fromkeys([*built_in(entries), *_named(settings)])
    return [name for name in names if name in entries]


def load_builders(settings: Settings) -> list[type[HostBuilder[Any]]]:
    return [load_builder(name) for name in builder_names(settings)]


def load_builder(name: str) -> type[HostBuilder[Any]]:
    entry = installed(BUILDERS)[name]
    try:
        builder = entry.load()
    except Exception as error:
        raise cannot_load(entry, error) from error
    if not (isinstance(builder, type) and issubclass(builder, HostBuilder)):
        raise NetmusterError(f"Cannot load {name}: an entry of {BUILDERS} must be a subclass of HostBuilder.")
    return builder


def programs_of(roles: Sequence[type[Role[Any]]], settings: Settings) -> list[str]:
    """What these roles and the host's builders run."""
    return list(chain(*(role.programs for role in roles), *(each.programs for each in load_builders(settings))))


def oldest_programs_of(roles: Sequence[type[Role[Any]]], settings: Settings) -> dict[str, str]:
    asked = chain(*(role.oldest_programs.items() for role in roles))
    return dict(chain(asked, *(each.oldest_programs.items() for each in load_builders(settings))))


def extension_names(role: type[Role[Any]], settings: Settings) -> Sequence[str]:
    """One list in the settings serves both L2 and L3, and each takes the names that are its own."""
    assert role.extension_manager
    own = installed(role.extension_manager.group)
    if settings.agent.extensions is None:
        return built_in(own) if role.default_extensions is None else role.default_extensions
    return [name for name in _named(settings) if name in own]


def check_extensions(settings: Settings) -> None:
    choices = installed(L2AgentExtensionManager.group) | installed(L3AgentExtensionManager.group)
    builders = installed(BUILDERS).keys() - built_in(installed(BUILDERS))
    check_installed(_named(settings), {*choices, *builders}, settings.origin("agent", "extensions"))


def _named(settings: Settings) -> list[str]:
    return [usual_name(name) for name in settings.agent.extensions or ()]


def _load(name: str) -> type[Role[Any]]:
    entries = installed(GROUP)
    role = entries[name].load()
    if isinstance(role, Variant):
        check_installed([role.base], entries.keys() - {name}, f"The role {name}")
        role = type(name, (_load(role.base),), {"default_extensions": tuple(role.extensions)})
    if not (isinstance(role, type) and issubclass(role, Role)):
        raise NetmusterError(f"Cannot load {name}: an entry of {GROUP} must be a subclass of Role, or a Variant.")
    return role
