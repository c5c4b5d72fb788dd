"""`netmuster host drain`, `rebalance` and `move`. The server does the work, and these only watch it."""

from typing import TYPE_CHECKING, Annotated

import typer

from netmuster.cli.common import Format, FormatOption, api
from netmuster.cli.explain import find_work
from netmuster.cli.guests import guest_ports, print_guests
from netmuster.cli.output import console, print_json, print_line, print_table
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client, Json

DryRun = Annotated[bool, typer.Option("--dry-run", help="List the moves, and make none.")]
AtOnce = Annotated[int, typer.Option("--at-once", "--max-moves", min=1, max=100, help="The most moves at a time.")]
GraceTime = Annotated[
    int | None,
    typer.Option(
        metavar="SECONDS",
        min=0,
        max=86400,
        help="How long a load balancer's open connections may go on at its old host. 300, unless already set.",
    ),
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return as soon as it has begun.")]

_SERVER_PATIENCE_SECONDS = 300
_STAY = "stay on the host, since a drain moves no guest"


def drain(
    name: Annotated[str, typer.Argument(metavar="HOST", help="A host's name or id.")],
    dry_run: DryRun = False,
    at_once: AtOnce = 10,
    grace_time: GraceTime = None,
    no_wait: NoWait = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Cordon a host and move its work away, keeping connections open. `host uncordon` stops it."""
    client = api()
    asked = {"kind": "drain", "host_id": client.find("hosts", name)["id"]}
    _relocate(client, asked, dry_run, at_once, grace_time, no_wait, format)


def rebalance(
    dry_run: DryRun = False,
    at_once: AtOnce = 10,
    grace_time: GraceTime = None,
    no_wait: NoWait = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the one that is under way.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Even out load with the fewest moves, keeping connections open."""
    client = api()
    if not stop:
        _relocate(client, {"kind": "rebalance"}, dry_run, at_once, grace_time, no_wait, format)
        return
    for each in client.list("relocations", kind="rebalance", status=["RUNNING", "WAITING"]):
        client.delete("relocations", each["id"])
    print("No rebalance is under way now.")


def move(
    name: Annotated[
        str, typer.Argument(metavar="RESOURCE", help="The name or id of a network, router or load balancer.")
    ],
    to: Annotated[str, typer.Option(metavar="HOST", help="A host's name or id.")],
    dry_run: DryRun = False,
    grace_time: GraceTime = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Move a router, a load balancer or a network's DHCP to a host, keeping connections open."""
    client = api()
    asked = {"kind": "move", "resource_id": find_work(client, name)["id"], "host_id": client.find("hosts", to)["id"]}
    _relocate(client, asked, dry_run, 1, grace_time, False, format)


def _relocate(
    client: "Client", asked: "Json", dry_run: bool, at_once: int, grace_time: int | None, no_wait: bool, format: Format
) -> None:
    def left() -> "list[Json]":
        return guest_ports(client, asked["host_id"]) if asked["kind"] == "drain" else []

    if dry_run:
        _print_plan(client.call("POST", "/relocation_plans", {"relocation": asked})["moves"], format)
        print_guests(left() if format is Format.TABLE else [], _STAY)
        return
    relocation = client.create("relocations", at_once=at_once, grace_time=grace_time, **asked)
    if not no_wait:
        relocation = _follow(client, relocation)
    if relocation["status"] == "STOPPED":
        raise NetmusterError(f"It stopped after {relocation['moved']} moves. {relocation['status_description']}")
    if format is Format.JSON:
        print_json(relocation | ({"guest_ports": left()} if asked["kind"] == "drain" else {}))
        return
    if no_wait:
        print(f"It has begun, with {relocation['remaining']} to move. Run this again to watch it.")
    else:
        print(f"Done: {relocation['moved']} moved." if relocation["moved"] else "There was nothing to move.")
    print_guests(left(), _STAY)


def _print_plan(moves: "list[Json]", format: Format) -> None:
    if format is Format.JSON:
        print_json(moves)
    elif moves:
        print_table(
            [
                {
                    "KIND": it["resource"],
                    "NAME": it["name"] or it["resource_id"],
                    "FROM": it["from"],
                    "TO": it["to"] or it["obstacle"] or "no room",
                }
                for it in moves
            ]
        )
    else:
        print("There is nothing to move.")


def _follow(client: "Client", relocation: "Json") -> "Json":
    """Also through a restart of the server. It ends once the hosts have cleared away what has left them."""
    import time

    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    from netmuster.client.api import Unreachable

    seen_at, said, done_at = time.monotonic(), None, None
    screen = console(stderr=True)
    with Progress("Moving", BarColumn(), MofNCompleteColumn(), console=screen, disable=not screen.is_terminal) as bar:
        task = bar.add_task("")
        while True:
            bar.update(task, completed=relocation["moved"], total=relocation["moved"] + relocation["remaining"])
            is_open = relocation["status"] in ("RUNNING", "WAITING")
            if is_open and said != (said := relocation["status_description"]) and said:
                print_line(f"Waiting. {said}", screen)
            try:
                if not is_open:
                    done_at = done_at or time.monotonic()
                    if time.monotonic() > done_at + 10 or not client.list(
                        "hosts", alive=True, in_sync=False, fields="id"
                    ):
                        return relocation
                time.sleep(0.1)
                relocation, seen_at = client.show("relocations", relocation["id"]), time.monotonic()
            except Unreachable:
                if time.monotonic() > seen_at + _SERVER_PATIENCE_SECONDS:
                    raise
                time.sleep(0.5)
