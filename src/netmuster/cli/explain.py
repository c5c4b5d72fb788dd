"""`netmuster explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from netmuster.cli.common import Format, FormatOption, api
from netmuster.cli.output import console, print_fields, print_json, print_line, print_table
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client, Json

_NOT_WORK = ("address", "port")
_MOST_CHOICES = 10


def explain(
    name: Annotated[
        str,
        typer.Argument(
            metavar="RESOURCE",
            help="The name or id of a network, router, load balancer or port, or an IP address or a MAC.",
        ),
    ],
    format: FormatOption = Format.TABLE,
) -> None:
    """Say where work is and why, why a port has its status, or what holds an address."""
    client = api()
    found = client.list("explanations", resource=name)
    if not found:
        raise NetmusterError(
            f"No network, router, load balancer or port has the name or id {name!r}, and it is no IP address or MAC."
        )
    others = [each for each in found if each["resource"] == "port"]
    it = _only([each for each in found if each not in others] or others, name)
    if format is Format.JSON:
        print_json(it)
    elif it["resource"] == "address":
        _print_address(client, it)
    elif it["resource"] == "port":
        _print_port(it)
    else:
        _print_work(it)
    if others and it not in others:
        print_line(f"Also of that name: {_choices(others)}.", console(stderr=True))


def find_work(client: "Client", name: str) -> "Json":
    found = [each for each in client.list("explanations", resource=name) if each["resource"] not in _NOT_WORK]
    if not found:
        raise NetmusterError(f"No network, router or load balancer has the name or id {name!r}.")
    return _only(found, name)


def _only(found: "list[Json]", name: str) -> "Json":
    """Work that is named like an address is meant, if there is any."""
    found = [each for each in found if each["resource"] != "address"] or found
    if len(found) > 1:
        raise NetmusterError(f"Several resources are named {name!r}. Give an id: {_choices(found)}.")
    return found[0]


def _choices(found: "list[Json]") -> str:
    choices = [f"{each['resource']} {each['id']}" for each in found[:_MOST_CHOICES]]
    return ", ".join([*choices, "and more"] if found[_MOST_CHOICES:] else choices)


def _print_heading(it: "Json") -> None:
    noun = it["resource"].replace("loadbalancer", "load balancer")
    print_line(" ".join(filter(None, [noun.capitalize(), it["name"], f"({it['id']})"])))


def _print_work(it: "Json") -> None:
    _print_heading(it)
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


def _row(agent: "Json", verdict: list[str]) -> dict[str, object]:
    return {"HOST": agent["host"], "ZONE": agent["zone"], "LOAD": agent["load"], "VERDICT": verdict}


def _print_port(it: "Json") -> None:
    _print_heading(it)
    for reason in it["reasons"]:
        print_line(reason["text"])
        if reason["remedy"]:
            print_line(f"  {reason['remedy']}")
    fields = {
        "Status": it["status"],
        "It is": it["purpose"],
        "Device": None if it["work"] else f"{it['device_owner']} {it['device_id']}".strip(),
        "Project": it["project"] and _named(it["project"]),
        "Network": _named(it["network"]),
        "Addresses": it["addresses"],
        "MAC": it["mac_address"],
        "Host": it["host"],
        "Standby": it["standby"],
        "Also wired on": it["inactive_hosts"],
    }
    print()
    print_fields({label: value for label, value in fields.items() if value})


def _print_address(client: "Client", it: "Json") -> None:
    print_line(f"Address {it['id']}")
    print_line(it["summary"])
    if len(holders := it["holders"]) == 1 and not holders[0]["note"]:
        for port in client.list("explanations", resource=holders[0]["id"])[-1:]:
            print()
            _print_port(port)
    elif holders[1:]:
        print()
        print_table(list(map(_holder_row, holders)))
    if len(it["subnets"]) > 1:
        print()
        print_table([{"NETWORK": _named(s["network"]), "SUBNET": s["cidr"], "THERE": s["text"]} for s in it["subnets"]])


def _holder_row(port: "Json") -> dict[str, object]:
    return {
        "NETWORK": port["network"]["name"] or port["network"]["id"],
        "PROJECT": port["project"] and (port["project"]["name"] or port["project"]["id"]),
        "PORT": _named(port),
        "AS": port["held_as"],
        "STATUS": port["status"],
        "HOST": port["host"],
        "IT IS": list(filter(None, [port["purpose"], port["note"]])),
    }


def _named(it: "Json") -> str:
    return f"{it['name']} ({it['id']})" if it["name"] else str(it["id"])
