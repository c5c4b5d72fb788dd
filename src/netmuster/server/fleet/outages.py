"""What a host that is off does to the statuses of all that is on it, and how they come back."""

from sqlalchemy import ColumnElement, Table, select

from netmuster.extensions.server.transaction import Row, Task, Transaction
from netmuster.server.fleet import reported
from netmuster.server.store.tables import bindings, nsdb_hosts, ports

# For the server that holds a host's link. A new link repeats every status, and ends a fence.
RELINK_TASK = "relink"  # Close it.
FENCE_TASK = "fence"  # Close it if the host's next beat is late: it was fenced while frozen, and has come back.


def outage(host: Row) -> str | None:
    """Why no traffic passes through it. A host whose agent is merely down still forwards."""
    if host["verdict"].get("is_unreachable"):
        return "Its host does not answer the other hosts."
    return "Its host is fenced, and not alive." if host["fenced"] and not host["alive"] else None


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before is None or after is None:
        return
    if after["alive"] and after["fenced"] and not before["fenced"]:
        tx.tasks.append(Task("UPDATE", FENCE_TASK, {"id": after["id"]}))
    if (reason := outage(after)) and not outage(before):
        _take_down(tx, after["id"], reason)
    elif outage(before) and not reason and before["alive"] and before["connection"] == after["connection"]:
        tx.tasks.append(Task("UPDATE", RELINK_TASK, {"id": after["id"]}))


def recount(tx: Transaction) -> None:
    """At each start, since a plugin that was switched off has missed what happened meanwhile."""
    for host in tx.rows(select(*nsdb_hosts.c["id", "alive", "fenced", "verdict"])):
        if reason := outage(host):
            _take_down(tx, host["id"], reason)


def _take_down(tx: Transaction, host_id: str, reason: str) -> None:
    """One statement for each table that nobody watches, as the moves of a failover come after this."""
    for table in (each for each in reported.tables(tx) if "status" in each.c):
        words = {"status_description": reason} if "status_description" in table.c else {}
        is_affected = (table.c.status == "ACTIVE") & _is_on(tx, table, host_id)
        tx.note_all(table, is_affected, status="DOWN", **words)


def _is_on(tx: Transaction, table: Table, host_id: str) -> ColumnElement[bool]:
    """A row is on a host itself, or is a part of a router, a pool or a port, or has the id of one."""
    if "host_id" in table.c:
        return table.c.host_id == host_id
    work = select(bindings.c.resource_id).where(bindings.c.host_id == host_id)
    own_ports = select(ports.c.id).where(ports.c.host_id == host_id)
    for key in (f"{name}_id" for name, kind in tx.registry.scheduler.work.items() if kind.exclusive):
        if key in table.c:
            return table.c[key].in_(work)
    return table.c.port_id.in_(own_ports) if "port_id" in table.c else table.c.id.in_(work.union(own_ports))
