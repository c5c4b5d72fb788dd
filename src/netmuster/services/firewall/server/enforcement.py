"""Sends each guarded port's rules to the hosts of its router, and records how far they have got."""

from collections.abc import Callable, Iterator
from functools import cache

from sqlalchemy import bindparam, select

from netmuster.extensions.server import (
    DropCause,
    Item,
    NotificationDriverManager,
    Publisher,
    Row,
    Status,
    Transaction,
    port_topic,
)
from netmuster.services.firewall.model import EXTENSION, FirewallIds, PolicyIds, PortFirewall, Rule
from netmuster.services.firewall.server.protocols import port_range, protocol_number
from netmuster.services.firewall.server.tables import entries, groups, guarded_ports, rules

POLICY_KEYS = ("ingress_firewall_policy_id", "egress_firewall_policy_id")

_EVERYTHING = {Rule("allow", ip_version=4), Rule("allow", ip_version=6)}
_ENABLED = (
    rules.select()
    .join(entries)
    .where(rules.c.enabled, entries.c.policy_id == bindparam("policy"))
    .order_by(entries.c.position)
)
_ENABLED_IDS = _ENABLED.with_only_columns(rules.c.id)


def publishers(drivers: NotificationDriverManager) -> tuple[Publisher, ...]:
    """They need no dependencies, as a change of a port's rules always gives its row a new epoch."""
    return (
        Publisher(PortFirewall.kind, guarded_ports, _publish, drivers=drivers, take_status=_take_status),
        Publisher(FirewallIds.kind, guarded_ports, _publish_ids),
    )


def drop_cause() -> DropCause:
    def ports(tx: Transaction, group_id: str) -> list[str]:
        return [guarded["id"] for guarded in tx.find(guarded_ports, group_id=group_id)]

    return DropCause(EXTENSION, "firewall_group", "firewall_rule", ports=ports)


def groups_using(tx: Transaction, policy_id: str) -> list[Row]:
    ingress, egress = (groups.c[key] == policy_id for key in POLICY_KEYS)
    return tx.rows(groups.select().where(ingress | egress))


def enabled_rules(tx: Transaction, policy_id: str | None) -> list[Row]:
    return tx.rows(_ENABLED, policy=policy_id)


def apply_policy(tx: Transaction, policy_id: str) -> None:
    for group in groups_using(tx, policy_id):
        apply_group(tx, group["id"])


def apply_group(tx: Transaction, group_id: str) -> None:
    for guarded in tx.find(guarded_ports, group_id=group_id):
        _begin_epoch(tx, guarded["id"])


def lift(tx: Transaction, guarded: Row) -> None:
    tx.delete(guarded_ports, guarded)
    tx.require_extension(guarded["id"], EXTENSION, False)


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before is None or (after and after["host_id"] == before["host_id"]):
        return
    for guarded in tx.find(guarded_ports, id=before["id"]):
        if after:
            _begin_epoch(tx, guarded["id"])
        else:
            tx.delete(guarded_ports, guarded)


def catch_up(tx: Transaction) -> None:
    """While this plugin was switched off, ports may have been deleted, or opened by `netmuster addon remove`."""
    ports = tx.table("port")
    joined = guarded_ports.outerjoin(ports, ports.c.id == guarded_ports.c.id)
    for guarded in tx.rows(select(guarded_ports, ports.c.required_extensions).select_from(joined)):
        if (required := guarded.pop("required_extensions")) is None:
            tx.delete(guarded_ports, guarded)
        elif EXTENSION not in required and not _allows_everything(tx, guarded):
            _begin_epoch(tx, guarded["id"])


def _allows_everything(tx: Transaction, guarded: Row) -> bool:
    """Such a port has nothing to fail closed on, and a new requirement would shut it for a moment during an upgrade."""
    return all(set(each) == _EVERYTHING for each in _rules_each_way(tx, guarded))


def _begin_epoch(tx: Transaction, port_id: str) -> None:
    guarded = tx.get(guarded_ports, port_id)  # Afresh, since requiring the extension may move a router's other ports.
    status = "PENDING_CREATE" if guarded["status"] == "PENDING_CREATE" else "PENDING_UPDATE"
    tx.update(guarded_ports, guarded, {"status": status, "status_description": None, "epoch": guarded["epoch"] + 1})
    tx.require_extension(port_id, EXTENSION)


def _publish(tx: Transaction, guarded: Row) -> Iterator[Item]:
    ingress, egress = _rules_each_way(tx, guarded)
    yield Item(port_topic(guarded["id"]), PortFirewall(guarded["id"], guarded["epoch"], ingress, egress))


def _publish_ids(tx: Transaction, guarded: Row) -> Iterator[Item]:
    group, ids_of = tx.get(groups, guarded["group_id"]), tx.memo(_rule_ids_by_policy)
    ingress, egress = (
        PolicyIds(group[key], ids_of(group[key]) if group["admin_state_up"] else ()) for key in POLICY_KEYS
    )
    yield Item(port_topic(guarded["id"]), FirewallIds(guarded["id"], guarded["epoch"], group["id"], ingress, egress))


def _take_status(tx: Transaction, host_id: str, status: Status) -> None:
    is_theirs = tx.find(tx.table("port"), id=status.id, host_id=host_id)
    if is_theirs and tx.find(guarded_ports, id=status.id, epoch=status.epoch):
        tx.note(guarded_ports, status.id, status=status.state, status_description=status.reason)


def _rules_each_way(tx: Transaction, guarded: Row) -> list[tuple[Rule, ...]]:
    group, rules_of = tx.get(groups, guarded["group_id"]), tx.memo(_rules_by_policy)
    return [rules_of(group[key]) if group["admin_state_up"] else () for key in POLICY_KEYS]


def _rules_by_policy(tx: Transaction) -> Callable[[str | None], tuple[Rule, ...]]:
    """Each is read once, as a thousand ports may share a policy of a thousand rules."""
    return cache(lambda policy_id: tuple(map(_rule, enabled_rules(tx, policy_id))))


def _rule_ids_by_policy(tx: Transaction) -> Callable[[str | None], tuple[str, ...]]:
    return cache(lambda policy_id: tuple(tx.values(_ENABLED_IDS, policy=policy_id)))


def _rule(row: Row) -> Rule:
    return Rule(
        row["action"],
        row["ip_version"],
        protocol_number(row["protocol"], row["ip_version"]),
        row["source_ip_address"],
        row["destination_ip_address"],
        port_range(row["source_port"]),
        port_range(row["destination_port"]),
    )
