"""`netmuster host`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from netmuster.cli.common import Format, FormatOption, api, examples, group
from netmuster.cli.guests import guest_ports, print_guests
from netmuster.cli.output import console, print_fields, print_json, print_table
from netmuster.model.errors import NetmusterError

app = group("List, admit and remove hosts.")
HostName = Annotated[str, typer.Argument(metavar="HOST", help="A host's name or id.")]


@app.command("list")
def list_hosts(format: FormatOption = Format.TABLE) -> None:
    """List the hosts that have joined."""
    hosts = api().list("hosts")
    if format is Format.JSON:
        print_json(hosts)
    elif hosts:
        print_table(host_rows(hosts))
    else:
        print("No host has joined yet. Start with `netmuster token create`.")


@app.command()
def show(name: HostName, format: FormatOption = Format.TABLE) -> None:
    """Show a host, its agents and its problems."""
    host = api().find("hosts", name)
    if format is Format.JSON:
        print_json(host)
        return
    interfaces = [" ".join([each["name"], *each["ip_addresses"]]) for each in host["interfaces"]]
    print_fields(host | {"agents": [_describe(agent) for agent in host["agents"]], "interfaces": interfaces})


@app.command(epilog=examples("netmuster host admit host3", "netmuster host admit --from inventory.csv"))
def admit(
    name: Annotated[str | None, typer.Argument(metavar="[HOST]", help="A host's name or id.")] = None,
    inventory: Annotated[
        Path | None,
        typer.Option("--from", help="A CSV file with the columns host and, if you like, address. All or nothing."),
    ] = None,
    ip_address: Annotated[
        str | None, typer.Option(help="Its tunnel address.", show_default="as the host reports")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Make a host a member of the overlay, so that it gets tunnels and work."""
    if (name is None) == (inventory is None) or (inventory and ip_address):
        raise NetmusterError("Give either a HOST, with or without --ip-address, or --from FILE.")
    if inventory:
        _admit_all(inventory, format)
        return
    client = api()
    host = client.find("hosts", str(name))
    member = client.create("agent_memberships", agent_id=host["id"], ip_address=ip_address or host["tunnel_address"])
    _report(format, member, f"{host['name']} is a member, with the tunnel address {member['ip_address']}.")


@app.command()
def evict(name: HostName, format: FormatOption = Format.TABLE) -> None:
    """End a host's membership. Its tunnels are cut, and its work is placed elsewhere."""
    client = api()
    host = client.find("hosts", name)
    if not host["member"]:
        raise NetmusterError(f"{host['name']} is not a member.")
    client.delete("agent_memberships", host["membership_id"])
    _report(format, client.show("hosts", host["id"]), f"{host['name']} is no longer a member.")
    if format is Format.TABLE:
        print_guests(guest_ports(client, host["id"]), "are cut off until it is admitted again")


@app.command()
def cordon(name: HostName, format: FormatOption = Format.TABLE) -> None:
    """Give a host no new work, by disabling its agents. What it has stays."""
    _set_cordon(name, True, format)


@app.command()
def uncordon(name: HostName, format: FormatOption = Format.TABLE) -> None:
    """Let a host take new work again, by enabling its agents."""
    _set_cordon(name, False, format)


@app.command()
def fence(
    name: HostName,
    undo: Annotated[bool, typer.Option("--undo", help="Take it back, for a host that has stayed linked.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Declare a host off, until it comes back. Its work moves at once, even under the brake."""
    client = api()
    host = client.update("hosts", client.find("hosts", name)["id"], fenced=not undo)
    left = sum(agent["load"] for agent in host["agents"])
    outcome = f"Replicas with nowhere to go yet: {left}." if left else "It holds no work now."
    _report(format, host, f"{host['name']} is no longer fenced." if undo else f"{host['name']} is fenced. {outcome}")


@app.command()
def retire(
    name: HostName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, though guests' ports are on it.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Evict a host, and forget it and its key. It needs a new join token to come back."""
    client = api()
    host = client.find("hosts", name)
    left = guest_ports(client, host["id"])
    if is_asked := bool(left) and not yes and sys.stdin.isatty() and sys.stderr.isatty():
        print_guests(left, "will be cut off", console(stderr=True))
        if not typer.confirm("Retire it?", err=True):
            raise NetmusterError(f"{host['name']} was not retired.")
    client.delete("hosts", host["id"])
    _report(format, {"id": host["id"], "name": host["name"], "guest_ports": left}, f"{host['name']} is retired.")
    if format is Format.TABLE and not is_asked:
        print_guests(left, "are cut off, and still bound to its name")


def _admit_all(inventory: Path, format: Format) -> None:
    from netmuster.client.inventory import memberships_for, read_inventory

    entries, client = read_inventory(inventory), api()
    body = {"agent_memberships": memberships_for(entries, client.list("hosts"))}
    if body["agent_memberships"]:
        body = client.call("POST", "/agent_memberships", body)
    count = len(body["agent_memberships"])
    _report(format, body["agent_memberships"], f"Admitted: {count}. Members already: {len(entries) - count}.")


def _set_cordon(name: str, cordoned: bool, format: Format) -> None:
    client = api()
    host = client.update("hosts", client.find("hosts", name)["id"], cordoned=cordoned)
    _report(format, host, f"{host['name']} takes {'no new work' if host['cordoned'] else 'new work'}.")


def _report(format: Format, document: object, sentence: str) -> None:
    if format is Format.JSON:
        print_json(document)
    else:
        print(sentence)


def host_rows(hosts: list[dict[str, Any]]) -> list[dict[str, object]]:
    marks_simulated = any(host["simulated"] for host in hosts)
    return [_row(host, marks_simulated) for host in hosts]


def _row(host: dict[str, Any], marks_simulated: bool) -> dict[str, object]:
    return {
        "NAME": host["name"],
        "ZONE": host["availability_zone"],
        "ALIVE": host["alive"],
        "MEMBER": host["member"],
        "CORDONED": host["cordoned"],
        "IN SYNC": host["in_sync"],
        "HEALTHY": host["healthy"],
        "TUNNEL ADDRESS": host["tunnel_address"],
        "WORK": sum(agent["load"] for agent in host["agents"]),
        "STANDBYS": host["standbys"],
        "VERSION": host["version"] or "unknown",
    } | ({"SIMULATED": host["simulated"]} if marks_simulated else {})


def _describe(agent: dict[str, Any]) -> str:
    state = f"{'alive' if agent['alive'] else 'dead'}, {'enabled' if agent['admin_state_up'] else 'disabled'}"
    return f"{agent['id']}  {agent['agent_type']}: {state}, load {agent['load']}"
