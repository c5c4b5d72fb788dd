"""The members of pools."""

from collections.abc import Iterator
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, Field

from netmuster.extensions.server import (
    REQUIRED,
    Conflict,
    InvalidInput,
    Item,
    Row,
    Transaction,
    fixed,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import NOT_BOOLEAN, IpAddress, Uuid
from netmuster.services.lbaas.model import PoolMember
from netmuster.services.lbaas.server.parts import COMMON, Part, PortNumber, owner_beside
from netmuster.services.lbaas.server.tables import members, vips


def _another_machine(text: str) -> str:
    address = ip_address(text)
    if address.is_loopback or address.is_multicast or address.is_unspecified:
        raise ValueError(f"'{text}' is not the address of another machine")
    return text


class Members(Part):
    name = "member"
    table = members
    attributes = (
        *COMMON,
        writable("pool_id", Uuid, REQUIRED),
        fixed("address", Annotated[IpAddress, AfterValidator(_another_machine)], REQUIRED),
        fixed("protocol_port", PortNumber, REQUIRED),
        writable("weight", Annotated[int, Field(ge=0, le=256), NOT_BOOLEAN], 1),
    )

    def create(self, tx: Transaction, values: Row) -> Row:
        return tx.insert(members, values | {"project_id": owner_beside(tx, _pool_with_room(tx, values), values)})

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if changes.get("pool_id", row["pool_id"]) != row["pool_id"]:
            _pool_with_room(tx, row | changes)
        super().update(tx, row, changes)

    def publish(self, row: Row) -> Iterator[Item]:
        keys = "id", "pool_id", "address", "protocol_port", "weight", "admin_state_up", "epoch"
        yield Item(work_topic(row["pool_id"]), PoolMember(*(row[key] for key in keys)))


def _pool_with_room(tx: Transaction, member: Row) -> Row:
    pool, address, port = tx.load("pool", member["pool_id"]), member["address"], member["protocol_port"]
    if tx.find(members, pool_id=pool["id"], address=address, protocol_port=port):
        raise Conflict("MemberExists", f"Pool {pool['id']} already has a member at {address}, port {port}.")
    if tx.find(vips, pool_id=pool["id"], address=address, protocol_port=port):
        raise InvalidInput(f"{address}, port {port}, is the pool's own VIP.")
    if (version := ip_address(address).version) != tx.get(tx.table("subnet"), pool["subnet_id"])["ip_version"]:
        raise InvalidInput(f"{address} is IPv{version}, and the pool's subnet is not.")
    return pool
