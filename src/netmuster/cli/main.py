"""The `netmuster` command."""

import sys

from netmuster.cli import daemons, explain, hosts, lab, ports, relocations, status, tokens
from netmuster.cli.common import group
from netmuster.model.errors import NetmusterError

app = group("A control plane for the network agents of a Linux fleet, behind OpenStack Neutron's API.")
for command in (daemons.serve, daemons.agent, daemons.simulate, lab.demo):
    app.command()(command)
for query in (status.status, status.events, explain.explain, relocations.move, relocations.rebalance):
    app.command()(query)
hosts.app.command()(relocations.drain)
app.add_typer(hosts.app, name="host")
app.add_typer(tokens.app, name="token")
app.add_typer(ports.app, name="port")
app.add_typer(lab.app, name="lab")


def main() -> None:
    try:
        app(prog_name="netmuster")
    except (NetmusterError, OSError) as error:
        sys.exit(f"Error: {error}")
