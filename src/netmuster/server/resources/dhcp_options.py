"""A port's `extra_dhcp_opts`."""

import re
from typing import Annotated

from pydantic import Field

from netmuster.extensions.server.transaction import Row
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, IpVersion
from netmuster.model.dhcp_options import ADDRESS_OPTIONS, NUMBER_OPTIONS, option_number
from netmuster.model.errors import InvalidInput

_MOST = 64


class ExtraDhcpOption(Body):
    opt_name: Annotated[str, Field(max_length=64)]
    opt_value: Annotated[str, Field(max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")] | None
    ip_version: IpVersion = 4


Options = Annotated[list[ExtraDhcpOption], Field(max_length=_MOST), NULL_IS_EMPTY]


def merged(current: list[Row], given: list[Row]) -> list[Row]:
    """An update adds to the options that a port has. A null value takes one away."""
    options = {(each["opt_name"], each["ip_version"]): each["opt_value"] for each in current}
    for each in given:
        name, version = each["opt_name"], each.get("ip_version", 4)
        if option_number(name, version) is None:
            raise InvalidInput(f"'{name}' is not a known DHCPv{version} option. Give the option's number instead.")
        if version == 4 and each["opt_value"]:
            _check_value(name, each["opt_value"])
        options[name, version] = each["opt_value"]
    kept = [
        {"opt_name": name, "opt_value": value, "ip_version": version}
        for (name, version), value in options.items()
        if value is not None
    ]
    if len(kept) > _MOST:
        raise InvalidInput(f"A port may have at most {_MOST} extra_dhcp_opts.")
    return kept


def _check_value(name: str, value: str) -> None:
    """dnsmasq would leave out an option that it cannot read, and tell nobody."""
    number = option_number(name, 4)
    if number in ADDRESS_OPTIONS and not all(
        re.fullmatch(r" *([0-9]{1,3}\.){3}[0-9]{1,3} *", it) for it in value.split(",")
    ):
        raise InvalidInput(f"The DHCP option {name} takes IPv4 addresses, separated by commas, not '{value}'.")
    if number in NUMBER_OPTIONS and not re.fullmatch(r"[0-9]{1,5}", value):
        raise InvalidInput(f"The DHCP option {name} takes a number, not '{value}'.")
