"""A port's `extra_dhcp_opts`."""

import re
from typing import Annotated

from pydantic import Field

from netmuster.extensions.server import ExtraFields, InvalidInput, Row, Transaction, writable
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, IpVersion
from netmuster.services.dhcp import option_values as values
from netmuster.services.dhcp.option_names import RESERVED, OptionKey, option_key

_OPTIONS = "extra_dhcp_opts"
_MOST = 64
_MOST_BYTES = 255
# IPv4 options that dnsmasq reads in a way of their own.
_NUMBERS = {
    number: allowed
    for allowed, numbers in (
        (range(2), (19, 20, 27, 31, 34, 36)),
        (range(2**8), (23, 37, 46)),
        (range(2**16), (13, 22, 93)),
        (range(68, 2**16), (26,)),
        (range(2**31), (35, 38, 108)),
        (range(-(2**31), 2**31), (2,)),
    )
    for number in numbers
}
_NEVER_NUMBERS = {43, 56, 61, 91, 92}
_ONE_ADDRESS = {1, 16, 28, 32}
_ROUTES = 121
_SHORTEST_LEASE = 120


class ExtraDhcpOption(Body):
    opt_name: Annotated[str, Field(max_length=64)]
    opt_value: Annotated[str, Field(max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")] | None
    ip_version: IpVersion = 4


class PortOptions(ExtraFields):
    resource = "port"
    attributes = (
        writable(
            _OPTIONS, Annotated[list[ExtraDhcpOption], Field(max_length=_MOST), NULL_IS_EMPTY], [], recorded=False
        ),
    )

    def columns(self, tx: Transaction, row: Row | None, given: Row) -> Row:
        current = row[_OPTIONS] if row else []
        return {_OPTIONS: merged(current, given[_OPTIONS])} if given.get(_OPTIONS, current) != current else given


def merged(current: list[Row], given: list[Row]) -> list[Row]:
    """An update adds to the options that a port has, and replaces one however it was spelt. Null takes one away."""
    options = {option_key(each["opt_name"], each["ip_version"]): each for each in current}
    for each in given:
        name, value, version = each["opt_name"], each["opt_value"], each.get("ip_version", 4)
        if (key := option_key(name, version)) is None:
            raise InvalidInput(
                f"'{name}' is not a known DHCPv{version} option. Give the option's number instead. "
                "It may follow 'tag:ipxe,' or 'tag:!ipxe,', and no other tag."
            )
        option = {"opt_name": name, "opt_value": value, "ip_version": version}
        if value is not None and option not in current:
            _check(name, key, value)
        options[key] = option
    kept = [option for option in options.values() if option["opt_value"] is not None]
    if len(kept) > _MOST:
        raise InvalidInput(f"A port may have at most {_MOST} extra_dhcp_opts.")
    return kept


def _check(name: str, key: OptionKey, value: str) -> None:
    """A host would leave out an option that it cannot send, and tell nobody."""
    if key.number in RESERVED[key.version]:
        raise InvalidInput(f"The DHCPv{key.version} option {name} is part of the exchange itself, and cannot be set.")
    if key != values.LEASE_TIME and key._replace(for_ipxe=None) == values.LEASE_TIME:
        raise InvalidInput(f"The DHCP option {name} cannot have a tag: a port has one lease time.")
    if (size := len(value.encode())) > _MOST_BYTES:
        raise InvalidInput(f"The DHCP option {name} may have {_MOST_BYTES} bytes in UTF-8, and this one has {size}.")
    if expected := (_expected_in_v4 if key.version == 4 else _expected_in_v6)(key.number, value):
        raise InvalidInput(f"The DHCP option {name} takes {expected}, not '{value}'.")


def _expected_in_v6(number: int, value: str) -> str | None:
    """What the value should have been, if it is not that."""
    try:
        values.encode_v6(number, value)
    except ValueError as expected:
        return str(expected)
    return None


def _expected_in_v4(number: int, value: str) -> str | None:
    if values.misleads_dnsmasq(number, value):
        return "more than a lone s or i" if value.strip() else "a value, or null to remove it"
    if not value:
        return None
    if number == values.NEXT_SERVER:  # Neutron's clients give an IPv6 one to ports with no IPv4.
        is_one = "," not in value and any(values.is_address_list(value, version) for version in (4, 6))
        return None if is_one else "one IPv4 address"
    if number in values.TIMES[4]:
        least = _SHORTEST_LEASE if number == values.LEASE_TIME.number else 3
        return None if (values.seconds_in(value) or 0) >= least else f"a number of seconds, at least {least}"
    if allowed := _NUMBERS.get(number):
        is_allowed = re.fullmatch(r"-?[0-9]+", value) and int(value) in allowed
        return None if is_allowed else f"a number from {allowed[0]} to {allowed[-1]}"
    if number in _NEVER_NUMBERS and re.fullmatch(r"[0-9-]+[bsi]?", value.strip()):
        return "text, or bytes such as 01:02"
    return _expected_list(number, value)


def _expected_list(number: int, value: str) -> str | None:
    is_hex, is_addresses = values.is_hex(value), values.is_address_list(value, 4)
    if number in _ONE_ADDRESS and not (is_addresses and "," not in value):
        return "one IPv4 address"
    if number in values.ADDRESSES[4] and not is_addresses:
        return "IPv4 addresses, separated by commas"
    if number == _ROUTES and not (is_hex or _is_route_list(value)):
        return "destinations and next hops in turn, such as 10.1.0.0/16,10.0.0.9"
    if number in values.DOMAINS[4] and not values.is_domain_list(value):
        return "domain names, separated by commas, that fit in one option"
    if number == values.SIP_SERVERS and not (is_hex or is_addresses or values.is_domain_list(value)):
        return "IPv4 addresses or domain names, separated by commas"
    return None if number in values.TEXTS[4] else _expected_of_a_number(value)


def _expected_of_a_number(value: str) -> str | None:
    try:
        values.as_number(value)
    except ValueError as expected:
        return str(expected)
    return None


def _is_route_list(value: str) -> bool:
    has_prefix = ["/" in word for word in values.words_of(value)]
    return values.is_address_list(value, 4, with_prefixes=True) and has_prefix == [True, False] * (len(has_prefix) // 2)
