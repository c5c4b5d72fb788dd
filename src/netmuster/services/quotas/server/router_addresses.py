"""A new floating IP or gateway must fit into its quota beside those that are held back. The core counts the rest."""

from sqlalchemy import exists, func, select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.quotas.server.held_back import held_back
from netmuster.services.quotas.server.tally import refuse_excess
from netmuster.services.routers.model import GATEWAY_OWNER


def on_floating_ip_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if after and before is None and held_back(tx, "floatingip", project_id := after["project_id"]).count:
        refuse_excess(tx, "floatingip", project_id, lambda: tx.registry.quotas.used(tx, "floatingip", project_id))


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if after and before is None and after["work_id"] and after["device_owner"] == GATEWAY_OWNER:
        project_id = tx.get(tx.table("router"), after["work_id"])["project_id"]
        if held_back(tx, "router", project_id).count:
            refuse_excess(tx, "router", project_id, lambda: _gateways(tx, project_id))


def _gateways(tx: Transaction, project_id: str) -> int:
    routers, ports = tx.table("router"), tx.table("port")
    has_one = exists().where(ports.c.work_id == routers.c.id, ports.c.device_owner == GATEWAY_OWNER)
    count: int = tx.values(select(func.count()).where(routers.c.project_id == project_id, has_one))[0]
    return count
