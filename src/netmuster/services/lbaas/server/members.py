"""The members of pools."""

from collections.abc import Iterator
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator, Field

from netmuster.extensions.server.attributes import REQUIRED, fixed, writable
from netmuster.extensions.server.publishing import Item, work_topic
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import NOT_BOOLEAN, IpAddress, Uuid
from netmuster.model.errors import Conflict
from netmuster.services.lbaas.model import PoolMember
from netmuster.services.lbaas.server.parts import COMMON, Part, PortNumber
from netmuster.services.lbaas.server.tables import members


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
        _check_room(tx, values)
        return tx.insert(members, values)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if changes.get("pool_id", row["pool_id"]) != row["pool_id"]:
            _check_room(tx, row | changes)
        super().update(tx, row, changes)

    def publish(self, row: Row) -> Iterator[Item]:
        keys = "id", "pool_id", "address", "protocol_port", "weight", "admin_state_up", "epoch"
        yield Item(work_topic(row["pool_id"]), PoolMember(*(row[key] for key in keys)))


def _check_room(tx: Transaction, member: Row) -> None:
    pool, address, port = tx.load("pool", member["pool_id"]), member["address"], member["protocol_port"]
    if tx.find(members, pool_id=pool["id"], address=address, protocol_port=port):
        raise Conflict("MemberExists", f"Pool {pool['id']} already has a member at {address}, port {port}.")
