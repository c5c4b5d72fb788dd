"""`netmuster explain`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from netmuster.cli.common import Format, FormatOption, api
from netmuster.cli.output import print_json, print_line, print_table
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client


def explain(
    name: Annotated[
        str, typer.Argument(metavar="RESOURCE", help="The name or id of a network, router or load balancer.")
    ],
    format: FormatOption = Format.TABLE,
) -> None:
    """Say where a network, router or load balancer is and why, or why each agent was refused."""
    it = find_work(api(), name)
    if format is Format.JSON:
        print_json(it)
        return
    print_line(" ".join(filter(None, [it["resource"].capitalize(), it["name"], f"({it['id']})"])))
    print_line(it["summary"])
    here = [
        _row(each, [f"here since {each['since']}, as {each['reason']}", *each["problems"]]) for each in it["placements"]
    ]
    standbys = {each["standby"] for each in it["placements"]}
    others = [
        _row(
            each,
            [f"refused: {why}" for why in each["refusals"]]
            or ["stands by" if each["host"] in standbys else "could take it"],
        )
        for each in it["other_agents"]
    ]
    if here or others:
        print()
        print_table(here + others)


def find_work(client: "Client", name: str) -> dict[str, Any]:
    found = client.list("explanations", resource=name)
    if not found:
        raise NetmusterError(f"No network, router or load balancer has the name or id {name!r}.")
    if len(found) > 1:
        choices = ", ".join(f"{each['resource']} {each['id']}" for each in found)
        raise NetmusterError(f"Several resources are named {name!r}. Give an id: {choices}.")
    return found[0]


def _row(agent: dict[str, Any], verdict: list[str]) -> dict[str, object]:
    return {"HOST": agent["host"], "ZONE": agent["zone"], "LOAD": agent["load"], "VERDICT": verdict}
