"""`netmuster port`. To plug is for root on a host, and to bind is for an administrator anywhere."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import typer

from netmuster.cli.common import Format, FormatOption, api, examples, group
from netmuster.cli.output import print_json
from netmuster.model.errors import NetmusterError

app = group("Connect guests to their ports.")
PortName = Annotated[str, typer.Argument(metavar="PORT", help="A port's name or id.")]
HostName = Annotated[str, typer.Argument(metavar="HOST", help="A host's name or id.")]


@app.command(
    epilog=examples(
        "netmuster port plug web1 --tap tap-web1",
        "netmuster port plug db --netns db --configure",
        "netmuster port plug job --network blue --pid 4242 --configure",
    )
)
def plug(
    name: PortName,
    netns: Annotated[
        str | None,
        typer.Option(metavar="NAME|PID", help="Into this network namespace, made if need be, or that of a process."),
    ] = None,
    pid: Annotated[int | None, typer.Option(min=1, help="Into the network namespace of this process.")] = None,
    tap: Annotated[str | None, typer.Option(metavar="NAME", help="Into this tap, made if need be.")] = None,
    configure: Annotated[
        bool, typer.Option("--configure", help="Set its addresses and routes, so that it needs no DHCP client.")
    ] = False,
    network: Annotated[
        str | None, typer.Option(help="Make the port if this host has none, on this network with hosts_may_attach.")
    ] = None,
    security_group: Annotated[
        list[str] | None, typer.Option(help="For a port that is made. Repeat it.", show_default="default")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the port to become ACTIVE.")] = 45,
    format: FormatOption = Format.TABLE,
) -> None:
    """Give a port a device on this host, and return when it is ACTIVE.

    With an administrator's credentials, the port is bound to this host first. With none, it must be bound already.
    """
    from netmuster.agent.linux.machine import require_privileges
    from netmuster.agent.linux.plug_targets import Target
    from netmuster.cli import port_sources

    if [netns, pid, tap].count(None) != 2:
        raise NetmusterError("Give one of --netns NAME, --pid PID and --tap NAME.")
    if configure and tap is not None:
        raise NetmusterError("--configure is for a namespace. What is behind a tap sets its own addresses.")
    if security_group and network is None:
        raise NetmusterError("--security-group is for a port that is made, so it needs --network.")
    target = Target(netns, pid, tap)
    require_privileges()
    source = port_sources.choose(name, network, security_group or None, is_tap=tap is not None)
    target.resolve(source.name)
    with source.taken() as port, target.plugged(port["id"], port["mac_address"], port["mtu"]) as device:
        if configure:
            _configure(port["id"], target.namespace, device)
        active: dict[str, Any] = source.await_active(timeout) | {"device": device, "mtu": port["mtu"]}
    for note in (*target.notes, *source.notes):
        typer.echo(note, err=True)
    if format is Format.JSON:
        print_json(active)
    else:
        addresses = "".join(f", {ip['ip_address']}" for ip in active["fixed_ips"])
        print(f"Port {port['id']} is ACTIVE on {device}: MAC {port['mac_address']}, MTU {port['mtu']}{addresses}.")


def _configure(port_id: str, namespace: str | int | None, interface: str) -> None:
    from netmuster.agent.plugging import commands, containers

    assert namespace is not None
    containers.configure(wiring := commands.ask(commands.Find(port_id)), namespace, interface)
    if wiring.name_servers:
        typer.echo(f"Its name servers are {', '.join(wiring.name_servers)}, and its domain {wiring.domain}.", err=True)


@app.command()
def unplug(name: PortName) -> None:
    """Remove the device that `plug` made for a port.

    A port that this host made is deleted. With an administrator's credentials, any other is unbound.
    """
    from netmuster.agent.linux.machine import require_privileges
    from netmuster.cli import port_sources

    require_privileges()
    port_sources.choose(name).unplug()


@app.command(epilog=examples("netmuster port bind web1 host1", "netmuster port bind web1 host2 --inactive"))
def bind(
    name: PortName,
    host: HostName,
    inactive: Annotated[
        bool, typer.Option("--inactive", help="Only wire it there, for a live migration. Its traffic follows the VM.")
    ] = False,
) -> None:
    """Send a port's traffic to a host."""
    client = api()
    port, host = client.find("ports", name), client.find("hosts", host)["name"]
    path = f"/ports/{port['id']}/bindings"
    status = next((each["status"] for each in client.call("GET", path)["bindings"] if each["host"] == host), None)
    if status is None and inactive:
        client.call("POST", path, {"binding": {"host": host}})
    elif status == "INACTIVE" and not inactive:
        client.call("PUT", f"{path}/{quote(host, safe='')}/activate")
    elif status is None:
        client.update("ports", port["id"], **{"binding:host_id": host})
    _print_bindings(port["id"])


@app.command(epilog=examples("netmuster port unbind web1 host1"))
def unbind(name: PortName, host: HostName) -> None:
    """Take a port off a host, whether its binding there is active or not."""
    from netmuster.client.api import Refusal

    client = api()
    port = client.find("ports", name)
    with suppress(Refusal):  # A port may be bound to the name of a host that has gone.
        host = client.find("hosts", host)["name"]
    client.call("DELETE", f"/ports/{port['id']}/bindings/{quote(host, safe='')}")
    _print_bindings(port["id"])


def _print_bindings(port_id: str) -> None:
    bindings = api().call("GET", f"/ports/{port_id}/bindings")["bindings"]
    places = ", ".join(f"{each['host']} ({each['status'].lower()})" for each in bindings)
    print(f"Port {port_id} is bound to {places or 'no host'}.")
