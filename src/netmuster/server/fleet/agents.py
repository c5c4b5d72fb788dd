"""The agents API: the rows of `agents`, followed by the MidoNet agents that the cluster knows."""

from typing import Any

import msgspec
from sqlalchemy import String, bindparam, cast, func, select

from netmuster.extensions.server.attributes import ADMIN, Attribute
from netmuster.extensions.server.collection import Computed
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Text, Uuid
from netmuster.model.agents import MIDONET_AGENT
from netmuster.model.errors import BadRequest, Conflict
from netmuster.server.fleet import midonet_agents
from netmuster.server.store.tables import agents

_TIMES = ("created_at", "started_at", "heartbeat_timestamp")
_ONE = agents.select().where(~agents.c.deleted, agents.c.id == bindparam("agent"))
# Each row as the API shows it, which halves the time of a long list.
_LISTED = (
    select(
        *agents.c["id", "agent_type", "binary", "topic", "host", "admin_state_up"],
        *(func.replace(func.substr(agents.c[key], 1, 19), "T", " ").label(key) for key in _TIMES),
        *agents.c["description", "resources_synced", "availability_zone", "alive"],
        cast(agents.c.configurations, String).label("configurations"),
    )
    .where(~agents.c.deleted)
    .order_by(agents.c.id)
)


class Agents(Computed):
    name = "agent"
    table = agents  # For `tx.table`. The MidoNet agents have no rows there.
    read_access = delete_access = Access.READER  # Others than administrators simply find no agents.
    write_access = Access.ADMIN
    attributes = (
        Attribute("id", Uuid),
        Attribute("agent_type", ignore_case=True, recorded=True),
        Attribute("binary"),
        Attribute("topic", str | None),
        Attribute("host", str | None, recorded=True),
        Attribute("admin_state_up", bool, update=ADMIN),
        Attribute("created_at"),
        Attribute("started_at"),
        Attribute("heartbeat_timestamp", str | None),
        Attribute("description", Text | None, update=ADMIN),
        Attribute("resources_synced", bool | None),
        Attribute("availability_zone"),
        Attribute("alive", bool, sortable=False),
        Attribute("configurations", dict[str, Any]),
    )

    def everything(self, tx: Transaction) -> list[Row]:
        if not tx.caller.is_admin:
            return []
        rows, hosts = tx.rows(_LISTED), midonet_agents.find(tx)
        read = msgspec.json.decode if self.extra_fields else msgspec.Raw  # Only a plugin would look inside.
        for row in rows:
            row["configurations"] = read(row["configurations"])
        self.present(tx, hosts)
        return rows + hosts

    def place(self, row: Row) -> tuple[Any, ...]:
        return is_midonet(row), row["id"]

    def load(self, tx: Transaction, id: str) -> Row:
        if tx.caller.is_admin and (found := tx.rows(_ONE, agent=id) or midonet_agents.find(tx, id)):
            return found[0]
        raise self.not_found(id)

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        # Agents, alone among Neutron's resources, spell a time as "2026-12-25 15:32:13".
        for row in rows:
            for key in _TIMES:
                row[key] = row[key] and row[key][:19].replace("T", " ")

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if not is_midonet(row):
            tx.update(agents, row, changes)
            return
        # `neutron agent-update --description` also sends true, which changes nothing.
        if "admin_state_up" in changes and not (changes["admin_state_up"] and "description" in changes):
            raise BadRequest("UnsupportedOperation", "Updating admin_state_up is unsupported for a MidoNet agent.")
        if "description" in changes:
            midonet_agents.describe(tx, row["id"], changes["description"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if is_midonet(row):
            message = "Deleting a MidoNet agent is unsupported. To forget its host, run `netmuster host retire`."
            raise Conflict("UnsupportedOperation", message)
        if row["alive"] and row["admin_state_up"]:
            raise Conflict("AgentInUse", f"Agent {row['id']} is alive and enabled. Stop or disable it first.")
        tx.update(agents, row, {"deleted": True})


def is_midonet(agent: Row) -> bool:
    return bool(agent["agent_type"] == MIDONET_AGENT.agent_type)
