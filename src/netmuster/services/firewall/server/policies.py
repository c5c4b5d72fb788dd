"""Firewall policies: rules in an order."""

from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import select

from netmuster.extensions.server import (
    Access,
    BadRequest,
    Call,
    Conflict,
    InvalidInput,
    Route,
    Row,
    Transaction,
    grouped,
    writable,
)
from netmuster.extensions.server.values import NULL_IS_EMPTY, Body, Uuid
from netmuster.services.firewall.server.enforcement import apply_policy, groups_using
from netmuster.services.firewall.server.parts import COMMON, Part, check_sharing
from netmuster.services.firewall.server.tables import entries, policies, rules

_MOST_RULES = 1000
_RULES = select(entries.c.policy_id, entries.c.rule_id).order_by(entries.c.position)


class RulePlace(Body):
    firewall_rule_id: Uuid
    insert_before: Uuid | Literal[""] | None = None
    insert_after: Uuid | Literal[""] | None = None


class Policies(Part):
    name = "firewall_policy"
    plural = "firewall_policies"
    table = policies
    attributes = (
        *COMMON,
        writable("firewall_rules", Annotated[list[Uuid], Field(max_length=_MOST_RULES), NULL_IS_EMPTY], []),
        writable("audited", bool, False),
    )

    def routes(self) -> list[Route]:
        return [
            Route("PUT", f"{self.path}/{{id}}/{verb}_rule", handler, Access.MEMBER, summary, body=RulePlace)
            for verb, handler, summary in (
                ("insert", self._insert_rule, "Put a rule in a policy"),
                ("remove", self._remove_rule, "Take a rule out of a policy"),
            )
        ]

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = grouped(tx, _RULES, [row["id"] for row in rows])
        for row in rows:
            row["firewall_rules"] = held[row["id"]]

    def create(self, tx: Transaction, values: Row) -> Row:
        policy = tx.insert(policies, values)
        _set_rules(tx, policy, values["firewall_rules"])
        return policy

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        policy = tx.update(policies, row, {"audited": False} | changes)
        if "firewall_rules" in changes:
            _set_rules(tx, policy, changes["firewall_rules"])
            apply_policy(tx, row["id"])
        held = tx.rows(rules.select().join(entries).where(entries.c.policy_id == row["id"]))
        check_sharing(tx, self.name, policy, "firewall_rule", held)
        for group in groups_using(tx, row["id"]):
            check_sharing(tx, "firewall_group", group, self.name, [policy])

    def delete(self, tx: Transaction, row: Row) -> None:
        if users := groups_using(tx, row["id"]):
            raise Conflict("FirewallPolicyInUse", f"Firewall policy {row['id']} is used by the group {users[0]['id']}.")
        _set_rules(tx, row, [])
        tx.delete(policies, row)

    def _insert_rule(self, call: Call) -> Row:
        policy, place = self._own(call), call.body
        order, position = policy["firewall_rules"], 0
        if place.firewall_rule_id in order:
            raise Conflict("FirewallRuleAlreadyAssociated", f"The policy already has rule {place.firewall_rule_id}.")
        if neighbour := place.insert_before or place.insert_after:
            position = _position(policy, neighbour) + (0 if place.insert_before else 1)
        return self._reorder(call.tx, policy, [*order[:position], place.firewall_rule_id, *order[position:]])

    def _remove_rule(self, call: Call) -> Row:
        policy = self._own(call)
        order, position = policy["firewall_rules"], _position(policy, call.body.firewall_rule_id)
        return self._reorder(call.tx, policy, order[:position] + order[position + 1 :])

    def _own(self, call: Call) -> Row:
        policy = call.load_to_change(self.name)
        self.present(call.tx, [policy])
        return policy

    def _reorder(self, tx: Transaction, policy: Row, order: list[str]) -> Row:
        tx.change(self.name, policy["id"], {"firewall_rules": order})
        return policy | {"firewall_rules": order, "audited": False, "tenant_id": policy["project_id"]}


def _position(policy: Row, rule_id: str) -> int:
    if rule_id not in policy["firewall_rules"]:
        raise BadRequest("FirewallRuleNotAssociatedWithPolicy", f"Rule {rule_id} is not in the policy {policy['id']}.")
    return int(policy["firewall_rules"].index(rule_id))


def _set_rules(tx: Transaction, policy: Row, rule_ids: list[str]) -> None:
    if len(set(rule_ids)) < len(rule_ids) or len(rule_ids) > _MOST_RULES:
        raise InvalidInput(f"A policy holds each rule once, and at most {_MOST_RULES} of them.")
    tx.execute(entries.delete().where(entries.c.policy_id == policy["id"]))
    check_sharing(tx, "firewall_policy", policy, "firewall_rule", (tx.load("firewall_rule", id) for id in rule_ids))
    for position, rule_id in enumerate(rule_ids, start=1):
        tx.insert(entries, {"policy_id": policy["id"], "rule_id": rule_id, "position": position})
