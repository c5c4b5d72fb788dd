"""`netmuster lab` and `netmuster demo`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from netmuster.cli.common import ConfigFiles, NoAdmit, Zones, examples, group
from netmuster.cli.output import console
from netmuster.model.errors import NetmusterError

app = group("Run a whole fleet on this machine, in namespaces. It needs no root.")
Folder = Annotated[Path, typer.Option("--dir", help="The lab's folder.")]
MachineName = Annotated[str, typer.Argument(metavar="NAME", help="A host, or `server`.")]


@app.command(epilog=examples("netmuster lab up --dir /tmp/lab --hosts 4 --zones 2"))
def up(
    folder: Folder,
    hosts: Annotated[int, typer.Option(min=1, max=1000, help="How many: host1..hostN.")] = 3,
    servers: Annotated[
        int, typer.Option(min=1, max=8, help="More than one share a PostgreSQL: server, server2...")
    ] = 1,
    zones: Zones = None,
    no_admit: NoAdmit = False,
    config_file: ConfigFiles = None,
    host_config: Annotated[list[str] | None, typer.Option(metavar="NAME=FILE", help="Settings for one host.")] = None,
) -> None:
    """Start a server, hosts and an outside machine, and return when they are ready."""
    from netmuster.lab.lab import Lab

    pairs = [text.partition("=") for text in host_config or ()]
    if not all(path for _, _, path in pairs):
        raise NetmusterError("--host-config takes NAME=FILE, such as host2=small.conf.")
    own_files = [(name, Path(path)) for name, _, path in pairs]
    lab = Lab.up(folder, hosts, zones, not no_admit, config_file or (), own_files, servers=servers)
    print(f"The lab is up. To use it:\n    export OS_CLIENT_CONFIG_FILE={lab.clouds_file} OS_CLOUD=netmuster")


@app.command()
def down(folder: Folder) -> None:
    """Stop everything. The folder stays, with its logs."""
    from netmuster.lab.layout import Layout

    Layout.load(folder).switch.power_off()


@app.command()
def guest(
    folder: Folder,
    name: Annotated[str, typer.Argument(help="A name for the guest and its port.")],
    host: Annotated[str, typer.Option(help="The host to run it on.")],
    network: Annotated[str, typer.Option(help="A network's name or id.")],
    groups: Annotated[
        list[str] | None, typer.Option("--security-group", help="A group's name or id, in place of the default one.")
    ] = None,
) -> None:
    """Start a guest with a real DHCP client, and print its address."""
    from netmuster.lab.guests import add_guest
    from netmuster.lab.lab import Lab

    print(add_guest(Lab.open(folder), name, host, network, groups=groups or ()))


@app.command("exec")
def execute(
    folder: Folder,
    name: Annotated[str, typer.Argument(help="A host, a guest, `server` or `outside`.")],
    command: Annotated[list[str], typer.Argument(help="The command, after --.")],
) -> None:
    """Run a command inside the lab, and return its status."""
    from netmuster.lab.lab import Lab

    lab = Lab.open(folder)
    line = lab.command(name, *command)
    os.execve(line[0], line, lab.environment)


@app.command(epilog=examples("netmuster lab fault --dir /tmp/lab host1 power-off"))
def fault(
    folder: Folder,
    name: MachineName,
    kind: Annotated[str, typer.Argument(help="power-off, kill, freeze, cut-control, cut-underlay or cut-uplink.")],
) -> None:
    """Break a machine."""
    from netmuster.lab.faults import inflict
    from netmuster.lab.lab import Lab

    inflict(Lab.open(folder), name, kind)


@app.command()
def heal(folder: Folder, name: MachineName) -> None:
    """Undo all of a machine's faults."""
    from netmuster.lab import faults
    from netmuster.lab.lab import Lab

    faults.heal(lab := Lab.open(folder), name)
    if faults.should_serve(lab, name):
        lab.wait_for_server(name)


def demo(keep: Annotated[bool, typer.Option("--keep", help="Leave the lab up afterwards.")] = False) -> None:
    """Show what netmuster does, with real packets, then clean up."""
    import signal

    from netmuster.lab.demo import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up then too.
    run_demo(console(), keep)
