"""Which ports are answered for under their names.

On a shared network a name is the project's that took it first. Another's port may have the same `dns_name`, or Nova
could not boot two servers called "test". That one waits, since to answer for both would give it the other's callers.
"""

from sqlalchemy import bindparam, select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.dns.names import looks_generated
from netmuster.services.dns.server.tables import port_names

_TRUSTED_BY_GUESTS = {"wpad", "isatap", "localhost"}  # Only the network's own project may answer to these.
_NAMESAKES = select(port_names).where(
    port_names.c.network_id == bindparam("network"), port_names.c.label == bindparam("label")
)
_HOLDER = _NAMESAKES.where(port_names.c.is_served).limit(1)


def claim(tx: Transaction, port: Row, dns_name: str, label: str) -> None:
    row = {key: port[key] for key in ("id", "network_id", "project_id")} | {"dns_name": dns_name, "label": label}
    holders = tx.rows(_HOLDER, network=port["network_id"], label=label)
    is_served = _may_hold(tx, row) and all(each["project_id"] == port["project_id"] for each in holders)
    tx.insert(port_names, row | {"claimed_at": tx.now, "is_served": is_served})


def give_up(tx: Transaction, name: Row) -> None:
    tx.delete(port_names, name)
    place = {"network": name["network_id"], "label": name["label"]}
    if name["is_served"] and not tx.rows(_HOLDER, **place):
        waiting = [each for each in tx.rows(_NAMESAKES.order_by("claimed_at", "id"), **place) if _may_hold(tx, each)]
        for heir in (each for each in waiting if each["project_id"] == waiting[0]["project_id"]):
            tx.update(port_names, heir, {"is_served": True})
            tx.touch(tx.table("port"), heir["id"])


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None and (name := tx.first(port_names, id=before["id"])):
        give_up(tx, name)


def _may_hold(tx: Transaction, name: Row) -> bool:
    if name["label"] in _TRUSTED_BY_GUESTS or "." in name["label"]:  # With a dot, it may be in another's domain.
        return bool(tx.get(tx.table("network"), name["network_id"])["project_id"] == name["project_id"])
    return not looks_generated(name["label"])
