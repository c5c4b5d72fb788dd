"""The statuses of a load balancer's parts, which all follow from what its host last said of the whole."""

from collections.abc import Iterable, Iterator

import msgspec
from sqlalchemy import Table

from netmuster.extensions.server import Row, Status, Transaction
from netmuster.services.lbaas.model import Findings
from netmuster.services.octavia.server import ports
from netmuster.services.octavia.server.design import design
from netmuster.services.octavia.server.tables import listeners, loadbalancers, members, monitors, policies, pools, rules
from netmuster.services.octavia.server.tree import Tree

_STATUSES = {"ACTIVE": "ACTIVE", "DOWN": "INACTIVE", "ERROR": "ERROR"}
_HEALTHY = ("ONLINE", "DRAINING")


def pending(row: Row) -> str:
    return "PENDING_CREATE" if row["provisioning_status"] == "PENDING_CREATE" else "PENDING_UPDATE"


def await_host(tx: Transaction, id: str, **changes: object) -> Row:
    """Pending until the host reports on this change, and not on an earlier one."""
    row = tx.get(loadbalancers, id)
    return tx.update(loadbalancers, row, {"provisioning_status": pending(row), "epoch": row["epoch"] + 1, **changes})


def take_status(tx: Transaction, host_id: str, status: Status) -> None:
    if row := tx.first(loadbalancers, id=status.id, epoch=status.epoch, host_id=host_id):
        findings = msgspec.convert(status.data or {}, Findings)
        said = {"status": _STATUSES[status.state], "status_description": status.reason, "findings": status.data or {}}
        tx.note(loadbalancers, row["id"], applied_epoch=status.epoch, **said)
        restate(tx, tree := Tree(tx, tx.get(loadbalancers, row["id"])))
        if status.state != "ERROR" and not findings.has_earlier_connections:
            ports.release_unused(tx, tree)


def on_outage(tx: Transaction, before: Row, after: Row) -> None:
    """Watches statuses."""
    if after["status"] == "DOWN":
        restate(tx, Tree(tx, after))


def restate(tx: Transaction, tree: Tree) -> None:
    """While a change is on its way, the host serves what it did, and so the statuses stay."""
    it = tree.balancer
    is_applied, has_failed = it["applied_epoch"] == it["epoch"], it["status"] == "ERROR"
    if not (is_applied or (it["status"] == "DOWN" and it["applied_epoch"])):
        return
    for table, row, columns in _Operating(tree):
        if is_applied:
            is_blamed = has_failed and (row is it or row["provisioning_status"] != "ACTIVE")
            columns["provisioning_status"] = "ERROR" if is_blamed else "ACTIVE"
        if any(row[key] != value for key, value in columns.items()):
            tx.note(table, row["id"], **columns)


class _Operating:
    """Works out each part's `operating_status`, from the members up."""

    def __init__(self, tree: Tree) -> None:
        self._tree, it = tree, tree.balancer
        self._is_on = it["admin_state_up"] and it["status"] != "INACTIVE"
        self._is_broken = it["status"] in ("DOWN", "ERROR")
        self._served = {each.id for each in design(tree).backends if self._is_on}
        findings = msgspec.convert(it["findings"], Findings)
        self._failures, self._unchecked, self._cut_off = findings.failures, set(findings.unchecked), findings.cut_off
        self._states: dict[str, str] = {}

    def __iter__(self) -> Iterator[tuple[Table, Row, Row]]:
        """Each part, with its columns."""
        tree = self._tree
        for pool in tree.pools:
            for member in tree.members_of[pool["id"]]:
                state, reason = self._of_member(member, pool)
                self._states[member["id"]] = state
                yield members, member, {"operating_status": state, "status_description": reason}
            yield pools, pool, self._of_whole(pool, pool["id"] in self._served, tree.members_of[pool["id"]])
        for listener in tree.listeners:
            yield listeners, listener, self._of_whole(listener, self._is_on, tree.pools_of(listener))
        yield loadbalancers, tree.balancer, self._of_whole(tree.balancer, self._is_on, tree.listeners)
        for table, rows in (monitors, tree.monitors), (policies, tree.policies), (rules, tree.rules):
            for row in rows:
                yield table, row, {"operating_status": "ONLINE" if self._is_on and row["admin_state_up"] else "OFFLINE"}

    def _of_member(self, member: Row, pool: Row) -> tuple[str, str | None]:
        monitor = self._tree.monitor_of.get(pool["id"])
        if not (member["admin_state_up"] and pool["admin_state_up"] and self._is_on):
            return "OFFLINE", "It, its pool or its load balancer is disabled."
        if member["subnet_id"] in self._cut_off:
            return "ERROR", "The load balancer's port on its subnet, or its network, is disabled."
        if not (monitor and monitor["admin_state_up"]):
            return "NO_MONITOR", None
        if pool["id"] not in self._served or self._is_broken:
            return "OFFLINE", "It is checked only while a working listener leads to its pool."
        if failure := self._failures.get(member["id"]):
            return "ERROR", failure
        if member["id"] in self._unchecked and member["operating_status"] not in _HEALTHY:
            return "OFFLINE", "Its first check has not ended."
        return "ONLINE" if member["weight"] else "DRAINING", None

    def _of_whole(self, row: Row, is_in_use: bool, parts: Iterable[Row]) -> Row:
        own = "ERROR" if self._is_broken else _worst({self._states[part["id"]] for part in parts})
        self._states[row["id"]] = own if is_in_use and row["admin_state_up"] else "OFFLINE"
        return {"operating_status": self._states[row["id"]]}


def _worst(states: set[str]) -> str:
    """Of a whole, from its parts'. Those that are off, or that take no new clients, are no help and no fault."""
    states -= {"OFFLINE", "DRAINING"}
    return "ERROR" if states == {"ERROR"} else "DEGRADED" if states & {"ERROR", "DEGRADED"} else "ONLINE"
