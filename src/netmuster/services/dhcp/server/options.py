"""A port's `extra_dhcp_opts`."""

import re
from typing import Annotated

from pydantic import Field

from netmuster.extensions.server import ExtraFields, InvalidInput, Row, Transaction, writable
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, IpVersion
from netmuster.services.dhcp.model import is_address_list, option_number

_OPTIONS = "extra_dhcp_opts"
_MOST = 64
_MOST_BYTES = 255
# By IP version, the options that dnsmasq reads in a way of their own.
_ADDRESSES = {
    4: {1, 3, 6, 7, 9, 16, 21, 28, 32, 33, 41, 42, 44, 45, 48, 49, 50, 54, 65, 68, 69, 70, 71, 74, 150, 255},
    6: {22, 23, 27, 28, 31},
}
_DOMAINS = {4: {119}, 6: {21, 24, 29, 30, 39}}
_NUMBERS = {13, 19, 23, 26, 46, 93}
_NEVER_NUMBERS = {43, 52, 53, 55, 56, 57, 61, 81, 82, 91, 92, 118}
_SERVERS = {(4, 120), (6, 56)}
_ROUTES, _NEXT_SERVER = (4, 121), (4, 255)


class ExtraDhcpOption(Body):
    opt_name: Annotated[str, Field(max_length=64)]
    opt_value: Annotated[str, Field(max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")] | None
    ip_version: IpVersion = 4


class PortOptions(ExtraFields):
    resource = "port"
    attributes = (writable(_OPTIONS, Annotated[list[ExtraDhcpOption], Field(max_length=_MOST), NULL_IS_EMPTY], []),)

    def columns(self, tx: Transaction, row: Row | None, given: Row) -> Row:
        current = row[_OPTIONS] if row else []
        return {_OPTIONS: merged(current, given[_OPTIONS])} if given.get(_OPTIONS, current) != current else given


def merged(current: list[Row], given: list[Row]) -> list[Row]:
    """An update adds to the options that a port has. A null value takes one away."""
    options = {(each["opt_name"], each["ip_version"]): each["opt_value"] for each in current}
    for each in given:
        name, version = each["opt_name"], each.get("ip_version", 4)
        if option_number(name, version) is None:
            raise InvalidInput(f"'{name}' is not a known DHCPv{version} option. Give the option's number instead.")
        if each["opt_value"] and each["opt_value"] != options.get((name, version)):
            _check_value(name, version, each["opt_value"])
        options[name, version] = each["opt_value"]
    kept = [
        {"opt_name": name, "opt_value": value, "ip_version": version}
        for (name, version), value in options.items()
        if value is not None
    ]
    if len(kept) > _MOST:
        raise InvalidInput(f"A port may have at most {_MOST} extra_dhcp_opts.")
    return kept


def _check_value(name: str, version: int, value: str) -> None:
    """dnsmasq would leave out an option that it cannot read, and tell nobody."""
    if (size := len(value.encode())) > _MOST_BYTES:
        raise InvalidInput(f"The DHCP option {name} may have {_MOST_BYTES} bytes in UTF-8, and this one has {size}.")
    if expected := _expected(option_number(name, version) or 0, version, value):
        raise InvalidInput(f"The DHCP option {name} takes {expected}, not '{value}'.")


def _expected(number: int, version: int, value: str) -> str | None:
    """What the value should have been, if it is not that."""
    option = version, number
    is_hex = re.fullmatch(r"[0-9a-fA-F]{1,2}(:[0-9a-fA-F]{1,2})+", value)
    is_addresses = is_address_list(value, version) and not (version == 6 and "." in value)
    if option == _NEXT_SERVER and is_address_list(value, 6):  # Neutron's clients give one to ports with no IPv4.
        return None
    if number in _ADDRESSES[version] and not is_addresses:
        return f"IPv{version} addresses, separated by commas"
    if version == 4 and number in _NUMBERS and not re.fullmatch(r"[0-9]{1,5}", value):
        return "a number"
    if version == 4 and number in _NEVER_NUMBERS and re.fullmatch(r"[0-9-]+[bsi]?", value.strip()):
        return "text, or bytes such as 01:02"
    if option == _ROUTES and not (is_hex or is_address_list(value, 4, with_prefixes=True)):
        return "destinations and next hops in turn, such as 10.1.0.0/16,10.0.0.9"
    if number in _DOMAINS[version] and not _is_domain_list(value):
        return "domain names, separated by commas, that fit in one option"
    if option in _SERVERS and not (is_hex or is_addresses or _is_domain_list(value)):
        return f"IPv{version} addresses or domain names, separated by commas"
    return None


def _is_domain_list(value: str) -> bool:
    names = [name.strip() for name in value.split(",")]
    label = r"[A-Za-z0-9_-]{1,63}"
    are_names = all(re.fullmatch(rf"{label}(\.{label})*\.?|\.", name) for name in names)
    return are_names and bool(re.search(r"[A-Za-z]|^\.$", value)) and sum(len(it) + 2 for it in names) < _MOST_BYTES
