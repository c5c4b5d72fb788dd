"""Types for the values in request bodies. Addresses come out in their canonical spelling."""

import ipaddress
import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from netmuster.model.errors import ApiError, InvalidInput

__all__ = [
    "NOT_BOOLEAN",
    "NULL_IS_EMPTY",
    "AddressOrCidr",
    "Body",
    "Cidr",
    "FixedIps",
    "IpAddress",
    "IpVersion",
    "Label",
    "MacAddress",
    "RouteBody",
    "Text",
    "Uuid",
    "check_unique",
    "spelled",
]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot hold a NUL character")
    return text


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _address(text: str) -> str:
    # Python takes anything after a % as an IPv6 scope, which would carry free text into commands.
    if "%" not in text:
        try:
            return str(ipaddress.ip_address(text))
        except ValueError:
            pass
    raise ValueError(f"'{text}' is not a valid IP address")


def _cidr(text: str) -> str:
    if "/" in text and "%" not in text:
        try:
            return str(ipaddress.ip_network(text, strict=False))
        except ValueError:
            pass
    raise ValueError(f"'{text}' is not a valid CIDR")


def _mac(text: str) -> str:
    mac = text.lower().replace("-", ":")
    if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", mac) or int(mac[:2], 16) & 1 or not mac.strip("0:"):
        raise ValueError(f"'{text}' is not a unicast MAC address")
    return mac


def _uuid(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text.lower()):
        raise ValueError(f"'{text}' is not a valid UUID")
    return text.lower()


Text = Annotated[str, Field(max_length=255), AfterValidator(_without_nul)]
"""Up to 255 characters."""
Label = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_without_nul)]
"""From 1 to 255 characters."""
Uuid = Annotated[str, AfterValidator(_uuid)]
"""With dashes, and put into lower case."""
IpAddress = Annotated[str, AfterValidator(_address)]
"""Of either version."""
Cidr = Annotated[str, AfterValidator(_cidr)]
"""A prefix of either version, with its host bits cleared."""
AddressOrCidr = Annotated[str, AfterValidator(lambda text: _cidr(text) if "/" in text else _address(text))]
"""An `IpAddress` or a `Cidr`."""
MacAddress = Annotated[str, AfterValidator(_mac)]
"""A unicast one, with colons and in lower case."""
IpVersion = Annotated[Literal[4, 6], BeforeValidator(lambda value: int(value) if value in ("4", "6") else value)]
"""4 or 6, as a number or as text."""
NOT_BOOLEAN = BeforeValidator(_not_boolean)
"""Annotates a number, which then refuses true and false."""
NULL_IS_EMPTY = BeforeValidator(lambda value: [] if value is None else value)
"""Annotates a list, which then takes null for an empty one."""
Tags = Annotated[list[Label], Field(max_length=50), AfterValidator(lambda tags: sorted(set(tags)))]


def spelled(type: Any, text: str) -> Any:
    """For a filter: the value that a create would store for this text, or the text itself if a create refuses it."""
    try:
        return _adapter(type).validate_python(text)
    except (ValidationError, ApiError):
        return text


@cache
def _adapter(type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(type)


class Body(BaseModel):
    """A JSON object in a request. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class RouteBody(Body):
    """A static route in a request."""

    destination: Cidr
    nexthop: IpAddress


class FixedIpBody(Body):
    subnet_id: Uuid | None = None
    ip_address: IpAddress | None = None


FixedIps = Annotated[list[FixedIpBody], Field(max_length=256)]
"""A request for a port's addresses: each names a subnet, an address, or both."""


def check_unique(name: str, items: Sequence[object]) -> None:
    """Refuse a list, the value of the attribute `name`, that holds anything twice."""
    for n, item in enumerate(items):
        if item in items[:n]:
            raise InvalidInput(f"{name} holds {item} twice.")
