"""Sends each policy to the hosts that have a port or a network which uses it."""

from netmuster.extensions.server import NotificationDriverManager, Row, Transaction, network_topic, port_topic
from netmuster.services.qos.model import Limit, QosBinding, QosPolicy
from netmuster.services.qos.server.tables import bindings, limits, marks, minimums, policies

_TOPICS = {"port": port_topic, "network": network_topic}


class Publisher:
    def __init__(self, drivers: NotificationDriverManager) -> None:
        self._drivers = drivers

    def send_policy(self, tx: Transaction, id: str) -> None:
        limited = {
            rule["direction"]: Limit(rule["max_kbps"], rule["max_burst_kbps"])
            for rule in tx.find(limits, qos_policy_id=id)
            if rule["max_kbps"]
        }
        minimum, mark = tx.first(minimums, qos_policy_id=id, direction="egress"), tx.first(marks, qos_policy_id=id)
        policy = QosPolicy(
            id,
            limited.get("egress"),
            limited.get("ingress"),
            minimum["min_kbps"] if minimum else None,
            mark["dscp_mark"] if mark else None,
        )
        self._drivers.publish(tx, policy, _topic(id))

    def withdraw_policy(self, tx: Transaction, id: str) -> None:
        self._drivers.withdraw(tx, QosPolicy, id)

    def bind(self, tx: Transaction, resource: str, row: Row, policy_id: str) -> None:
        tx.execute(bindings.delete().where(bindings.c.id == row["id"]))
        self._send_binding(tx, tx.insert(bindings, row | {"resource": resource, "policy_id": policy_id}))

    def unbind(self, tx: Transaction, id: str) -> None:
        for binding in tx.find(bindings, id=id):
            tx.delete(bindings, binding)
            self._drivers.withdraw(tx, QosBinding, id)

    def on_deletion(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        """Watches ports and networks."""
        if before and after is None:
            self.unbind(tx, before["id"])

    def resume(self, tx: Transaction) -> None:
        """At start-up: the drivers may be others now, and ports may have gone while this plugin was not loaded."""
        for policy in tx.find(policies):
            self.send_policy(tx, policy["id"])
        for binding in tx.find(bindings):
            if tx.find(tx.table(binding["resource"]), id=binding["id"]):
                self._send_binding(tx, binding)
            else:
                self.unbind(tx, binding["id"])

    def _send_binding(self, tx: Transaction, binding: Row) -> None:
        id, policy_id = binding["id"], binding["policy_id"]
        self._drivers.publish(tx, QosBinding(id, policy_id), _TOPICS[binding["resource"]](id), [_topic(policy_id)])


def _topic(policy_id: str) -> str:
    return f"qos_policy/{policy_id}"
