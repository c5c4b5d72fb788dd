"""The `netmuster` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from netmuster.cli import (
    addons,
    config,
    daemons,
    database,
    drops,
    events,
    explain,
    hosts,
    install,
    lab,
    machine,
    networks,
    ports,
    relocations,
    rotation,
    status,
    tokens,
    trace,
)
from netmuster.cli.common import examples, group
from netmuster.cli.output import guard_streams
from netmuster.model.errors import NetmusterError

app = group(
    "A control plane for the network agents of a Linux fleet, behind OpenStack Neutron's API.",
    examples("netmuster demo", "netmuster status", "netmuster host drain host2"),
)
agent = typer.Typer(rich_markup_mode=None, subcommand_metavar="[cleanup]")
agent.callback(invoke_without_command=True, epilog=examples("netmuster agent --join TOKEN"))(daemons.agent)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from netmuster.model.release import VERSION

        print(f"netmuster {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def _add(parent: typer.Typer, command: Callable[..., None], *lines: str) -> None:
    parent.command(epilog=examples(*(f"netmuster {line}" for line in lines)))(command)


_add(app, daemons.serve, "serve", "serve --bind 0.0.0.0:9696 --config-file netmuster.conf")
_add(app, status.status, "status", "status --format json")
_add(app, explain.explain, "explain edge", "explain web1", "explain 10.0.0.5")
_add(app, events.events, "events --follow", "events --resource web-1 --user alice", "events --kind move --host host2")
_add(app, trace.trace, "trace web-1 db-1 --tcp 5432", "trace 203.0.113.9 web-1 --tcp 443", "trace web-1 db-1 --live")
_add(app, drops.drops, "drops web1", "drops inbound-deny --format json")
_add(app, relocations.move, "move edge --to host3")
_add(app, relocations.rebalance, "rebalance --dry-run")
_add(app, status.tasks, "tasks")
_add(app, rotation.keys, "keys", "keys --save ca.pem")
_add(app, machine.doctor, "doctor --join TOKEN")
_add(app, lab.demo, "demo --keep")
_add(app, daemons.simulate, "simulate --hosts 100 --zones 3")
_add(hosts.app, relocations.drain, "host drain host2 --dry-run", "host drain host2")
_add(agent, machine.cleanup, "agent cleanup --forget")
for name, commands in {
    "install": install.app,
    "agent": agent,
    "host": hosts.app,
    "token": tokens.app,
    "rotate": rotation.app,
    "network": networks.app,
    "port": ports.app,
    "config": config.app,
    "db": database.app,
    "addon": addons.app,
    "admin": machine.admin,
    "lab": lab.app,
}.items():
    app.add_typer(commands, name=name)


def main() -> None:
    guard_streams()
    try:
        app(prog_name="netmuster")
    except (NetmusterError, OSError) as error:
        sys.exit(f"Error: {error}")
