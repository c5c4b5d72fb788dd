"""`netmuster addon`: service plugins and agent extensions, and what they leave behind."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote, urlencode

import typer

from netmuster.cli.common import Format, FormatOption, api, examples, group
from netmuster.cli.output import print_fields, print_json, print_table
from netmuster.model.errors import NetmusterError

if TYPE_CHECKING:
    from netmuster.client.api import Json

app = group("See service plugins and agent extensions, and remove what one has left.")

_MOST_IDS = 10


@app.command("list")
def list_addons(format: FormatOption = Format.TABLE) -> None:
    """List each that is installed on the server, loaded on a host, or has left something in the database."""
    addons = api().list("addons")
    if format is Format.JSON:
        print_json(addons)
        return
    print_table(
        [
            {
                "NAME": each["name"],
                "PLUGIN": each["plugin"],
                "SCHEMA": each["version"],
                "HOSTS": len(each["hosts"]),
                "REQUIRED BY PORTS": each["required_by"],
            }
            for each in addons
        ]
    )


@app.command(
    epilog=examples("netmuster addon remove quotas --dry-run", "netmuster addon remove quotas --open-ports --drop-data")
)
def remove(
    name: Annotated[str, typer.Argument(help="Of a service plugin, an agent extension, or both.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it has left, and change nothing.")] = False,
    open_ports: Annotated[
        bool, typer.Option("--open-ports", help="Let the ports that require it pass traffic without it.")
    ] = False,
    drop_data: Annotated[
        bool, typer.Option("--drop-data", help="Delete its tables, stored values, work and service ports.")
    ] = False,
    also: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An unclaimed table or kind of value to drop. Repeat it.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Remove what an add-on has left in the database. Take it out of service_plugins first; its package may be gone."""
    client, path = api(), f"/addons/{quote(name, safe='')}"
    addon = client.call("GET", f"{path}?{urlencode({'also': also or ()}, doseq=True)}")["addon"]
    is_asked = open_ports or drop_data
    if is_asked and not dry_run:
        query = urlencode({"open_ports": open_ports, "drop_data": drop_data, "also": also or ()}, doseq=True)
        client.call("DELETE", f"{path}?{query}")
    if format is Format.JSON:
        print_json(addon)
    elif is_asked and not dry_run:
        print(_outcome(addon, drop_data, also or ()))
    else:
        _preview(addon)
    if not (is_asked or dry_run):
        raise NetmusterError("Nothing was changed. Give --open-ports, --drop-data or both.")


def _preview(addon: "Json") -> None:
    unclaimed = addon["unclaimed"]
    print_fields(
        {
            "plugin": addon["plugin"],
            "hosts that load it": _some(addon["hosts"]),
            "--open-ports opens": _some(addon["ports"]),
            "--drop-data drops the tables": _sizes(addon["tables"]),
            "  the schema version": addon["version"],
            "  the stored values": _sizes(addon["values"]),
            "  the work": _some(addon["work"]),
            "  the service ports": _some(addon["service_ports"]),
            "--also may name the tables": _sizes(unclaimed["tables"]),
            "  the kinds of value": _sizes(unclaimed["values"]),
        }
    )


def _outcome(addon: "Json", is_dropped: bool, also: Sequence[str]) -> str:
    data = "Its data is dropped." if is_dropped else "Its data is kept."
    left = [name for names in addon["unclaimed"].values() for name in names if name not in also]
    if is_dropped and left:
        data += f" Unclaimed, and kept until --also names it: {', '.join(left)}."
    hosts = f" Hosts that still load it: {', '.join(_some(addon['hosts']))}." if addon["hosts"] else ""
    return f"Ports that no longer require {addon['name']}: {len(addon['ports'])}. {data}{hosts}"


def _sizes(counts: Mapping[str, int]) -> list[str]:
    return [f"{name} ({count})" for name, count in counts.items()]


def _some(names: Sequence[str]) -> list[str]:
    return [*names[:_MOST_IDS], *([f"and {len(names) - _MOST_IDS} more"] if len(names) > _MOST_IDS else [])]
