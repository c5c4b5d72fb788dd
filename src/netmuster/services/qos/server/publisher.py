"""Sends each policy to the hosts that have a port or a network which uses it."""

from collections.abc import Iterator

from netmuster.extensions.server import (
    Dependency,
    Include,
    Item,
    NotificationDriverManager,
    Publisher,
    Row,
    Transaction,
    network_topic,
    port_topic,
)
from netmuster.services.qos.model import Limit, QosBinding, QosPolicy
from netmuster.services.qos.server.tables import RULE_TABLES, bindings, limits, marks, minimums, policies

_TOPICS = {"port": port_topic, "network": network_topic}


def publishers(drivers: NotificationDriverManager) -> list[Publisher]:
    rules = [Dependency(table, "qos_policy_id") for table in RULE_TABLES.values()]
    return [
        Publisher(QosPolicy.kind, policies, _policy, rules, drivers),
        Publisher(QosBinding.kind, bindings, _binding, drivers=drivers),
    ]


def _policy(tx: Transaction, row: Row) -> Iterator[Item]:
    id = row["id"]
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
    yield Item(_topic(id), policy)


def _binding(tx: Transaction, row: Row) -> Iterator[Item | Include]:
    topic = _TOPICS[row["resource"]](row["id"])
    yield Item(topic, QosBinding(row["id"], row["policy_id"]))
    yield Include(topic, _topic(row["policy_id"]))


def _topic(policy_id: str) -> str:
    return f"qos_policy/{policy_id}"
