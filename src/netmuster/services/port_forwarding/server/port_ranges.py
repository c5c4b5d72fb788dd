"""The API spells each side of a forwarding in two ways: as `SIDE_port`, and as `SIDE_port_range`."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from netmuster.extensions.server import BadRequest, Row
from netmuster.extensions.server.values import NOT_BOOLEAN

SIDES = ("external", "internal")
_HIGHEST = 65535


def _range(text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", text)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= first <= last <= _HIGHEST:
        raise ValueError(f"'{text[:20]}' is not FIRST:LAST, with ports from 1 to {_HIGHEST} and the lower one first")
    return f"{first}:{last}"


PortNumber = Annotated[int, Field(ge=1, le=_HIGHEST), NOT_BOOLEAN]
PortRange = Annotated[str, AfterValidator(_range), BeforeValidator(lambda it: str(it) if type(it) is int else it)]


def stored_ports(given: Row, before: Row) -> Row:
    """The columns for both sides. A side that is not given stays as it was before."""
    (first, last), (inner_first, inner_last) = (_ends(side, given, before) for side in SIDES)
    if inner_last - inner_first not in (0, last - first):
        raise bad_request(
            f"The external ports {first}:{last} must lead to as many internal ports or to one, "
            f"and not to {inner_first}:{inner_last}"
        )
    return {
        "external_port": first if first == last else None,
        "external_first": first,
        "external_last": last,
        "internal_first": inner_first,
        "internal_last": inner_last,
    }


def shown_ports(row: Row) -> Row:
    shown: Row = {}
    for side in SIDES:
        first, last = row[f"{side}_first"], row[f"{side}_last"]
        shown |= {f"{side}_port": first if first == last else None, f"{side}_port_range": f"{first}:{last}"}
    return shown


def _ends(side: str, given: Row, before: Row) -> tuple[int, int]:
    port, text = given.get(f"{side}_port"), given.get(f"{side}_port_range")
    if port and text and text != f"{port}:{port}":
        raise bad_request(f"{side}_port and {side}_port_range disagree, so give only one")
    if text:
        first, last = text.split(":")
        return int(first), int(last)
    if port:
        return port, port
    if not before:
        raise bad_request(f"Give {side}_port or {side}_port_range")
    return before[f"{side}_first"], before[f"{side}_last"]


def bad_request(reason: str) -> BadRequest:
    return BadRequest("BadRequest", f"Bad port_forwarding request: {reason}.")
