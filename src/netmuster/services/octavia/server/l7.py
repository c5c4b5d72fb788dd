"""L7 policies, which say what a listener does with a request, and the rules that say which requests."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from sqlalchemy import bindparam, select

from netmuster.extensions.server import REQUIRED, InvalidInput, Row, Transaction, fixed, grouped, writable
from netmuster.extensions.server.values import Text, Uuid
from netmuster.services.octavia.server.fields import (
    COMMON,
    DESCRIPTION,
    NAME,
    Token,
    except_for,
    nested,
    number,
    optional,
    parts,
)
from netmuster.services.octavia.server.parts import Part, check_own_pool, delete_all, references
from netmuster.services.octavia.server.patterns import check_pattern
from netmuster.services.octavia.server.tables import policies, rules

_LAST = 2**31 - 1
_TARGETS = {
    "REDIRECT_TO_POOL": "redirect_pool_id",
    "REDIRECT_TO_URL": "redirect_url",
    "REDIRECT_PREFIX": "redirect_prefix",
}
_RULES = select(rules.c.l7policy_id, rules.c.id).order_by(rules.c.created_at, rules.c.id)
_POSITIONS = (
    select(*policies.c["id", "position"]).where(policies.c.listener_id == bindparam("listener")).order_by("position")
)


def _url(text: str) -> str:
    if not re.fullmatch(r"(?i:https?)://(?![/?#])[!#-;=?-\[\]_a-z~]+", text, re.ASCII):
        raise ValueError("expected an http or https URL, with spaces and other special characters percent-encoded")
    return text


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it cannot hold a line break or another control character")
    return text


def _as_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{3}", value) else value


_Url = Annotated[Text, AfterValidator(_url)]
_RuleType = Annotated[
    Literal[
        "HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE", "SSL_CONN_HAS_CERT", "SSL_VERIFY_RESULT", "SSL_DN_FIELD"
    ],
    except_for("SSL_CONN_HAS_CERT", "SSL_VERIFY_RESULT", "SSL_DN_FIELD"),
]


class Rules(Part):
    name, json_name = "l7rule", "rule"
    noun = "L7 rule"
    table = rules
    parent = whole = ("l7policy", "l7policy_id")
    path = "/lbaas/l7policies/{l7policy_id}/rules"
    attributes = (
        *COMMON,
        writable("type", _RuleType, REQUIRED),
        writable("compare_type", Literal["EQUAL_TO", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "REGEX"], REQUIRED),
        optional("key", Token | Literal[""], None, recorded=True),
        writable("value", Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_printable)], REQUIRED),
        optional("invert", bool, False),
    )

    def add(self, tx: Transaction, values: Row) -> Row:
        return tx.insert(rules, values | _key(values, values))

    def revised(self, tx: Transaction, row: Row, changes: Row) -> Row:
        return changes | _key(row | changes, changes)


def _key(rule: Row, given: Row) -> Row:
    """Checks the rule. One that changes to a type with no key loses the key that it had."""
    if rule["type"] == "FILE_TYPE" and rule["compare_type"] not in ("EQUAL_TO", "REGEX"):
        raise InvalidInput("A FILE_TYPE rule compares by EQUAL_TO or REGEX.")
    if rule["compare_type"] == "REGEX":
        check_pattern(rule["value"])
    needs_key = rule["type"] in ("HEADER", "COOKIE")
    if needs_key != bool(rule["key"] if needs_key else given.get("key")):
        raise InvalidInput(f"A {rule['type']} rule {'needs a' if needs_key else 'takes no'} key.")
    return {"key": rule["key"] if needs_key else None}


class Policies(Part):
    name, plural = "l7policy", "l7policies"
    noun = "L7 policy"
    table = policies
    whole = ("listener", "listener_id")
    attributes = (
        *COMMON,
        NAME,
        DESCRIPTION,
        fixed("listener_id", Uuid, REQUIRED),
        writable("action", Literal["REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL", "REDIRECT_PREFIX"], REQUIRED),
        optional("position", number(1, _LAST), _LAST),
        optional("redirect_pool_id", Uuid, None),
        optional("redirect_url", _Url, None, recorded=True),
        optional("redirect_prefix", _Url, None, recorded=True),
        optional("redirect_http_code", Annotated[Literal[301, 302, 303, 307, 308], BeforeValidator(_as_number)], None),
        parts("rules", nested("Rule", Rules.attributes)),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = grouped(tx, _RULES, [row["id"] for row in rows])
        for row in rows:
            row["rules"] = references(held[row["id"]])

    def add(self, tx: Transaction, values: Row) -> Row:
        position = _make_room(tx, values, values["position"])
        policy = tx.insert(policies, values | _outcome(tx, values, values) | {"position": position})
        for rule in values.get("rules", ()):
            tx.create(Rules.name, rule | {"l7policy_id": policy["id"]})
        return policy

    def revised(self, tx: Transaction, row: Row, changes: Row) -> Row:
        moved = {"position": _make_room(tx, row, changes["position"])} if "position" in changes else {}
        return changes | _outcome(tx, row | changes, changes) | moved

    def discard(self, tx: Transaction, row: Row) -> None:
        delete_policy(tx, row)
        _make_room(tx, row, _LAST)


def delete_policy(tx: Transaction, row: Row) -> None:
    delete_all(tx, rules, l7policy_id=row["id"])
    tx.delete(policies, row)


def _make_room(tx: Transaction, policy: Row, position: int) -> int:
    """Numbers the listener's other policies from 1, around that position. Returns it, or the last if it is beyond."""
    found = tx.rows(_POSITIONS, listener=policy["listener_id"])
    others = [each for each in found if each["id"] != policy.get("id")]
    for n, other in enumerate(others, start=1):
        if other["position"] != n + (n >= position):
            tx.update(policies, other, {"position": n + (n >= position)})
    return min(position, len(others) + 1)


def _outcome(tx: Transaction, policy: Row, given: Row) -> Row:
    """Its action, with the one target that goes with that. A new target with no action brings its own."""
    named = [action for action, key in _TARGETS.items() if given.get(key)]
    action = given.get("action") or next(iter(named), policy["action"])
    if stray := [_TARGETS[each] for each in named if each != action]:
        raise InvalidInput(f"The action {action} takes no {stray[0]}.")
    if action in _TARGETS and not policy[_TARGETS[action]]:
        raise InvalidInput(f"The action {action} needs {_TARGETS[action]}.")
    redirects = action in ("REDIRECT_TO_URL", "REDIRECT_PREFIX")
    if given.get("redirect_http_code") and not redirects:
        raise InvalidInput(f"The action {action} takes no redirect_http_code.")
    targets = {key: policy[key] if each == action else None for each, key in _TARGETS.items()}
    check_own_pool(tx, policy["loadbalancer_id"], targets["redirect_pool_id"])
    return targets | {
        "action": action,
        "redirect_http_code": (policy["redirect_http_code"] or 302) if redirects else None,
    }
