"""What QoS adds to ports and networks."""

from typing import Any

from sqlalchemy import exists, select

from netmuster.extensions.server import (
    Attribute,
    ExtraFields,
    InvalidInput,
    NotAllowed,
    Row,
    Transaction,
    grouped,
    writable,
)
from netmuster.extensions.server.values import Uuid
from netmuster.services.placement.model import VNIC_TRAIT, network_trait
from netmuster.services.qos.server import bookings
from netmuster.services.qos.server.bookings import policy_ids
from netmuster.services.qos.server.tables import bindings, policies

_KEY = "qos_policy_id"


class _PolicyField(ExtraFields):
    port_key: str  # The column by which ports refer to this resource.

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        if _KEY not in given:
            return
        current = policy_ids(tx, [row["id"]]).get(row["id"])
        if (chosen := given[_KEY]) == current:
            return
        if current and not tx.may("use", "policy", tx.get(policies, current)):
            raise NotAllowed("An administrator gave it its QoS policy, so only an administrator can change that.")
        if is_new:
            self._choose(tx, row, chosen)
            return
        with bookings.kept_in_step(tx, tx.table("port").c[self.port_key] == row["id"]):
            self._choose(tx, row, chosen)
        tx.touch(tx.table(self.resource), row["id"])

    def _choose(self, tx: Transaction, row: Row, policy_id: str | None) -> None:
        _unbind(tx, row["id"])
        if policy_id:
            user = {"id": row["id"], "resource": self.resource, "project_id": row["project_id"]}
            tx.insert(bindings, user | {"policy_id": tx.load("policy", policy_id)["id"]})


def on_deletion(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches ports and networks."""
    if before and after is None:
        _unbind(tx, before["id"])


def forget_lost_users(tx: Transaction) -> None:
    """Ports and networks that were deleted while this plugin was switched off."""
    is_lost = (~exists().where(tx.table(resource).c.id == bindings.c.id) for resource in ("port", "network"))
    for binding in tx.rows(bindings.select().where(*is_lost)):
        tx.delete(bindings, binding)


def _unbind(tx: Transaction, id: str) -> None:
    for binding in tx.find(bindings, id=id):
        tx.delete(bindings, binding)


class NetworkFields(_PolicyField):
    resource = "network"
    port_key = "network_id"
    attributes = (writable(_KEY, Uuid | None),)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        bound = policy_ids(tx, [row["id"] for row in rows])
        for row in rows:
            row[_KEY] = bound.get(row["id"])

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        if (
            is_new
            and _KEY not in given
            and (default := tx.first(policies, project_id=row["project_id"], is_default=True))
        ):
            given = {_KEY: default["id"]}
        super().save(tx, row, given, is_new)


class PortFields(_PolicyField):
    resource = "port"
    port_key = "id"
    attributes = (
        writable(_KEY, Uuid | None),
        Attribute("qos_network_policy_id", str | None),
        Attribute("resource_request", dict[str, Any] | None, secret=True),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        bound = policy_ids(tx, [row[key] for row in rows for key in ("id", "network_id")])
        guarantees = bookings.minimums_of(tx, list(bound.values()))
        for row in rows:
            row[_KEY], row["qos_network_policy_id"] = bound.get(row["id"]), bound.get(row["network_id"])
            rules = guarantees.get(row[_KEY] or row["qos_network_policy_id"] or "")
            row["resource_request"] = _request(tx, row, rules) if rules and not row["work_id"] else None

    def save(self, tx: Transaction, row: Row, given: Row, is_new: bool) -> None:
        if given.get(_KEY) and row["work_id"]:
            raise InvalidInput(f"QoS applies to the ports of guests, and this one belongs to {row['device_owner']}.")
        super().save(tx, row, given, is_new)


def _request(tx: Transaction, port: Row, rules: bookings.Minimums) -> Row:
    """What a scheduler such as Nova's must find in Placement for this port."""
    physical_network = tx.get(tx.table("network"), port["network_id"])["provider:physical_network"]
    group = {
        "id": bookings.group_id(port["id"], rules),
        "required": [network_trait(physical_network), VNIC_TRAIT],
        "resources": bookings.amounts(rules),
    }
    return {"request_groups": [group], "same_subtree": [group["id"]]}


class HostWarnings(ExtraFields):
    """A guest's port is put on its host by hand, so no scheduler can keep it from one that cannot shape it."""

    resource = "host"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        ports = tx.table("port")
        has_policy = ports.c.id.in_(select(bindings.c.id)) | ports.c.network_id.in_(select(bindings.c.id))
        guests = select(ports.c.host_id, ports.c.id).where(has_policy, ports.c.work_id.is_(None))
        unshaped = grouped(tx, guests, [row["id"] for row in rows if "qos" not in row["extensions"]])
        for row in rows:
            if count := len(unshaped[row["id"]]):
                row["warnings"].append(f"It has not loaded qos, and ignores the policies of {count} of its ports.")
