"""Firewall rules."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator
from sqlalchemy import select

from netmuster.extensions.server import Attribute, Conflict, Filter, InvalidInput, Row, Transaction, grouped, writable
from netmuster.extensions.server.values import AddressOrCidr, IpVersion
from netmuster.services.firewall.server.enforcement import apply_policy
from netmuster.services.firewall.server.parts import COMMON, Part, check_sharing
from netmuster.services.firewall.server.protocols import WITH_PORTS, checked_ports, checked_protocol, protocol_number
from netmuster.services.firewall.server.tables import entries, policies, rules

Action = Annotated[Literal["allow", "deny", "reject"], BeforeValidator(lambda given: str(given).lower())]
Ports = Annotated[str | None, BeforeValidator(checked_ports)]

_GROUP_KEYS = ("source_firewall_group_id", "destination_firewall_group_id")
_POLICIES = select(entries.c.rule_id, entries.c.policy_id).order_by(entries.c.policy_id)


def _no_group(given: object) -> None:
    if given is not None:
        raise ValueError("a rule matches addresses, and cannot name a firewall group")


class Rules(Part):
    name = "firewall_rule"
    table = rules
    attributes = (
        *COMMON,
        writable("action", Action, "deny"),
        writable("enabled", bool, True),
        writable("ip_version", IpVersion, 4),
        writable("protocol", Annotated[str | None, BeforeValidator(checked_protocol)], None, recorded=True),
        writable("source_ip_address", AddressOrCidr | None, None),
        writable("destination_ip_address", AddressOrCidr | None, None),
        writable("source_port", Ports, None, recorded=True),
        writable("destination_port", Ports, None, recorded=True),
        *(writable(key, Annotated[None, BeforeValidator(_no_group)], None) for key in _GROUP_KEYS),
        Attribute("firewall_policy_id", list[str]),
    )
    filters: ClassVar[dict[str, Filter]] = {
        "firewall_policy_id": lambda ids: rules.c.id.in_(select(entries.c.rule_id).where(entries.c.policy_id.in_(ids)))
    }

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        places = grouped(tx, _POLICIES.join(policies).where(tx.visible("firewall_policy")), [row["id"] for row in rows])
        for row in rows:
            row.update(dict.fromkeys(_GROUP_KEYS), firewall_policy_id=places[row["id"]])

    def create(self, tx: Transaction, values: Row) -> Row:
        _check(values)
        return tx.insert(rules, values)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        rule = tx.update(rules, row, changes)
        _check(rule)
        for entry in tx.find(entries, rule_id=row["id"]):
            policy = tx.update(policies, {"id": entry["policy_id"]}, {"audited": False})
            check_sharing(tx, "firewall_policy", policy, self.name, [rule])
            apply_policy(tx, entry["policy_id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if entry := tx.first(entries, rule_id=row["id"]):
            raise Conflict("FirewallRuleInUse", f"Firewall rule {row['id']} is in the policy {entry['policy_id']}.")
        tx.delete(rules, row)


def _check(rule: Row) -> None:
    for key in ("source_ip_address", "destination_ip_address"):
        if rule[key] and (":" in rule[key]) != (rule["ip_version"] == 6):
            raise InvalidInput(f"{key} {rule[key]} is not IPv{rule['ip_version']}, as ip_version says.")
    has_ports = rule["source_port"] or rule["destination_port"]
    if has_ports and protocol_number(rule["protocol"], rule["ip_version"]) not in WITH_PORTS:
        raise InvalidInput("A rule with ports needs the protocol tcp, udp or sctp.")
