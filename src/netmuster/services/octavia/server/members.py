"""The members of pools, one at a time and as a whole list."""

from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from netmuster.extensions.server import REQUIRED, Access, Attribute, Call, InvalidInput, Route, Row, Transaction, fixed
from netmuster.extensions.server.values import Body, Uuid
from netmuster.services.octavia.server import coherence
from netmuster.services.octavia.server.fields import COMMON, NAME, PortNumber, nested, number, optional, unbuilt
from netmuster.services.octavia.server.parts import Part, changing
from netmuster.services.octavia.server.queries import flag
from netmuster.services.octavia.server.tables import members


def _another_machine(text: str) -> str:
    address = ip_address(text)
    is_special = address.is_loopback or address.is_multicast or address.is_unspecified or address.is_link_local
    if is_special or text == "255.255.255.255" or "%" in text or getattr(address, "ipv4_mapped", None):
        raise ValueError(f"'{text}' is not an address that a member can have")
    return text


_Address = Annotated[str, Field(max_length=45), AfterValidator(_another_machine)]


class Members(Part):
    name, json_name = "loadbalancer_member", "member"
    table = members
    parent = whole = ("loadbalancer_pool", "pool_id")
    path = "/lbaas/pools/{pool_id}/members"
    attributes = (
        *COMMON,
        NAME,
        fixed("address", _Address, REQUIRED, recorded=True),
        fixed("protocol_port", PortNumber, REQUIRED),
        fixed("subnet_id", Uuid | None, None),
        optional("weight", number(0, 256), 1),
        optional("backup", bool, False),
        optional("monitor_address", _Address, None, recorded=True),
        optional("monitor_port", PortNumber, None),
        unbuilt("request_sriov", False),
        Attribute("status_description", str | None),
    )

    def add(self, tx: Transaction, values: Row) -> Row:
        return tx.insert(members, values)


if TYPE_CHECKING:
    NestedMember = Body
else:
    NestedMember = nested("Member", Members.attributes)


class MemberBatch(Body):
    members: Annotated[list[NestedMember], Field(max_length=coherence.MOST["members"])]


def _replace(call: Call) -> None:
    """A member is known by its address and port. What is left out of one goes back to its default, but for its name."""
    tx, pool, it = (
        call.tx,
        call.tx.load("loadbalancer_pool", call.path["pool_id"]),
        call.tx.registry.collections[Members.name],
    )
    given = [each.model_dump(by_alias=True, exclude_unset=True) for each in call.body.members]
    wanted, held = ({_place(each): each for each in rows} for rows in (given, tx.find(members, pool_id=pool["id"])))
    if len(wanted) < len(given):
        raise InvalidInput("members has one address and port twice.")
    usual = {key: value for key, value in it.defaults.items() if key not in ("name", "tags", "subnet_id")}
    with changing(tx, pool["loadbalancer_id"]):
        for place in () if flag(call, "additive_only") else held.keys() - wanted.keys():
            tx.remove(it.name, held[place]["id"])
        for place, values in wanted.items():
            if place in held:
                changes = {key: value for key, value in values.items() if key not in ("project_id", "tenant_id")}
                tx.registry.pipeline.update(tx, it, held[place], usual | changes)
            else:
                tx.create(it.name, values | {"pool_id": pool["id"]})


def _place(member: Row) -> tuple[object, int]:
    return ip_address(member["address"]), member["protocol_port"]


BATCH = Route(
    "PUT",
    "/lbaas/pools/{pool_id}/members",
    _replace,
    Access.MEMBER,
    "Replace a pool's members",
    202,
    MemberBatch,
    parameters=("additive_only",),
)
