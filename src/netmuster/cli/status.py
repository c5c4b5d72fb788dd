"""`netmuster status` and `netmuster tasks`."""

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
