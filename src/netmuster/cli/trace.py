"""`netmuster trace`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlencode

import typer

from netmuster.cli.common import Format, FormatOption, api
from netmuster.cli.output import print_json, print_line, print_table
from netmuster.client.waiting import wait_for
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client

_END = "A port by its name or id, or an IP address."
_SEEN = {True: "yes", False: "no", None: "not watched"}


def trace(
    source: Annotated[str, typer.Argument(metavar="FROM", help=_END)],
    destination: Annotated[str, typer.Argument(metavar="TO", help=_END)],
    tcp: Annotated[int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Connect to this TCP port.")] = None,
    udp: Annotated[int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Send to this UDP port.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also send a real probe, and say where it was last seen.")
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Follow a ping or a connection and its reply, and say what stops it.

    It exits with 0 if the packet is delivered, 1 if it is dropped, and 2 on an error.
    """
    if tcp and udp:
        raise typer.BadParameter("Give --tcp or --udp, not both.")
    question: dict[str, object] = {"from": source, "to": destination}
    question |= {"protocol": "tcp" if tcp else "udp", "port": tcp or udp} if tcp or udp else {}
    try:
        it = _live(api(), question) if live else api().call("GET", f"/trace?{urlencode(question)}")["trace"]
    except (NetmusterError, OSError, UnicodeError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    if format is Format.JSON:
        print_json(it)
    else:
        _print(it)
    is_unsent = live and not it["live"]["sightings"]
    raise typer.Exit(1 if it["verdict"] == "dropped" else 2 if is_unsent else 0)


def _live(client: "Client", question: dict[str, object]) -> dict[str, Any]:
    id = client.call("POST", "/trace", {"trace": question})["trace"]["live"]["id"]

    def finished() -> dict[str, Any] | None:
        it = client.show("trace", id)
        return it if it["live"]["status"] == "DONE" else None

    return wait_for(finished, "the probe", 30, 0.1)


def _print(it: dict[str, Any]) -> None:
    has_hosts, rows, last = any(hop["host"] for hop in it["hops"]), [], None
    for hop in it["hops"]:
        if hop["packet"] not in (None, last):
            rows.append(_row(has_hosts, "", hop["direction"].upper(), last := hop["packet"]))
        text = hop["text"] if hop["passes"] else f"DROPPED. {hop['text']}"
        rows.append(_row(has_hosts, hop["host"] or "", hop["step"], text))
    print_table(rows)
    if live := it["live"]:
        print()
        seen = ({"PROBE": it["direction"], "WHERE": it["text"], "SEEN": _SEEN[it["seen"]]} for it in live["sightings"])
        print_table(list(seen))
        if live["summary"] != it["summary"]:
            print_line(live["summary"])
    print()
    for warning in it["warnings"]:
        print_line(f"Note: {warning}")
    print_line(it["summary"])
    if it["suggestions"]:
        print("What to run:")
    for command in it["suggestions"]:
        print_line(f"  {command}")


def _row(has_hosts: bool, host: str, step: str, text: str) -> dict[str, object]:
    return ({"HOST": host} if has_hosts else {}) | {"STEP": step, "WHAT HAPPENS": text}
