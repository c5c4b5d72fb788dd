"""A floating IP that has forwardings: what it shows, what its router's host is told, and when it is on a router."""

from collections.abc import Iterator
from typing import Any, cast

from sqlalchemy import bindparam, select

from netmuster.extensions.server import Attribute, Conflict, ExtraFields, Item, Row, Transaction, grouped, work_topic
from netmuster.services.port_forwarding.model import ForwardedAddress
from netmuster.services.port_forwarding.server.port_ranges import shown_ports
from netmuster.services.port_forwarding.server.tables import as_forwarding, forwardings
from netmuster.services.routers.model import FloatingIpRouting

_ORDER = forwardings.c["external_first", "protocol"]
_BY_FLOATING_IP = select(forwardings.c.floatingip_id.label("key"), *forwardings.c).order_by(*_ORDER)
_OF_ONE = forwardings.c.floatingip_id == bindparam("floatingip_id")
_ALL = forwardings.select().where(_OF_ONE).order_by(*_ORDER)
_ANOTHER = select(forwardings.c.id).where(_OF_ONE, forwardings.c.id != bindparam("id")).limit(1)


class ForwardingsField(ExtraFields):
    resource = "floatingip"
    attributes = (Attribute("port_forwardings", list[dict[str, Any]]),)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        found, keys = grouped(tx, _BY_FLOATING_IP, [row["id"] for row in rows]), forwardings.c.keys()
        for row in rows:
            row["port_forwardings"] = [_summary(dict(zip(keys, each, strict=True))) for each in found[row["id"]]]


def _summary(row: Row) -> Row:
    """Clients compare that of a single port whole, so only a range has the keys for ranges."""
    ports = {key: it for key, it in shown_ports(row).items() if not (row["external_port"] and key.endswith("_range"))}
    return {key: row[key] for key in ("id", "protocol", "internal_port_id", "internal_ip_address")} | ports


def routing(tx: Transaction) -> FloatingIpRouting[Transaction]:
    return cast(FloatingIpRouting[Transaction], tx.registry.collections["floatingip"])


def has_forwardings(tx: Transaction, floatingip_id: str, besides: str = "") -> bool:
    return bool(tx.values(_ANOTHER, floatingip_id=floatingip_id, id=besides))


def after_removal(tx: Transaction, floatingip_id: str) -> None:
    """With its last forwarding it leaves its router. What is left of it otherwise works as before."""
    if has_forwardings(tx, floatingip_id):
        tx.touch(tx.table("floatingip"), floatingip_id)
    else:
        routing(tx).put_on_router(tx, floatingip_id, None)


def publish(tx: Transaction, floating: Row) -> Iterator[Item]:
    """A host of an earlier release asks for no such value. It then answers nothing there, and the status stays DOWN."""
    if (router_id := floating["router_id"]) and not floating["port_id"] and not floating["is_waiting"]:
        id, address = floating["id"], floating["floating_ip_address"]
        own = tuple(map(as_forwarding, tx.rows(_ALL, floatingip_id=id)))
        yield Item(work_topic(router_id), ForwardedAddress(id, router_id, address, own, floating["epoch"]))


def on_floating_ip_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and (after is None or after["port_id"]) and not before["port_id"] and has_forwardings(tx, before["id"]):
        message = f"The floating IP {before['floating_ip_address']} has port forwardings. Delete them first."
        raise Conflict("FipInUseByPortForwarding", message)
