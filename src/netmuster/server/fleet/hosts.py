"""Hosts as an operator thinks of them: one entry for a machine, with its agents, membership and state."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import select

from netmuster.extensions.server.attributes import ADMIN, Attribute
from netmuster.extensions.server.collection import Computed, grouped
from netmuster.extensions.server.hosts import HostState
from netmuster.extensions.server.routes import Access
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Uuid
from netmuster.server.fleet import enrolment, health, host_states
from netmuster.server.fleet.health import Progress
from netmuster.server.networks.tunnel_setup import keys_of
from netmuster.server.scheduling.blame import answered_for, broken_work
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.scheduling.simulation import is_simulated
from netmuster.server.store.tables import LOAD, agents, bindings, nsdb_hosts, nsdb_tunnel_keys, tunnel_zone_hosts

_HOSTS = (
    select(nsdb_hosts, tunnel_zone_hosts.c.id.label("membership_id"), tunnel_zone_hosts.c.ip_address)
    .add_columns(nsdb_tunnel_keys.c.public_keys)
    .select_from(nsdb_hosts)
    .outerjoin(tunnel_zone_hosts)
    .outerjoin(nsdb_tunnel_keys, nsdb_tunnel_keys.c.id == tunnel_zone_hosts.c.host_id)
    .order_by(nsdb_hosts.c.name)
)
_EXTENSIONS = agents.c.configurations["extensions"].label("extensions")
_AGENTS = (
    select(*agents.c["host_id", "id", "agent_type", "alive", "admin_state_up"], LOAD, _EXTENSIONS)
    .where(~agents.c.deleted)
    .order_by(agents.c.agent_type)
)


class Hosts(Computed):
    name = "host"
    operations = frozenset({"list", "show", "update", "delete"})
    read_access = write_access = Access.ADMIN
    updates_are_urgent = True  # A fence is one.
    attributes = (
        Attribute("id", Uuid),
        Attribute("name"),
        Attribute("availability_zone"),
        Attribute("version", str | None),
        Attribute("alive", bool),
        Attribute("member", bool),
        Attribute("simulated", bool),
        Attribute("cordoned", bool, update=ADMIN),
        Attribute("fenced", bool, update=ADMIN),
        Attribute("membership_id", str | None),
        Attribute("tunnel_address"),
        Attribute("can_encrypt", bool),
        Attribute("wireguard_key", str | None),
        Attribute("in_sync", bool),
        Attribute("applied_revision", int | None),
        Attribute("healthy", bool),
        Attribute("not_alive_reason", str | None),
        Attribute("not_in_sync_reason", str | None),
        Attribute("problems", list[str]),
        Attribute("warnings", list[str]),
        Attribute("standbys", int),
        Attribute("agents", list[dict[str, Any]]),
        Attribute("extensions", list[str]),
        Attribute("physical_networks", list[str]),
        Attribute("interfaces", list[dict[str, Any]]),
        Attribute("public_key"),
        Attribute("key_state"),
        Attribute("key_since"),
        Attribute("description", str | None),
        Attribute("created_at"),
        Attribute("started_at"),
    )

    def __init__(self, progress: Callable[[Transaction], Callable[[Row], Progress]], scheduler: Scheduler) -> None:
        self._progress = progress
        self._scheduler = scheduler

    def everything(self, tx: Transaction) -> list[Row]:
        rows = tx.rows(_HOSTS)
        self.present(tx, rows)
        return rows

    def listed(self, tx: Transaction) -> list[Row]:
        self._add_fields(tx, rows := self.everything(tx))
        return rows

    def complete(self, tx: Transaction, rows: list[Row]) -> None:
        self.present(tx, rows)
        self._add_fields(tx, rows)

    def _add_fields(self, tx: Transaction, rows: list[Row]) -> None:
        """`status` and the metrics are made of these rows, and matter most when a plugin is broken."""
        for fields in self.extra_fields:
            for row in rows if fields.attributes else ():
                row.update(dict.fromkeys(each.name for each in fields.attributes))
            name = f"Adding {type(fields).__module__}.{type(fields).__name__} to hosts"
            with tx.registry.set_aside.guard(name, tx, lapses=True):
                fields.present(tx, rows)

    def place(self, row: Row) -> tuple[Any, ...]:
        return row["name"], row["id"]

    def load(self, tx: Transaction, id: str) -> Row:
        if found := tx.rows(_HOSTS.where(nsdb_hosts.c.id == id)):
            return found[0]
        raise self.not_found(id)

    def state_of(self, tx: Transaction, id: str) -> HostState:
        return host_states.state_of(tx, host := self.load(tx, id), self._progress(tx)(host))

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        progress_of = self._progress(tx)
        agents_of: dict[str, list[Row]] = {}
        for agent in tx.rows(_AGENTS.where(agents.c.host_id == rows[0]["id"]) if len(rows) == 1 else _AGENTS):
            agents_of.setdefault(agent.pop("host_id"), []).append(agent)
        standbys = grouped(tx, select(*bindings.c["standby_host_id", "id"]), [row["id"] for row in rows])
        peers = (id for row in rows for key in ("never_heard", "narrow") for id in row["hearing"].get(key, ()))
        names = {id: name for id, (name,) in grouped(tx, select(*nsdb_hosts.c["id", "name"]), peers).items()}
        broken = broken_work(tx) if any(row["condition"].get("failures") for row in rows) else {}
        for row in rows:
            row["condition"] = answered_for(row["condition"], broken)
            row["agents"] = agents_of.get(row["id"], [])
            row["extensions"] = sorted({name for agent in row["agents"] for name in agent.pop("extensions") or ()})
            row["cordoned"] = bool(row["agents"]) and not any(agent["admin_state_up"] for agent in row["agents"])
            row["member"] = row["membership_id"] is not None
            row["version"] = row["condition"].get("version") or None
            row["key_since"] = row["key_since"] or row["created_at"]
            row["can_encrypt"], keys = bool(row["condition"].get("can_encrypt")), keys_of(row).keys
            row["wireguard_key"] = keys[max(keys)] or None if keys else None
            row["simulated"] = is_simulated(row)
            progress = progress_of(row)
            row["applied_revision"], row["in_sync"] = progress.applied, progress.is_in_sync
            row["not_alive_reason"] = None if row["alive"] else row["death"]
            row["not_in_sync_reason"] = None if row["in_sync"] else health.sync_obstacle(row, progress.backlog)
            row["problems"], row["warnings"] = list(health.problems(row)), list(health.warnings(row, names))
            row["healthy"] = not row["problems"]
            row["standbys"] = len(standbys[row["id"]])
            row["tunnel_address"] = row["ip_address"] or row["tunnel_address"]

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        """A cordon is no more than all of the host's agents disabled, so the stock clients see it too."""
        for agent in tx.find(agents, host_id=row["id"]) if "cordoned" in changes else ():
            tx.update(agents, agent, {"admin_state_up": not changes["cordoned"]})
        if "fenced" in changes:
            tx.update(nsdb_hosts, row, {"fenced": changes["fenced"]})
        if changes.get("fenced"):  # Now, and not at the judge's next ruling, so that it has moved when this returns.
            work = [it["resource_id"] for it in tx.find(bindings, host_id=row["id"])]
            self._scheduler.review_apart(tx, work, is_urgent=True)

    def delete(self, tx: Transaction, row: Row) -> None:
        enrolment.retire(tx, row["id"])
