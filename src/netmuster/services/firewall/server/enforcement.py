"""Sends each guarded port's rules to the hosts of its router, and records how far they have got."""

from netmuster.extensions.server import NotificationDriverManager, Resource, Row, Status, Transaction, port_topic
from netmuster.services.firewall.model import EXTENSION, PortFirewall, Rule
from netmuster.services.firewall.server.protocols import port_range, protocol_number
from netmuster.services.firewall.server.tables import entries, groups, guarded_ports, rules

POLICY_KEYS = ("ingress_firewall_policy_id", "egress_firewall_policy_id")

_ENABLED = rules.select().join(entries).where(rules.c.enabled).order_by(entries.c.position)


def groups_using(tx: Transaction, policy_id: str) -> list[Row]:
    ingress, egress = (groups.c[key] == policy_id for key in POLICY_KEYS)
    return tx.rows(groups.select().where(ingress | egress))


class Enforcement:
    def __init__(self, drivers: NotificationDriverManager) -> None:
        self._drivers = drivers

    def apply_policy(self, tx: Transaction, policy_id: str) -> None:
        for group in groups_using(tx, policy_id):
            self.apply(tx, group)

    def apply(self, tx: Transaction, group: Row, **only: str) -> None:
        held = tx.find(guarded_ports, group_id=group["id"], **only)
        for guarded in held:
            status = "PENDING_CREATE" if guarded["status"] == "PENDING_CREATE" else "PENDING_UPDATE"
            tx.note(guarded_ports, guarded["id"], status=status, status_description=None, epoch=guarded["epoch"] + 1)
        for guarded in held:  # Before publishing, since it may move the router and so change the epochs.
            tx.require_extension(guarded["id"], EXTENSION)
        self._publish(tx, group, **only)

    def lift(self, tx: Transaction, port_id: str) -> None:
        self._drivers.withdraw(tx, PortFirewall, port_id)
        tx.require_extension(port_id, EXTENSION, False)

    def on_port_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        if before is None or (after and after["host_id"] == before["host_id"]):
            return
        for guarded in tx.find(guarded_ports, id=before["id"]):
            if after:
                self.apply(tx, tx.get(groups, guarded["group_id"]), id=guarded["id"])
            else:
                self._forget(tx, guarded)

    def resume(self, tx: Transaction) -> None:
        """At start-up: the drivers may be others now, and ports may have gone while this plugin was not loaded."""
        for guarded in tx.find(guarded_ports):
            if not tx.find(tx.table("port"), id=guarded["id"]):
                self._forget(tx, guarded)
        for group in tx.find(groups):
            self._publish(tx, group)

    def _forget(self, tx: Transaction, guarded: Row) -> None:
        self._drivers.withdraw(tx, PortFirewall, guarded["id"])
        tx.delete(guarded_ports, guarded)

    def _publish(self, tx: Transaction, group: Row, **only: str) -> None:
        ingress, egress = (_rules_of(tx, group[key]) if group["admin_state_up"] else () for key in POLICY_KEYS)
        for guarded in tx.find(guarded_ports, group_id=group["id"], **only):
            firewall = PortFirewall(guarded["id"], guarded["epoch"], ingress, egress)
            self._drivers.publish(tx, firewall, port_topic(guarded["id"]))


class GuardedPorts(Resource):
    """It has no routes, and is here to take the hosts' reports."""

    name = PortFirewall.kind
    table = guarded_ports
    attributes = ()
    operations = frozenset()

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        is_theirs = tx.find(tx.table("port"), id=status.id, host_id=host_id)
        if is_theirs and tx.find(guarded_ports, id=status.id, epoch=status.epoch):
            tx.note(guarded_ports, status.id, status=status.state, status_description=status.reason)


def _rules_of(tx: Transaction, policy_id: str | None) -> tuple[Rule, ...]:
    return tuple(
        Rule(
            rule["action"],
            rule["ip_version"],
            protocol_number(rule["protocol"], rule["ip_version"]),
            rule["source_ip_address"],
            rule["destination_ip_address"],
            port_range(rule["source_port"]),
            port_range(rule["destination_port"]),
        )
        for rule in tx.rows(_ENABLED.where(entries.c.policy_id == policy_id))
    )
