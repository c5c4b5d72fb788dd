"""Port forwardings, as a collection under their floating IP."""

import uuid
from typing import Annotated

from pydantic import BeforeValidator, Field

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    Audience,
    Conflict,
    NotFound,
    Permissions,
    Resource,
    Row,
    Transaction,
    fixed,
    writable,
)
from netmuster.extensions.server.values import IpAddress, Label, Uuid
from netmuster.services.port_forwarding.model import Protocol
from netmuster.services.port_forwarding.server.conflicts import check_ports_are_free, check_room
from netmuster.services.port_forwarding.server.floating_ips import after_removal, has_forwardings, routing
from netmuster.services.port_forwarding.server.port_ranges import (
    SIDES,
    PortNumber,
    PortRange,
    bad_request,
    shown_ports,
    stored_ports,
)
from netmuster.services.port_forwarding.server.tables import as_forwarding, forwardings

_OWNER = [Audience.OWNER.of("floatingip")]
_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class PortForwardings(Resource):
    name = "port_forwarding"
    table = forwardings
    parent = ("floatingip", "floatingip_id")
    permissions = Permissions(see=_OWNER, change=_OWNER, delete=_OWNER)
    attributes = (
        Attribute("id", Uuid),
        fixed("project_id", Label),
        fixed("tenant_id", Label),
        writable("description", Annotated[str, Field(max_length=1024)], ""),
        writable("protocol", Annotated[Protocol, _ANY_CASE], "tcp"),
        writable("internal_port_id", Uuid, REQUIRED),
        writable("internal_ip_address", IpAddress | None, None),
        *(writable(f"{side}_port", PortNumber | None, None) for side in SIDES),
        *(writable(f"{side}_port_range", PortRange | None, None, recorded=True) for side in SIDES),
    )

    @property
    def path(self) -> str:
        return "/floatingips/{floatingip_id}/port_forwardings"

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        owners = {id: tx.get(tx.table("floatingip"), id)["project_id"] for id in {it["floatingip_id"] for it in rows}}
        for row in rows:
            row |= shown_ports(row) | {"project_id": owners[row["floatingip_id"]]}

    def create(self, tx: Transaction, values: Row) -> Row:
        floating = tx.load("floatingip", values["floatingip_id"])
        if values["project_id"] not in (floating["project_id"], tx.caller.project_id):
            raise bad_request("It can belong only to the project of its floating IP")
        if floating["port_id"]:
            message = f"The floating IP {floating['floating_ip_address']} already leads to port {floating['port_id']}."
            raise Conflict("FloatingIPPortAlreadyAssociated", message)
        row = values | stored_ports(values, {}) | {"id": str(uuid.uuid4())}
        row["internal_ip_address"], router_id = _find_target(tx, floating, row)
        created = tx.insert(forwardings, _admitted(tx, row, router_id))
        routing(tx).put_on_router(tx, floating["id"], router_id)
        return created

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        floating = tx.get(tx.table("floatingip"), row["floatingip_id"])
        new, router_id = row | changes | stored_ports(changes, row), floating["router_id"]
        is_same_port = new["internal_port_id"] == row["internal_port_id"]
        new["internal_ip_address"] = changes.get("internal_ip_address") or (
            row["internal_ip_address"] if is_same_port else None
        )
        if not is_same_port or new["internal_ip_address"] != row["internal_ip_address"]:
            new["internal_ip_address"], router_id = _find_target(tx, floating, new)
        tx.update(forwardings, row, _admitted(tx, new, router_id))
        if as_forwarding(new) != as_forwarding(row) or router_id != floating["router_id"]:
            routing(tx).put_on_router(tx, floating["id"], router_id)

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(forwardings, row)
        after_removal(tx, row["floatingip_id"])


def _find_target(tx: Transaction, floating: Row, row: Row) -> tuple[str, str]:
    """The guest's address, and the router that leads there."""
    port_id = tx.load("port", row["internal_port_id"])["id"]
    try:
        address, router_id = routing(tx).find_target(tx, floating, port_id, row["internal_ip_address"])
    except NotFound as no_router:  # Here, a client would take 404 to mean that the floating IP is gone.
        raise bad_request(str(no_router).removesuffix(".")) from None
    if tx.find(tx.table("floatingip"), port_id=port_id, fixed_ip_address=address):
        message = f"{address} on port {port_id} has a floating IP of its own, which leads to all its ports."
        raise Conflict("PortHasBindingFloatingIP", message)
    if router_id != floating["router_id"] and has_forwardings(tx, floating["id"], besides=row["id"]):
        raise bad_request(
            f"The other forwardings of {floating['floating_ip_address']} go through router {floating['router_id']}, "
            f"but {address} is behind router {router_id}"
        )
    return address, router_id


def _admitted(tx: Transaction, row: Row, router_id: str) -> Row:
    row = row | {"entries": as_forwarding(row).entries}
    check_ports_are_free(tx, row)
    check_room(tx, row, router_id)
    return row
