"""A list of hosts to admit, from a CSV file."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from charset_normalizer import from_bytes

from netmuster.client.api import Json
from netmuster.model.errors import NetmusterError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HOST_HEADINGS = ("host", "hostname", "name", "hostid", "agentid", "id")
_ADDRESS_HEADINGS = ("tunneladdress", "tunnelip", "ipaddress", "address", "ip")


@dataclass(frozen=True, slots=True)
class Entry:
    row: int
    host: str
    address: str


def read_inventory(path: Path) -> list[Entry]:
    """The heading may be anywhere, or absent: the columns are then the host and, if there is a second, its address."""
    rows = _rows(path)
    columns: tuple[int, int | None] = (0, 1)
    for position, (_, cells) in enumerate(rows):
        headings = [re.sub(r"[^a-z]", "", cell.lower()) if not re.search(r"\d", cell) else "" for cell in cells]
        if host := [headings.index(each) for each in _HOST_HEADINGS if each in headings]:
            address = [headings.index(each) for each in _ADDRESS_HEADINGS if each in headings]
            columns, rows = (host[0], address[0] if address else None), [it for it in rows[position:] if it[1] != cells]
            break
    entries = [Entry(number, *(_cell(cells, column) for column in columns)) for number, cells in rows]
    if not entries:
        raise NetmusterError(
            f"{path} names no host. It must be CSV with a column headed host, and may have one headed address."
        )
    return entries


def memberships_for(entries: Sequence[Entry], hosts: Sequence[Json]) -> list[Json]:
    """Those that are members already are left out. Raises with every row that is at fault."""
    known = {key: host for host in hosts for key in (host["name"].lower(), host["id"])} | {
        it["name"]: it for it in hosts
    }
    holders = {host["tunnel_address"]: host["name"] for host in hosts if host["member"]}
    listed: dict[str, int] = {}
    wanted, faults = [], []
    for entry in entries:
        host = known.get(entry.host) or known.get(entry.host.lower())
        if host is None:
            faults.append(
                f"Row {entry.row}: {f'no host named {entry.host!r} has joined' if entry.host else 'the host is blank'}."
            )
            continue
        address = entry.address or host["tunnel_address"]
        faults += [f"Row {entry.row}: {fault}." for fault in _faults(host, address, listed, holders)]
        listed[host["id"]], holders[address] = entry.row, host["name"]
        if not host["member"]:
            wanted.append({"agent_id": host["id"], "ip_address": address})
    if faults:
        raise NetmusterError("\n".join(["No host was admitted.", *faults]))
    return wanted


def _faults(host: Json, address: str, listed: dict[str, int], holders: dict[str, str]) -> Iterator[str]:
    try:
        if (parsed := IPv4Address(address)).is_multicast or parsed.is_unspecified or parsed.is_reserved:
            yield f"{address} is not a unicast address"
    except ValueError:
        yield f"{address!r} is not an IPv4 address"
    if host["id"] in listed:
        yield f"{host['name']} is also in row {listed[host['id']]}"
    elif holders.get(address, host["name"]) != host["name"]:
        yield f"{address} is the address of {holders[address]} too"
    elif host["member"] and address != host["tunnel_address"]:
        yield f"{host['name']} is already a member, at {host['tunnel_address']}; evict it to change that"


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """Numbered as a spreadsheet shows them, without those that are empty or comments."""
    text = str(from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best() or "")
    # Neither a name nor an address holds a separator, so the commonest one is it.
    delimiter = max(",;\t|", key=text.count)
    try:
        parsed = list(csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise NetmusterError(f"{path} is not CSV: {error}.") from None
    rows = ((number, [cell.strip() for cell in cells]) for number, cells in enumerate(parsed, start=1))
    return [(number, cells) for number, cells in rows if any(cells) and not cells[0].startswith(("#", "sep="))]


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""
