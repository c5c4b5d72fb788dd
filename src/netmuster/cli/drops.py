"""`netmuster drops`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from netmuster.cli.common import Format, FormatOption, api
from netmuster.cli.output import print_json, print_line, print_table
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Client

_GROUPS, _RULES = "fwaas/firewall_groups", "fwaas/firewall_rules"
_NOUNS = {"ports": "port", _GROUPS: "firewall group", _RULES: "firewall rule"}


def drops(
    name: Annotated[
        str,
        typer.Argument(
            metavar="RESOURCE", help="A port, a firewall group or a firewall rule, by name or id; or a port's address."
        ),
    ],
    format: FormatOption = Format.TABLE,
) -> None:
    """Count the packets that were dropped at a port, or by a firewall group or one of its rules."""
    client = api()
    collection, it = _find(client, name)
    counted = client.call("GET", f"/{collection}/{it['id']}/drops")
    if format is Format.JSON:
        print_json(counted)
        return
    title = " ".join(filter(None, [_NOUNS[collection].capitalize(), it["name"], f"({it['id']})"]))
    packets = "1 packet" if counted["packets"] == 1 else f"{counted['packets']} packets"
    print_line(f"{title} has dropped {packets}, of {counted['bytes']} bytes.")
    if counted["drops"]:
        print()
        names = _names(client, collection, counted["drops"])
        print_table([_row(collection, each, names) for each in counted["drops"]])


def _find(client: "Client", name: str) -> tuple[str, dict[str, Any]]:
    """Ports come first, since a project's first list of firewall groups makes its default one."""
    for collection, noun in _NOUNS.items():
        if collection == _GROUPS and not any(each["alias"] == "fwaas_v2" for each in client.list("extensions")):
            break
        for query in [{"id": name}, {"name": name}, *[{"fixed_ips": f"ip_address={name}"}] * (collection == "ports")]:
            if len(found := client.list(collection, fields=["id", "name"], **query)) == 1:
                return collection, found[0]
            if found:
                choices = ", ".join(each["id"] for each in found[:10])
                raise NetmusterError(f"{name!r} fits {len(found)} {noun}s. Give an id, such as: {choices}.")
    raise NetmusterError(f"No port, firewall group or firewall rule has the name, id or address {name!r}.")


def _names(client: "Client", collection: str, counts: list[dict[str, Any]]) -> dict[str, str]:
    """Of a group's rules, or of a rule's groups."""
    other, key = (_RULES, "firewall_rule_id") if collection == _GROUPS else (_GROUPS, "firewall_group_id")
    ids = sorted({each[key] for each in counts if each.get(key)})
    batches = (ids[start : start + 100] for start in range(0, len(ids), 100))
    return {it["id"]: it["name"] for some in batches for it in client.list(other, id=some, fields=["id", "name"])}


def _row(collection: str, count: dict[str, Any], names: dict[str, str]) -> dict[str, object]:
    def titled(id: str) -> str:
        return f"{names[id]} ({id})" if names.get(id) else id

    if collection == _GROUPS:
        first = {"RULE": titled(count["firewall_rule_id"]) if count["firewall_rule_id"] else "no rule matched"}
    elif collection == _RULES:
        first = {"GROUP": titled(count["firewall_group_id"])}
    else:
        first = {"DROPPED BY": count["cause"].replace("_", " ")}
    keys = {"DIRECTION": "direction", "PACKETS": "packets", "BYTES": "bytes", "LAST GREW": "updated_at"}
    return {**first, **{heading: count[key] for heading, key in keys.items()}}
