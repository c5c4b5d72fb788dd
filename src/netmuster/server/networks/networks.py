"""Networks."""

import uuid
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, bindparam, select

from netmuster.extensions.server.access import Audience, Permissions
from netmuster.extensions.server.attributes import ADMIN, STANDARD, Attribute, fixed, writable
from netmuster.extensions.server.collection import Resource, grouped
from netmuster.extensions.server.publishing import Item, network_topic
from netmuster.extensions.server.sharing import Sharing
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import NOT_BOOLEAN, Label, Text
from netmuster.model.errors import Conflict
from netmuster.model.wanted import Network
from netmuster.server.networks.ports import service_ports_of
from netmuster.server.networks.segments import (
    MIN_MTU,
    PHYSICAL_NETWORK,
    SEGMENT_ID,
    TYPE,
    check_takes_ports,
    checked_mtu,
    claim_segment,
)
from netmuster.server.networks.subnets import IPV6_MIN_MTU
from netmuster.server.store.tables import networks, ports, subnets

_SUBNETS = select(subnets.c.network_id, subnets.c.id).order_by(subnets.c.position)
_USERS = select(ports.c.project_id).where(ports.c.network_id == bindparam("network")).distinct()


class Networks(Resource):
    name = "network"
    table = networks
    service_operations = frozenset({"list", "show"})
    attributes = (
        *STANDARD,
        writable("name", Text, ""),
        writable("admin_state_up", bool, True),
        writable("port_security_enabled", bool, True),
        writable("shared", bool, False, by=ADMIN),
        writable("router:external", bool, False, by=ADMIN),
        writable("mtu", Annotated[int, Field(ge=1, le=65535), NOT_BOOLEAN]),
        fixed(TYPE, Literal["vxlan", "vlan", "flat", "local"] | None, by=ADMIN, secret=True),
        fixed(PHYSICAL_NETWORK, Annotated[Label, Field(max_length=64)] | None, by=ADMIN, secret=True, recorded=True),
        fixed(SEGMENT_ID, Annotated[int, Field(ge=1, lt=2**24), NOT_BOOLEAN] | None, by=ADMIN, secret=True),
        Attribute("status"),
        Attribute("subnets", list[str]),
    )
    permissions = Permissions(see=[Audience.SHARED, Audience.EXTERNAL], use=[Audience.SHARED])
    sharing = Sharing("network", lambda tx, row: tx.values(_USERS, network=row["id"]), in_use="InvalidSharedSetting")

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        subnet_ids = grouped(tx, _SUBNETS, [row["id"] for row in rows])
        for row in rows:
            row["subnets"] = subnet_ids[row["id"]]

    def create(self, tx: Transaction, values: Row) -> Row:
        id = str(uuid.uuid4())
        segment = claim_segment(tx, id, values)
        mtu = checked_mtu(tx, segment[TYPE], values.get("mtu"))
        return tx.insert(networks, values | segment | {"id": id, "mtu": mtu})

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if "mtu" in changes:
            for version, least in ((6, IPV6_MIN_MTU), (4, MIN_MTU)):
                if changes["mtu"] < least and tx.find(subnets, network_id=row["id"], ip_version=version):
                    message = f"A network with an IPv{version} subnet needs an MTU of at least {least}."
                    raise Conflict("NetworkMTUSubnetConflict", message)
            if tx.first(ports, network_id=row["id"]):
                check_takes_ports(changes["mtu"])
            checked_mtu(tx, row[TYPE], changes["mtu"])
        tx.update(networks, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        gives_way = service_ports_of(kind for kind in tx.registry.service_ports.kinds if kind.goes_with_network)
        if in_use := _a_port(tx, row, ~gives_way):
            raise Conflict(
                "NetworkInUse",
                f"Unable to complete operation on network {row['id']}. "
                f"There are one or more ports still in use on the network, such as {in_use}.",
            )
        for port in tx.find(ports, network_id=row["id"]):
            tx.delete(ports, port)
        for subnet in tx.find(subnets, network_id=row["id"]):
            tx.delete(subnets, subnet)
        tx.delete(networks, row)

    def publish(self, row: Row) -> Iterator[Item]:
        network = Network(
            row["id"], row[TYPE], row[PHYSICAL_NETWORK], row[SEGMENT_ID], row["mtu"], row["admin_state_up"]
        )
        yield Item(network_topic(row["id"]), network)


def _a_port(tx: Transaction, network: Row, condition: ColumnElement[bool]) -> str | None:
    found = tx.values(select(ports.c.id).where(ports.c.network_id == network["id"], condition).limit(1))
    return next(iter(found), None)
