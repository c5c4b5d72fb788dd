"""Names the guests' ports that a command leaves behind on a host."""

from typing import TYPE_CHECKING

from netmuster.cli.output import print_line

if TYPE_CHECKING:
    from rich.console import Console

    from netmuster.client.api import Client, Json


def guest_ports(client: "Client", host_id: str) -> "list[Json]":
    return list(client.call("GET", f"/hosts/{host_id}/guest_ports")["guest_ports"])


def print_guests(ports: "list[Json]", fate: str, screen: "Console | None" = None) -> None:
    if ports:
        print_line(f"These ports of guests {fate}:", screen)
    for port in ports:
        print_line(f"  {port['id']}  {port['name']}".rstrip(), screen)
