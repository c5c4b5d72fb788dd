"""`netmuster events`."""

import json
import re
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netmuster.cli.common import SECONDS_IN, Format, FormatOption, api
from netmuster.cli.output import print_json, print_line

if TYPE_CHECKING:
    from netmuster.client.api import Client

Event = dict[str, Any]


def events(
    resource: Annotated[
        str | None, typer.Option(help="Only those of this thing, by name or id. It may be gone.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Only what this user did, by name or id.")] = None,
    project: Annotated[str | None, typer.Option(help="Only those of this project's things, by name or id.")] = None,
    type: Annotated[str | None, typer.Option(help="Only those of this type of thing, such as port.")] = None,
    host: Annotated[str | None, typer.Option(help="Only those of this host.")] = None,
    fleet: Annotated[bool, typer.Option("--fleet", help="Leave out the changes to projects' things.")] = False,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as delete, move or death.")] = None,
    request: Annotated[str | None, typer.Option(help="Only those of the request with this id.")] = None,
    since: Annotated[str | None, typer.Option(help="From this time in UTC, or this long ago: 30m, 2h, 7d.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to this time, likewise.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 200,
    long: Annotated[bool, typer.Option("--long", help="With each request's address, and old and new values.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new ones, a line each.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """List who changed what, and what has happened to the fleet."""
    client = api()
    if host and not client.list("events", host=host, limit=1):  # A retired host has events, and no longer an id.
        host = client.find("hosts", host)["name"]
    given = {"resource": resource, "user": user, "project": project, "resource_type": type, "host": host}
    given |= {"kind": kind, "request_id": request, "since": _time(since), "until": _time(until)}
    given["fleet"] = "true" if fleet else None
    filters = {key: value for key, value in given.items() if value}
    found = client.list("events", sort_key="id", sort_dir="desc", limit=limit, **filters)[::-1]
    if format is Format.JSON and not follow:
        print_json(found)
        return
    if not found and not follow:
        print("There are no such events.", *_choices(client, filters))
    for event in _following(client, found, filters) if follow else found:
        if format is Format.JSON:
            print(json.dumps(event))
        else:
            for line in [_line(event), *(_details(event) if long else ())]:
                print_line(line)
        sys.stdout.flush()


def _choices(client: "Client", filters: dict[str, str]) -> Iterator[str]:
    """What the latest events have, for each filter that takes one of a few words."""
    for key, plural in (("kind", "kinds"), ("resource_type", "types")):
        latest = client.list("events", fields=key, sort_key="id", sort_dir="desc", limit=5000) if key in filters else []
        if words := sorted({event[key] for event in latest if event[key]}):
            yield f"The {plural} that there are: {', '.join(words)}."


def _time(text: str | None) -> str | None:
    if ago := re.fullmatch(r"([0-9]{1,9})([smhd])", text or ""):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(time.time() - int(ago[1]) * SECONDS_IN[ago[2]], 0)))
    return text


def _following(client: "Client", found: list[Event], filters: dict[str, str]) -> Iterator[Event]:
    from netmuster.client.api import Unreachable

    last = "0"
    while True:
        yield from found
        last = found[-1]["id"] if found else last
        time.sleep(0.25)
        try:
            found = client.list("events", after=last, limit=1000, **filters)
        except Unreachable:
            found = []


def _line(event: Event) -> str:
    actor, message = event["actor"], event["message"]
    by = f" (by {actor})" if actor and not message.startswith(f"{actor} ") else ""
    return f"{event['created_at']}  {event['kind']:<11}  {message}{by}"


def _details(event: Event) -> Iterator[str]:
    if event["request_id"]:
        source = event["address"] and f"from {event['address']}"
        yield "    " + "  ".join(filter(None, [event["request"], source, event["request_id"]]))
    for it in event["changes"]:
        yield f"    {it['action']} {it['resource_type']} {it['resource_id']}" + f" ({it['name']})" * bool(it["name"])
        for key in it["old"] | it["new"]:
            values = [json.dumps(it[side][key], ensure_ascii=False) for side in ("old", "new") if key in it[side]]
            text = f"removed {values[0]}, added {values[1]}" if key in it["abridged"] else " -> ".join(values)
            yield f"      {key}: {text}"
        yield from (f"      {key}: (not kept)" for key in it["withheld"])
    if more := event["change_count"] - len(event["changes"]):
        yield f"    ... and {more} more, each of which --resource finds."
