"""The commands that run until they are stopped."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from netmuster.cli.common import (
    AGENT_STATE,
    SERVER_STATE,
    AgentState,
    ConfigFiles,
    NoAdmit,
    Roles,
    ServerState,
    Zones,
    api,
)
from netmuster.cli.process import daemon_settings, run_until_stopped


def serve(
    state_dir: ServerState = SERVER_STATE,
    bind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Plain HTTP on loopback, TLS elsewhere. May be repeated.",
            show_default="127.0.0.1:9696",
        ),
    ] = None,
    advertise: Annotated[
        str | None, typer.Option(metavar="URL", help="The address that hosts and clients use.")
    ] = None,
    config_file: ConfigFiles = None,
    listen_fd: Annotated[list[int] | None, typer.Option(help="Also serve on this inherited socket.")] = None,
) -> None:
    """Run the server."""
    settings = daemon_settings(config_file)
    from netmuster.server.transport.addresses import Addresses, Listener

    listeners = [*map(Listener.inherit, listen_fd or ()), *map(Listener.bind, bind or ())] or [
        Listener.bind("127.0.0.1:9696")
    ]
    addresses = Addresses(listeners, advertise and advertise.rstrip("/"))
    import asyncio

    from netmuster.server.app.server import running

    async def run() -> None:
        async with running(settings, state_dir.resolve(), addresses):
            await asyncio.Future()

    run_until_stopped(run())


def agent(
    context: typer.Context,
    join: Annotated[
        str | None, typer.Option(metavar="TOKEN", envvar="NETMUSTER_JOIN", help="Ignored once it has let this host in.")
    ] = None,
    state_dir: AgentState = AGENT_STATE,
    roles: Roles = None,
    config_file: ConfigFiles = None,
) -> None:
    """Run this machine's host agent."""
    if context.invoked_subcommand:
        return
    os.environ.pop("NETMUSTER_JOIN", None)  # The daemons that it starts have no need of the token.
    settings = daemon_settings(config_file)
    from netmuster.agent.runtime.app import run
    from netmuster.agent.runtime.roles import load_roles
    from netmuster.model.join_token import JoinToken

    run_until_stopped(
        run(settings, state_dir.resolve(), load_roles(roles), None if join is None else JoinToken.parse(join))
    )


def simulate(
    hosts: Annotated[int, typer.Option(min=1, max=100_000, help="How many: sim1..simN.")],
    zones: Zones = None,
    roles: Roles = None,
    no_admit: NoAdmit = False,
    state_dir: Annotated[Path | None, typer.Option(help="Keep the hosts' identities here, for later runs.")] = None,
    first: Annotated[int, typer.Option(min=1, max=10**6, help="Number them from here, beside another run's.")] = 1,
    trace: Annotated[
        typer.FileTextWrite | None, typer.Option(help="Write a line for each update: the time, host, kind and ids.")
    ] = None,
) -> None:
    """Run simulated hosts, which speak the real protocol and do no kernel work."""
    from netmuster.agent.runtime.roles import load_roles
    from netmuster.lab.simulated import make_fleet, run_fleet

    chosen, client = load_roles(roles), api()
    sys.setswitchinterval(0.0005)  # The links wait this long for the worker thread, after each of their system calls.
    gc.disable()  # A collection silences every host, for seconds if they are many. Only a lost link leaves it any work.

    async def run() -> None:
        fleet = await make_fleet(client, hosts, zones, chosen, not no_admit, state_dir, first)
        news = f"{hosts} simulated hosts are linked. Stop them with Ctrl-C."
        await run_fleet(fleet, lambda: print(news, flush=True), trace)

    run_until_stopped(run())
