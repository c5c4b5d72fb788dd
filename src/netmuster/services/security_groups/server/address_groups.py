"""Address groups: named lists of prefixes, for rules to have as their remote."""

import ipaddress
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator

from netmuster.extensions.server import (
    STANDARD,
    Access,
    Attribute,
    Audience,
    BadRequest,
    Call,
    Conflict,
    InvalidInput,
    NotFound,
    Permissions,
    Resource,
    Route,
    Row,
    Sharing,
    Transaction,
    fixed,
    writable,
)
from netmuster.extensions.server.values import NULL_IS_EMPTY, AddressOrCidr, Body, Cidr, Text
from netmuster.services.security_groups.server.groups import projects_naming
from netmuster.services.security_groups.server.tables import address_groups, templates

MOST_ADDRESSES = 4096
_MOST_NAMED = 10


def _users(tx: Transaction, group: Row) -> list[str]:
    return projects_naming(tx, "remote_address_group_id", group)


class AddressGroups(Resource):
    name = "address_group"
    path = "/address-groups"
    table = address_groups
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        fixed("addresses", Annotated[list[Cidr], NULL_IS_EMPTY], []),
        Attribute("shared", bool),
    )
    permissions = Permissions(see=[Audience.SHARED], use=[Audience.SHARED])
    sharing = Sharing("address_group", users=_users)

    def create(self, tx: Transaction, values: Row) -> Row:
        return tx.insert(address_groups, values | {"addresses": _stored(set(values["addresses"]))})

    def delete(self, tx: Transaction, row: Row) -> None:
        if _users(tx, row) or tx.find(templates, remote_address_group_id=row["id"]):
            raise Conflict("AddressGroupInUse", f"Address group {row['id']} is the remote of a security group's rule.")
        tx.delete(address_groups, row)


class AddressList(Body):
    addresses: list[Annotated[AddressOrCidr, AfterValidator(lambda text: str(ipaddress.ip_network(text)))]]


def add_addresses(call: Call) -> Row:
    group, given = call.load_to_change("address_group"), set(call.body.addresses)
    if held := given.intersection(group["addresses"]):
        raise BadRequest("AddressesAlreadyExist", f"Address group {group['id']} already has {_named(held)}.")
    return _replace(call, group, given.union(group["addresses"]))


def remove_addresses(call: Call) -> Row:
    group, given = call.load_to_change("address_group"), set(call.body.addresses)
    if missing := given.difference(group["addresses"]):
        raise NotFound("AddressesNotFound", f"Address group {group['id']} does not have {_named(missing)}.")
    return _replace(call, group, set(group["addresses"]) - given)


ROUTES = [
    Route("PUT", f"{AddressGroups.path}/{{id}}/{it.__name__}", it, Access.MEMBER, summary, body=AddressList)
    for it, summary in ((add_addresses, "Add addresses to a group"), (remove_addresses, "Take addresses from a group"))
]


def _replace(call: Call, group: Row, addresses: set[str]) -> Row:
    call.tx.update(address_groups, group, {"addresses": _stored(addresses)})
    return {"address_group": call.view("address_group", group["id"])}


def _stored(addresses: set[str]) -> list[str]:
    if len(addresses) > MOST_ADDRESSES:
        raise InvalidInput(f"An address group may have at most {MOST_ADDRESSES} addresses, not {len(addresses)}.")
    return sorted(addresses)


def _named(addresses: Collection[str]) -> str:
    more = len(addresses) - _MOST_NAMED
    return ", ".join(sorted(addresses)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
