"""The `netmuster` command."""

import sys

from netmuster.cli import daemons, explain, hosts, lab, ports, tokens
from netmuster.cli.common import group
from netmuster.model.errors import NetmusterError

app = group("A control plane for the network agents of a Linux fleet, behind OpenStack Neutron's API.")
for command in (daemons.serve, daemons.agent, daemons.simulate, explain.explain, lab.demo):
    app.command()(command)
app.add_typer(hosts.app, name="host")
app.add_typer(tokens.app, name="token")
app.add_typer(ports.app, name="port")
app.add_typer(lab.app, name="lab")


def main() -> None:
    try:
        app(prog_name="netmuster")
    except (NetmusterError, OSError) as error:
        sys.exit(f"Error: {error}")
