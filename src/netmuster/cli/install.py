"""`netmuster install`."""

import os
from typing import Annotated

import typer

from netmuster.cli.common import examples, group

app = group("Set this machine up under systemd, as root. Each command is safe to repeat, and keeps your settings.")

Timeout = Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How long to wait until it works.")]


@app.command(epilog=examples("netmuster install server"))
def server(timeout: Timeout = 180) -> None:
    """Install the server's unit, start or restart it, and wait until it is ready."""
    from netmuster.install.server import install

    for line in install(timeout):
        print(line, flush=True)


@app.command(epilog=examples("netmuster install agent --join TOKEN --bridge public:br0"))
def agent(
    join: Annotated[
        str | None, typer.Option(metavar="TOKEN", envvar="NETMUSTER_JOIN", help="Needed until this host has joined.")
    ] = None,
    bridge: Annotated[
        list[str] | None,
        typer.Option(metavar="PHYSNET:BRIDGE", help="Reach a physical network through a bridge. May be repeated."),
    ] = None,
    interface: Annotated[
        list[str] | None,
        typer.Option(metavar="PHYSNET:NIC", help="Reach one through a NIC that has no address. May be repeated."),
    ] = None,
    timeout: Timeout = 180,
) -> None:
    """Install the agent's unit and the kernel's limits, start or restart it, and wait until it is linked."""
    from netmuster.install.agent import install

    for line in install(join, bridge or (), interface or (), timeout):
        print(line, flush=True)


@app.command(epilog=examples("netmuster install bridge eth0 --dry-run", "netmuster install bridge eth0"))
def bridge(
    nic: Annotated[str, typer.Argument(help="Set up by ifupdown, systemd-networkd or netplan.")],
    name: Annotated[str, typer.Option(help="The bridge's.")] = "br0",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the files that it would write.")] = False,
    timeout: Timeout = 60,
) -> None:
    """Put a NIC in a bridge that takes over its addresses and lasts. If the network is not as before, undo it."""
    from netmuster.install.bridge.move import plan
    from netmuster.install.system import require_root_and_systemd

    require_root_and_systemd()
    if (move := plan(nic, name)) is None:
        print(f"{nic} is in {name} already.")
    elif dry_run:
        print("\n".join(f"--- {path}\n{text}" for path, text in move.files.items()), end="")
    else:
        print(f"Moving the addresses of {nic} to {name}. The network pauses meanwhile.", flush=True)
        _outlive_the_terminal()
        move.carry_out(timeout)
        settings = (path for path in move.files if path.is_relative_to("/etc"))
        print(f"{name} has them, now and at each boot. It is set up in:", *settings, sep="\n  ")


def _outlive_the_terminal() -> None:
    """Goes on in a child that neither Ctrl-C nor a lost SSH connection can stop halfway."""
    if child := os.fork():
        raise typer.Exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.setsid()
