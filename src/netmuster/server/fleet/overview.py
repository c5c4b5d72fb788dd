"""Views of the fleet for operators: where work is, which hosts have tunnels, and how far the journal has got."""

from collections import Counter
from dataclasses import replace
from itertools import combinations
from typing import Any

from sqlalchemy import select

from netmuster.extensions.server.attributes import Attribute
from netmuster.extensions.server.collection import Computed, Resource, grouped
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Uuid, spelled
from netmuster.model.errors import InvalidInput
from netmuster.server.api import query, selection
from netmuster.server.api.views import page
from netmuster.server.networks.segments import TYPE
from netmuster.server.store.tables import (
    bindings,
    journal,
    networks,
    nsdb_hosts,
    ports,
    tasks,
    tunnel_zone_hosts,
    workloads,
)

_MOST_HOSTS = 100
_LATEST_TASKS = 20
_OVERLAY_PORTS = select(ports.c.host_id, ports.c.network_id).join(networks).where(networks.c[TYPE] == "vxlan")
_GUEST_NETWORKS = _OVERLAY_PORTS.join(tunnel_zone_hosts, tunnel_zone_hosts.c.host_id == ports.c.host_id)
_STANDBY_NETWORKS = _OVERLAY_PORTS.join(
    bindings, (bindings.c.resource_id == ports.c.work_id) & (bindings.c.host_id == ports.c.host_id)
).with_only_columns(bindings.c.standby_host_id, ports.c.network_id)


class Placements(Computed):
    """One for each replica of a network's DHCP, a router or a pool, and one for each of those that has no host."""

    name = "placement"
    operations = frozenset({"list"})
    read_access = Access.ADMIN
    attributes = (
        *(Attribute(name) for name in ("resource", "resource_id", "name", "status")),
        *(Attribute(name, str | None) for name in ("host", "host_id", "standby", "standby_host_id")),
    )

    def everything(self, tx: Transaction) -> list[Row]:
        names, rows = dict(tx.execute(select(nsdb_hosts.c.id, nsdb_hosts.c.name)).all()), []
        for resource in sorted(
            set(tx.execute(select(workloads.c.resource).distinct()).scalars()) & {*tx.registry.collections}
        ):
            table = tx.table(resource)
            placed = select(
                table.c.id.label("resource_id"), *table.c["name", "status"], *bindings.c["host_id", "standby_host_id"]
            )
            placed = placed.join_from(table, workloads, workloads.c.id == table.c.id).outerjoin(bindings)
            rows += [
                row
                | {
                    "resource": resource,
                    "host": names.get(row["host_id"]),
                    "standby": names.get(row["standby_host_id"]),
                }
                for row in tx.rows(
                    placed.where(workloads.c.waiting | bindings.c.id.is_not(None)).order_by(table.c.name)
                )
            ]
        return rows

    def place(self, row: Row) -> tuple[Any, ...]:
        return row["resource"], row["resource_id"], row["host_id"]

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)


class _Tasks(Resource):
    name = "task"
    table = tasks
    attributes = (
        Attribute("id", int),
        *map(Attribute, ("type", "data_type", "resource_id")),
        Attribute("tenant_id", str | None),
        *map(Attribute, ("transaction_id", "created_at")),
    )


_TASKS = _Tasks()


def overview_routes() -> list[Route]:
    keys = (*query.filter_keys(_TASKS), *query.CONTROL_KEYS)
    return [
        Route("GET", "/tunnels", _tunnels, Access.ADMIN, "List the tunnels among some hosts", parameters=("host_id",)),
        Route(
            "GET", "/tasks", _tasks, Access.ADMIN, "Show the journal's backlog and tasks", parameters=keys, lists=True
        ),
    ]


def _tunnels(call: Call) -> Row:
    asked = [spelled(Uuid, id) for id in call.query.get("host_id", [])]
    if not 0 < len(asked) <= _MOST_HOSTS:
        raise InvalidInput(f"Give host_id 1 to {_MOST_HOSTS} times.")
    hosts_of: dict[str, set[str]] = {}
    for statement in (_GUEST_NETWORKS, _STANDBY_NETWORKS):
        for host_id, network_ids in grouped(call.tx, statement.distinct(), asked).items():
            for id in network_ids:
                hosts_of.setdefault(id, set()).add(host_id)
    shared = Counter(pair for hosts in hosts_of.values() for pair in combinations(sorted(hosts), 2))
    return {"tunnels": [{"host_ids": pair, "networks": count} for pair, count in sorted(shared.items())]}


def _tasks(call: Call) -> object:
    """The newest come first, and only a few of them, unless the query says otherwise."""
    (position,) = call.tx.find(journal)
    last, consumed = position["last_task_id"], position["last_consumed_id"]
    asked = query.parse(call.query, _TASKS, call.tx.caller)
    limit = asked.limit if "limit" in call.query else _LATEST_TASKS
    found = selection.from_table(call.tx, _TASKS, replace(asked, order=asked.order or [("id", True)], limit=limit))
    return page(call, _TASKS, asked, found, last_id=last, consumed_id=consumed, backlog=last - consumed)
