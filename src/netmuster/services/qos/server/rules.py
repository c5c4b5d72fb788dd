"""The rules of a policy, and the list of their types."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from netmuster.extensions.server import (
    REQUIRED,
    Attribute,
    Audience,
    Call,
    Computed,
    Conflict,
    NotFound,
    Permissions,
    Resource,
    Row,
    Transaction,
    fixed,
    writable,
)
from netmuster.extensions.server.values import NOT_BOOLEAN, Label, Uuid
from netmuster.services.qos.server.bookings import kept_in_step, under_policy
from netmuster.services.qos.server.tables import limits, marks, minimums, policies

_MOST_KBPS = 2**31 - 1
_DSCP_MARKS = [0, *range(8, 41, 2), 44, 46, 48, 56]


def _standard_mark(mark: int) -> int:
    if mark not in _DSCP_MARKS:
        raise ValueError(f"{mark} is not one of {', '.join(map(str, _DSCP_MARKS))}")
    return mark


Kbps = Annotated[int, Field(ge=0, le=_MOST_KBPS), NOT_BOOLEAN]

_DIRECTION = writable("direction", Literal["egress", "ingress"], "egress")
# Clients send an owner, but a rule's is that of its policy.
_COMMON = (
    Attribute("id", Uuid),
    Attribute("qos_policy_id", Uuid),
    fixed("project_id", Label),
    fixed("tenant_id", Label),
)


class _Rules(Resource):
    parent = ("policy", "qos_policy_id")
    only_admins_write = True
    permissions = Permissions(see=[who.of("policy", "qos_policy_id") for who in (Audience.OWNER, Audience.SHARED)])

    @property
    def path(self) -> str:
        return f"/qos/policies/{{qos_policy_id}}/{self.plural}"

    def not_found(self, id: str) -> NotFound:
        return NotFound("QosRuleNotFound", f"QoS rule {id} could not be found in this policy.")

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            row["project_id"] = row["tenant_id"] = tx.get(policies, row["qos_policy_id"])["project_id"]

    def create(self, tx: Transaction, values: Row) -> Row:
        self._check_only_one(tx, values)
        return self._changed(tx, tx.insert(self.table, values))

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        self._check_only_one(tx, row | changes)
        self._changed(tx, tx.update(self.table, row, changes))

    def delete(self, tx: Transaction, row: Row) -> None:
        tx.delete(self.table, row)
        self._changed(tx, row)

    def _check_only_one(self, tx: Transaction, rule: Row) -> None:
        alike = {key: rule[key] for key in ("qos_policy_id", "direction") if key in rule}
        for other in tx.find(self.table, **alike):
            if other["id"] != rule.get("id"):
                raise Conflict("QoSRulesConflict", f"The policy already has such a rule: {other['id']}.")

    def _changed(self, tx: Transaction, rule: Row) -> Row:
        policy_id = rule["qos_policy_id"]
        for minimum in tx.find(minimums, qos_policy_id=policy_id):
            limit = tx.first(limits, qos_policy_id=policy_id, direction=minimum["direction"])
            if limit and 0 < limit["max_kbps"] < minimum["min_kbps"]:
                message = f"The minimum of {minimum['min_kbps']} kbps is above the limit of {limit['max_kbps']} kbps."
                raise Conflict("QoSRuleParameterConflict", message)
        tx.touch(policies, policy_id)
        return rule


class Limits(_Rules):
    name = "bandwidth_limit_rule"
    table = limits
    attributes = (*_COMMON, _DIRECTION, writable("max_kbps", Kbps, REQUIRED), writable("max_burst_kbps", Kbps, 0))


class Minimums(_Rules):
    name = "minimum_bandwidth_rule"
    table = minimums
    attributes = (*_COMMON, _DIRECTION, writable("min_kbps", Kbps, REQUIRED))

    def create(self, tx: Transaction, values: Row) -> Row:
        with kept_in_step(tx, under_policy(tx, values["qos_policy_id"])):
            return super().create(tx, values)

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        with kept_in_step(tx, under_policy(tx, row["qos_policy_id"])):
            super().update(tx, row, changes)

    def delete(self, tx: Transaction, row: Row) -> None:
        with kept_in_step(tx, under_policy(tx, row["qos_policy_id"])):
            super().delete(tx, row)


class Marks(_Rules):
    name = "dscp_marking_rule"
    table = marks
    attributes = (
        *_COMMON,
        writable("dscp_mark", Annotated[int, AfterValidator(_standard_mark), NOT_BOOLEAN], REQUIRED),
    )


_RANGE = {"parameter_type": "range", "parameter_values": {"start": 0, "end": _MOST_KBPS}}
_DIRECTIONS = {"parameter_type": "choices", "parameter_values": ["egress", "ingress"]}
_PARAMETERS: dict[str, dict[str, Row]] = {
    "bandwidth_limit": {"max_kbps": _RANGE, "max_burst_kbps": _RANGE, "direction": _DIRECTIONS},
    "dscp_marking": {"dscp_mark": {"parameter_type": "choices", "parameter_values": _DSCP_MARKS}},
    "minimum_bandwidth": {"min_kbps": _RANGE, "direction": _DIRECTIONS},
}


class RuleTypes(Computed):
    name = "rule_type"
    path = "/qos/rule-types"
    flags = ("all_supported", "all_rules")
    operations = frozenset({"list"})
    attributes = (Attribute("type"),)

    def everything(self, tx: Transaction) -> list[Row]:
        return [{"type": type} for type in _PARAMETERS]

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)


def show_rule_type(call: Call) -> Row:
    if (type := call.path["type"]) not in _PARAMETERS:
        raise NotFound("RuleTypeNotFound", f"There is no rule type {type}. There are {', '.join(_PARAMETERS)}.")
    supported = [{"parameter_name": name, **values} for name, values in _PARAMETERS[type].items()]
    return {"rule_type": {"type": type, "drivers": [{"name": "linuxbridge", "supported_parameters": supported}]}}
