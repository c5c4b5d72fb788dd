"""What the parts of a pool have in common: a status that follows its host's reports."""

from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import Table

from netmuster.extensions.server import OWNED, Attribute, NotAllowed, Resource, Row, Status, Transaction, writable
from netmuster.extensions.server.values import NOT_BOOLEAN
from netmuster.services.lbaas.server.tables import pools

Protocol = Literal["TCP", "HTTP", "HTTPS"]
PortNumber = Annotated[int, Field(ge=1, le=65535), NOT_BOOLEAN]
COMMON = (
    *OWNED,
    writable("admin_state_up", bool, True),
    Attribute("status"),
    Attribute("status_description", str | None),
)
_STATUSES = {"ACTIVE": "ACTIVE", "DOWN": "INACTIVE", "ERROR": "ERROR"}


class Part(Resource):
    @property
    def path(self) -> str:
        return f"/lb/{self.plural}"

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        is_visible_to_host = any(row[key] != changes[key] for key in changes.keys() - {"name", "description"})
        tx.update(self.table, row, changes)
        if is_visible_to_host:
            await_host(tx, self.table, row["id"])

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        if self.is_current(tx, host_id, status):
            tx.note(self.table, status.id, status=_STATUSES[status.state], status_description=status.reason)

    def is_current(self, tx: Transaction, host_id: str, status: Status) -> bool:
        row = tx.first(self.table, id=status.id, epoch=status.epoch)
        return bool(row and tx.find(pools, id=row.get("pool_id", row["id"]), host_id=host_id))


def await_host(tx: Transaction, table: Table, id: str, reason: str | None = None) -> None:
    """Pending until the host reports on this change, and not on an earlier one."""
    row = tx.get(table, id)
    status = "PENDING_CREATE" if row["status"] == "PENDING_CREATE" else "PENDING_UPDATE"
    tx.update(table, row, {"status": status, "status_description": reason, "epoch": row["epoch"] + 1})


def usable_subnet(tx: Transaction, subnet_id: str) -> Row:
    subnet = tx.load("subnet", subnet_id)
    network = tx.get(tx.table("network"), subnet["network_id"])
    if not tx.may("use", "network", network):
        raise NotAllowed(f"Subnet {subnet_id} is on a network that is not shared with your project.")
    return subnet


def owner_beside(tx: Transaction, pool: Row, values: Row) -> str:
    """What an administrator adds to a project's pool is that project's too, unless they name another."""
    return str(pool["project_id"] if values["project_id"] == tx.caller.project_id else values["project_id"])
