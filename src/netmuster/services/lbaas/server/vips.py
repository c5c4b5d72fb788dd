"""VIPs. Each has a port, which goes wherever its pool does."""

import uuid
from collections.abc import Iterator
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import Field

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    BadRequest,
    Conflict,
    InvalidInput,
    Item,
    PortKind,
    Row,
    Transaction,
    fixed,
    work_topic,
    writable,
)
from netmuster.extensions.server.values import NOT_BOOLEAN, Body, IpAddress, Text, Uuid
from netmuster.services.lbaas.model import PORT_OWNER, Vip
from netmuster.services.lbaas.server.parts import COMMON, Part, PortNumber, Protocol, owner_beside, usable_subnet
from netmuster.services.lbaas.server.tables import members, vips

PORT = PortKind(PORT_OWNER, purpose="VIP")
_PERSISTENCE = "session_persistence"


class Persistence(Body):
    type: Literal["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"] | None = None
    cookie_name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,255}$")] | None = None


class Vips(Part):
    name = "vip"
    noun = "VIP"
    table = vips
    attributes = (
        *COMMON,
        writable("name", Text, ""),
        writable("description", Text, ""),
        writable("pool_id", Uuid, REQUIRED),
        fixed("subnet_id", Uuid, REQUIRED),
        fixed("address", IpAddress | None, None),
        fixed("protocol", Protocol, REQUIRED),
        fixed("protocol_port", PortNumber, REQUIRED),
        writable("connection_limit", Annotated[int, Field(ge=-1, lt=2**31), NOT_BOOLEAN], -1),
        writable(_PERSISTENCE, Persistence | None, None, recorded=True),
        Attribute("port_id"),
    )

    def create(self, tx: Transaction, values: Row) -> Row:
        vip = values | {"id": str(uuid.uuid4())}
        vip[_PERSISTENCE] = _checked_persistence(vip)
        pool = _free_pool(tx, vip)
        vip["project_id"] = owner_beside(tx, pool, vip)
        port = _new_port(tx, vip, f"vip-{vip['id']}", usable_subnet(tx, vip["subnet_id"]), vip["address"])
        vip = tx.insert(vips, vip | {"port_id": port["id"], "address": port["fixed_ips"][0]["ip_address"]})
        _reach_members(tx, vip, pool)
        return vip

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        vip = row | changes
        pool = _free_pool(tx, vip) if vip["pool_id"] != row["pool_id"] else None
        super().update(tx, row, changes | {_PERSISTENCE: _checked_persistence(vip)})
        if pool:
            PORT.adopt(tx, pool["id"], {"id": row["port_id"]})
            _release(tx, row["pool_id"])
            _reach_members(tx, vip, pool)

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(vips, row)
        _release(tx, row["pool_id"])

    def publish(self, row: Row) -> Iterator[Item]:
        persistence = row[_PERSISTENCE] or {}
        vip = Vip(
            **{key: row[key] for key in ("id", "pool_id", "port_id", "address", "protocol_port", "connection_limit")},
            persistence=persistence.get("type"),
            cookie_name=persistence.get("cookie_name"),
            up=row["admin_state_up"],
            epoch=row["epoch"],
        )
        yield Item(work_topic(row["pool_id"]), vip)


def _checked_persistence(vip: Row) -> Row | None:
    given = {key: value for key, value in (vip[_PERSISTENCE] or {}).items() if value is not None}
    if ("cookie_name" in given) != (given.get("type") == "APP_COOKIE"):
        raise InvalidInput("cookie_name is needed for APP_COOKIE persistence, and allowed for no other type.")
    if given.get("type", "").endswith("COOKIE") and vip["protocol"] != "HTTP":
        raise InvalidInput(f"Cookies cannot be seen in {vip['protocol']} traffic. Use SOURCE_IP persistence.")
    return given or None


def _free_pool(tx: Transaction, vip: Row) -> Row:
    pool = tx.load("pool", vip["pool_id"])
    if pool["protocol"] != vip["protocol"]:
        raise BadRequest(
            "ProtocolMismatch", f"The VIP is for {vip['protocol']}, but the pool is for {pool['protocol']}."
        )
    if other := tx.first(vips, pool_id=pool["id"]):
        raise Conflict("VipExists", f"Pool {pool['id']} already has the VIP {other['id']}.")
    return pool


def _reach_members(tx: Transaction, vip: Row, pool: Row) -> None:
    """A second port, where the members are on another subnet, so that no router is needed between the two."""
    if tx.find(members, pool_id=pool["id"], address=vip["address"], protocol_port=vip["protocol_port"]):
        raise InvalidInput(f"{vip['address']}, port {vip['protocol_port']}, is a member of the pool.")
    if pool["subnet_id"] != vip["subnet_id"]:
        back, front = usable_subnet(tx, pool["subnet_id"]), tx.get(tx.table("subnet"), vip["subnet_id"])
        if ip_network(back["cidr"]).overlaps(ip_network(front["cidr"])):
            raise InvalidInput(f"The VIP's subnet {front['cidr']} overlaps the pool's, {back['cidr']}.")
        _new_port(tx, vip, f"pool-{pool['id']}", back, None)
    tx.registry.scheduler.settle(tx, "pool", pool["id"])


def _new_port(tx: Transaction, vip: Row, name: str, subnet: Row, address: str | None) -> Row:
    port = {
        "name": name,
        "project_id": vip["project_id"],
        "network_id": subnet["network_id"],
        "fixed_ips": [{"subnet_id": subnet["id"], "ip_address": address}],
        "device_id": vip["id"],
    }
    return PORT.create(tx, vip["pool_id"], port)


def _release(tx: Transaction, pool_id: str) -> None:
    for port in PORT.of(tx, pool_id):
        tx.delete(tx.table("port"), port)
    tx.registry.scheduler.settle(tx, "pool", pool_id)
