"""`netmuster config`."""

from pathlib import Path
from typing import Annotated

import typer

from netmuster.cli.common import ConfigFiles, Format, FormatOption, examples, group
from netmuster.cli.output import print_json, print_line
from netmuster.model.errors import NetmusterError

app = group("Check settings files, and print a sample.")


@app.command(epilog=examples("netmuster config check /etc/netmuster/netmuster.conf"))
def check(
    files: Annotated[list[Path] | None, typer.Argument(help="Read in this order.")] = None,
    config_file: ConfigFiles = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Read settings as the server and the agent would, and print what they come to. A bad value is an error."""
    from netmuster.agent.linux.machine import LinuxMachine
    from netmuster.agent.runtime.host import Host
    from netmuster.agent.runtime.roles import load_roles
    from netmuster.extensions.server.accounts import open_session
    from netmuster.model.settings_file import load_settings, warnings_of
    from netmuster.server.app.plugins import enabled_plugins
    from netmuster.server.store.engines import database_url

    if not (paths := [*(files or ()), *(config_file or ())]):
        raise NetmusterError("Name a settings file to check.")
    settings = load_settings(paths)
    database_url(settings, Path())
    enabled_plugins(settings)
    Host("", settings, load_roles(None), LinuxMachine(settings))
    if settings.default.auth_strategy == "keystone":
        open_session(settings.keystone_authtoken, settings.origin("keystone_authtoken", "auth_type"))
    given, ignored = settings.given(), warnings_of(settings)
    ignored += [
        f"[ssl] {key}: {path} is not a file here, so no server would start on this machine."
        for key, path in settings.ssl
        if path and not path.is_file()
    ]
    if format is Format.JSON:
        print_json({"settings": given, "warnings": ignored})
        return
    for line in (*(f"{key} = {value}" for key, value in given.items()), *(f"Warning: {it}" for it in ignored)):
        print_line(line)
    print("The settings are valid.")


@app.command(epilog=examples("(umask 077; netmuster config sample > /etc/netmuster/netmuster.conf)"))
def sample() -> None:
    """Print every setting, with its meaning and its default."""
    from netmuster.extensions.agent.manager import L2AgentExtensionManager, L3AgentExtensionManager
    from netmuster.extensions.loading import built_in
    from netmuster.model import settings_sample
    from netmuster.model.entries import installed
    from netmuster.model.settings import Settings
    from netmuster.server.app import plugins

    settings, schemas = Settings(), Settings.schemas()
    plugins.installed_plugins(settings)  # Each asks for its sections as it is built.
    extensions = installed(L2AgentExtensionManager.group), installed(L3AgentExtensionManager.group)
    asked = (section for group in extensions for entry in group.values() for section in entry.load().sections.items())
    for name, schema in (*settings.schemas_read(), *asked):
        schemas.setdefault(name.lower(), []).append(schema)
    loaded = {
        ("default", "service_plugins"): built_in(installed(plugins.GROUP)),
        ("agent", "extensions"): built_in(extensions[0] | extensions[1]),
    }
    print(settings_sample.sample(schemas, loaded), end="")
