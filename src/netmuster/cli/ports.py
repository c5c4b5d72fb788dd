"""`netmuster port`: run on a host, as root, with API credentials."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from netmuster.cli.common import Format, FormatOption, api, examples, group
from netmuster.cli.output import print_json
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client, Json

app = group("Connect guests on this host to their ports.")
PortName = Annotated[str, typer.Argument(metavar="PORT", help="A port's name or id.")]
_HOST = "binding:host_id"


@app.command(epilog=examples("netmuster port plug web1 --tap tap-web1", "netmuster port plug db --netns db"))
def plug(
    name: PortName,
    netns: Annotated[
        str | None,
        typer.Option(metavar="NAME|PID", help="Into this network namespace, made if need be, or that of a process."),
    ] = None,
    tap: Annotated[str | None, typer.Option(metavar="NAME", help="Into this tap, made if need be.")] = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the port to become ACTIVE.")] = 45,
    format: FormatOption = Format.TABLE,
) -> None:
    """Bind a port to this host, give it a device, and return when it is ACTIVE."""
    from netmuster.agent.linux import guest_devices, plug_targets, programs
    from netmuster.agent.linux.machine import require_privileges
    from netmuster.agent.linux.netns import exists as namespace_exists

    if (netns is None) == (tap is None):
        raise NetmusterError("Give either --netns NAME or --tap NAME.")
    guest_devices.check_name(*((netns, 200) if netns is not None else (tap or "", 15)))
    require_privileges()
    host_id, client = guest_devices.this_host().id, api()
    host, port = client.show("hosts", host_id), client.find("ports", name)
    network = client.show("networks", port["network_id"])
    _check_can_plug(host, port, network)
    namespace = plug_targets.find_namespace(netns, port["name"]) if netns else None
    if tap:
        plug_targets.check_tap(tap, port["name"])

    is_new_namespace = isinstance(namespace, str) and not namespace_exists(namespace)
    was_plugged = guest_devices.device_of(port["id"]) is not None
    client.update("ports", port["id"], **{_HOST: host["name"]})
    try:
        if namespace is not None:
            device = guest_devices.plug_namespace(port["id"], port["mac_address"], network["mtu"], namespace)
        else:
            guest_devices.plug_tap(port["id"], device := str(tap))
        active = _wait_until_active(client, port["id"], timeout)
    except NetmusterError:
        if not was_plugged:
            guest_devices.unplug(port["id"])
            client.update("ports", port["id"], **{_HOST: port[_HOST]})
        if is_new_namespace and namespace_exists(str(namespace)):
            programs.run("ip", "netns", "del", str(namespace))
        raise
    if is_new_namespace:
        typer.echo(f"There was no network namespace {namespace}, so it has been made, with nothing in it.", err=True)
    if port[_HOST] not in ("", host["name"]):
        typer.echo(f"The port has been taken from {port[_HOST]}, where it was bound.", err=True)
    if format is Format.JSON:
        print_json(active | {"device": device, "mtu": network["mtu"]})
    else:
        addresses = "".join(f", {ip['ip_address']}" for ip in active["fixed_ips"])
        print(f"Port {port['id']} is ACTIVE on {device}: MAC {port['mac_address']}, MTU {network['mtu']}{addresses}.")


@app.command()
def unplug(name: PortName) -> None:
    """Unbind a port from this host, and remove the device that `plug` made for it."""
    from netmuster.agent.linux import guest_devices
    from netmuster.agent.linux.machine import require_privileges

    require_privileges()
    host, client = guest_devices.this_host(), api()
    port = client.find("ports", name)
    if port.get(_HOST) != host.name and guest_devices.device_of(port["id"]) is None:
        elsewhere = f", but on {port[_HOST]}" if port.get(_HOST) else ""
        raise NetmusterError(f"Port {port['id']} is not plugged on {host.name}{elsewhere}.")
    guest_devices.unplug(port["id"])
    if port.get(_HOST) == host.name:
        client.update("ports", port["id"], **{_HOST: ""})


def _check_can_plug(host: "Json", port: "Json", network: "Json") -> None:
    from netmuster.model.agents import L2_AGENT

    if not host["member"]:
        raise NetmusterError(f"{host['name']} is not a member. Run `netmuster host admit {host['name']}` first.")
    if not any(agent["alive"] and agent["agent_type"] == L2_AGENT.agent_type for agent in host["agents"]):
        raise NetmusterError(f"{host['name']} has no live agent with the l2 role.")
    if port["device_owner"].startswith("network:"):
        raise NetmusterError(f"Port {port['id']} belongs to {port['device_owner']}, not to a guest.")
    if not (port["admin_state_up"] and network["admin_state_up"]):
        raise NetmusterError(f"Port {port['id']} or its network is disabled, so it cannot become ACTIVE.")


def _wait_until_active(client: "Client", port_id: str, timeout: float) -> "Json":
    from netmuster.client.waiting import TimedOut, wait_for

    with suppress(TimedOut):
        wait_for(lambda: client.show("ports", port_id)["status"] != "DOWN", "the port", timeout)
    port = client.show("ports", port_id)
    if port["status"] != "ACTIVE":
        raise NetmusterError(
            f"Port {port_id} is {port['status']}. {port['status_description'] or 'Its host has not reported.'}"
        )
    return port
