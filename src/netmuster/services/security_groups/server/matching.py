"""Which packets a rule matches: the attributes that rules and their templates share, and what they mean."""

import ipaddress
import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from netmuster.extensions.server import REQUIRED, InvalidInput, Row, fixed
from netmuster.extensions.server.values import Text
from netmuster.services.security_groups.model import Direction, Rule
from netmuster.services.security_groups.server import protocols

PARENT = "PARENT"  # As a template's remote group: the group that the rule is made for.
ALL_WAYS = 0b1111

_REMOTES = ("remote_ip_prefix", "remote_group_id", "remote_address_group_id")
_WAYS = {("ingress", 4): 1, ("ingress", 6): 2, ("egress", 4): 4, ("egress", 6): 8}
_EVERY_PORT = (1, 65535)


def _ethertype(given: object) -> object:
    return {"ipv4": "IPv4", "ipv6": "IPv6"}.get(str(given).lower(), given)


def _port(given: object) -> int | None:
    if given is None:
        return None
    if not re.fullmatch(r"[0-9]{1,5}", text := str(given)) or int(text) > 65535:
        raise _bad_port(text[:80])
    return int(text)


def _bad_port(port: object) -> InvalidInput:
    return InvalidInput("SecurityGroupInvalidPortValue", f"Invalid value for port {port}. Ports go from 1 to 65535.")


def _prefix(text: str | None) -> str | None:
    """Host bits are kept, or a client that compares what it reads with what it sent would never be done."""
    if not text:
        return None
    if "%" not in text:  # Python would take the rest for an IPv6 scope.
        with suppress(ValueError):
            return str(ipaddress.ip_interface(text))
    raise InvalidInput("InvalidCIDR", f"remote_ip_prefix '{text}' is neither an IP address nor a CIDR.")


# Not a `Uuid`, since clients expect a 404 for whatever names no group.
_RemoteId = Annotated[Text | None, AfterValidator(lambda id: id if id == PARENT else id.lower() if id else None)]
_Port = Annotated[int | None, BeforeValidator(_port)]

ATTRIBUTES = (
    fixed("direction", Direction, REQUIRED),
    fixed("ethertype", Annotated[Literal["IPv4", "IPv6"], BeforeValidator(_ethertype)], "IPv4"),
    fixed("protocol", Annotated[str | None, BeforeValidator(protocols.checked)], None, recorded=True),
    fixed("port_range_min", _Port, None),
    fixed("port_range_max", _Port, None),
    fixed("remote_ip_prefix", Annotated[Text | None, AfterValidator(_prefix)], None, recorded=True),
    fixed("remote_group_id", _RemoteId, None, recorded=True),
    fixed("remote_address_group_id", _RemoteId, None, recorded=True),
)


def checked(values: Row) -> Row:
    """The values as they are stored, if they make sense together."""
    ethertype, protocol, prefix = values["ethertype"], values["protocol"], values["remote_ip_prefix"]
    if ethertype == "IPv6":
        protocol = protocols.AS_IPV6_SPELLS_IT.get(protocol, protocol)
    elif protocols.number(protocol) in protocols.IPV6_ONLY:
        raise InvalidInput(
            "SecurityGroupEthertypeConflictWithProtocol", f"The protocol {protocol} needs the ethertype IPv6."
        )
    _check_range(protocol, values["port_range_min"], values["port_range_max"])
    if prefix and (":" in prefix) != (ethertype == "IPv6"):
        raise InvalidInput(
            "SecurityGroupRuleParameterConflict",
            f"Conflicting value ethertype {ethertype}: {prefix} is of the other IP version.",
        )
    if len(remotes := [key for key in _REMOTES if values[key]]) > 1:
        raise InvalidInput("SecurityGroupMultipleRemoteEntites", f"Give only one of {' and '.join(remotes)}.")
    return values | {"protocol": protocol}


def _check_range(protocol: str | None, first: int | None, last: int | None) -> None:
    if first is None and last is None:
        return
    if protocol is None:
        raise InvalidInput("SecurityGroupProtocolRequiredWithPorts", "A rule with a port range needs a protocol.")
    if (number := protocols.number(protocol)) in protocols.ICMP:
        _check_icmp(first, last)
    elif number not in protocols.WITH_PORTS:
        raise InvalidInput(
            "SecurityGroupInvalidProtocolForPort",
            f"The protocol {protocol} has no ports. Only {', '.join(protocols.WITH_PORTS.values())} have.",
        )
    elif 0 in (first, last):
        raise _bad_port(0)
    elif first is None or last is None or first > last:
        raise InvalidInput(
            "SecurityGroupInvalidPortRange", "A range needs both ends, and port_range_min must be <= port_range_max."
        )


def _check_icmp(type: int | None, code: int | None) -> None:
    for name, value in (("type (port-range-min)", type), ("code (port-range-max)", code)):
        if value is not None and value > 255:
            raise InvalidInput(
                "SecurityGroupInvalidIcmpValue", f"Invalid value for ICMP {name}: {value} is not from 0 to 255."
            )
    if type is None:
        raise InvalidInput(
            "SecurityGroupMissingIcmpType", "There is a code, but ICMP type (port-range-min) is missing."
        )


def normalized_cidr(row: Row) -> str | None:
    return str(ipaddress.ip_network(prefix, strict=False)) if (prefix := row["remote_ip_prefix"]) else None


def meaning(row: Row) -> Rule:
    """Of a checked rule or template. Whatever narrows nothing is left out."""
    protocol, bounds = protocols.number(row["protocol"]), (row["port_range_min"], row["port_range_max"])
    is_icmp = protocol in protocols.ICMP
    prefix = row.get("normalized_cidr") or normalized_cidr(row)
    return Rule(
        id=row.get("id", ""),
        direction=row["direction"],
        version=4 if row["ethertype"] == "IPv4" else 6,
        protocol=protocol,
        ports=None if is_icmp or bounds in ((None, None), _EVERY_PORT) else bounds,
        icmp_type=bounds[0] if is_icmp else None,
        icmp_code=bounds[1] if is_icmp else None,
        prefix=prefix if prefix and not prefix.endswith("/0") else None,
        remote_id=row["remote_group_id"] or row["remote_address_group_id"],
    )


def signature(row: Row) -> str:
    """It is stored, so a change to it needs a migration."""
    it = meaning(row)
    parts = (it.protocol, *(it.ports or (it.icmp_type, it.icmp_code)), it.prefix or it.remote_id)
    return " ".join("*" if part is None else str(part) for part in (it.direction, it.version, *parts))


def open_way(row: Row) -> int:
    """The bit of its direction and IP version, if the rule allows everything that goes that way. Otherwise 0."""
    it = meaning(row)
    return _WAYS[it.direction, it.version] if it == Rule(it.id, it.direction, it.version) else 0
