"""`netmuster status` and `netmuster events`."""

from typing import Annotated, Any

import typer

from netmuster.cli.common import Format, FormatOption, api
from netmuster.cli.hosts import host_rows
from netmuster.cli.output import print_json, print_line, print_table

_MOST_LINES = 12


def status(format: FormatOption = Format.TABLE) -> None:
    """Show the fleet on one screen. The exit status is 0 only if all is well."""
    client = api()
    fleet = client.call("GET", "/status")["status"]
    if format is Format.JSON:
        print_json(fleet)
        raise typer.Exit(not fleet["ok"])
    hosts = fleet["hosts"]
    away = sum(not server["present"] for server in fleet["servers"])
    verdict = "The hosts are well." if away or fleet["broken"] else "All is well."
    print(verdict if fleet["ok"] else "Something needs attention.")
    counts = "Members: {members}; {alive} alive, {in_sync} in sync, {healthy} healthy".format_map(hosts)
    print(f"{counts}, {hosts['simulated']} simulated." if hosts["simulated"] else f"{counts}.")
    for server in fleet["servers"] if len(fleet["servers"]) > 1 else ():
        role = "away" if not server["present"] else "scheduling" if server["leader"] else "serving"
        print(f"Server {server['name']}: {role}.")
    tunnels, change = fleet["tunnels"]["encryption"], fleet["tunnels"]["under_way"]
    print(f"Encryption of tunnels: {tunnels}{f', with a {change} under way' if change else ''}.")
    print(f"Work: {', '.join(f'{name}s {count}' for name, count in sorted(fleet['work'].items())) or 'none'}.")
    if 0 < hosts["joined"] <= _MOST_LINES:
        print()
        print_table(host_rows(client.list("hosts")))
    for title, lines in (("Faults", fleet["faults"]), ("Warnings", fleet["warnings"])):
        if lines:
            print(f"\n{title}:")
        for line in lines[:_MOST_LINES]:
            print_line(f"  {line}")
        if len(lines) > _MOST_LINES:
            print(f"  ... and {len(lines) - _MOST_LINES} more, which --format json lists.")
    raise typer.Exit(not fleet["ok"])


def events(
    host: Annotated[str | None, typer.Option(help="Only those of this host.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as move, death or brake.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 200,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new ones, a line each.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """List what has happened to the fleet, and why."""
    client = api()
    if host and not client.list("events", host=host, limit=1):  # A retired host has events, and no longer an id.
        host = client.find("hosts", host)["name"]
    filters = {key: value for key, value in (("host", host), ("kind", kind)) if value}
    found = client.list("events", sort_key="id", sort_dir="desc", limit=limit, **filters)[::-1]
    if format is Format.JSON and not follow:
        print_json(found)
        return

    if not found and not follow:
        kinds = sorted({event["kind"] for event in client.list("events", fields="kind", limit=5000)}) if kind else []
        print("There are no such events." + f" The kinds that there are: {', '.join(kinds)}." * bool(kinds))

    import json
    import sys
    import time

    from netmuster.client.api import Unreachable

    last = "0"
    while True:
        for event in found:
            print(json.dumps(event)) if format is Format.JSON else print_line(_line(event))
            last = event["id"]
        if not follow:
            return
        sys.stdout.flush()
        time.sleep(0.25)
        try:
            found = client.list("events", after=last, limit=1000, **filters)
        except Unreachable:
            found = []


def _line(event: dict[str, Any]) -> str:
    actor = f" (by {event['actor']})" if event["actor"] else ""
    return f"{event['created_at']}  {event['kind']:<11}  {event['message']}{actor}"


def tasks(format: FormatOption = Format.TABLE) -> None:
    """Show the journal's backlog, the hosts that are behind, and the latest tasks."""
    client = api()
    journal = client.call("GET", "/tasks")
    behind = client.list("hosts", member=True, in_sync=False, fields=["name", "not_in_sync_reason"])
    if format is Format.JSON:
        print_json(journal | {"hosts_behind": behind})
        return
    print(f"The last task is {journal['last_id']}, and the backlog is {journal['backlog']}.")
    for host in behind[:_MOST_LINES]:
        print_line(f"{host['name']} is behind: {host['not_in_sync_reason']}.")
    print()
    keys = {"ID": "id", "TIME": "created_at", "TYPE": "type", "OF": "data_type", "RESOURCE": "resource_id"}
    print_table([{heading: task[key] for heading, key in keys.items()} for task in reversed(journal["tasks"])])
