"""What ports ask of Placement, and keeping what a scheduler has booked for them in step with their minimums.

A scheduler such as Nova's books under the port's `device_id`, and names the provider in its `binding:profile`.
"""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, select

from netmuster.extensions.server import Conflict, Row, Transaction, grouped
from netmuster.services.placement.model import BANDWIDTH, Rebooking
from netmuster.services.qos.server.tables import bindings, minimums

PROFILE = "binding:profile"

Minimums = Sequence[Any]  # Each is a rule's id, its direction and its rate.

_BOUND = select(bindings.c.id, bindings.c.policy_id)
_MINIMUMS = (
    select(*minimums.c["qos_policy_id", "id", "direction", "min_kbps"])
    .where(minimums.c.min_kbps > 0)
    .order_by(minimums.c.direction)
)
_REFUSED = "QosPlacementAllocationUpdateConflict"


def policy_ids(tx: Transaction, ids: list[str]) -> Mapping[str, str]:
    """By port or network."""
    return {id: found[0] for id, found in grouped(tx, _BOUND, ids).items()}


def minimums_of(tx: Transaction, policies: Sequence[str]) -> Mapping[str, Minimums]:
    return grouped(tx, _MINIMUMS, policies)


def group_id(port_id: str, rules: Minimums) -> str:
    return str(uuid.uuid5(uuid.UUID(port_id), ":".join(id for id, *_ in rules)))


def amounts(rules: Minimums) -> dict[str, int]:
    return {BANDWIDTH[direction]: kbps for _, direction, kbps in rules}


def under_policy(tx: Transaction, policy_id: str) -> ColumnElement[bool]:
    ports, users = tx.table("port"), select(bindings.c.id).where(bindings.c.policy_id == policy_id)
    return ports.c.id.in_(users) | ports.c.network_id.in_(users)


@contextmanager
def kept_in_step(tx: Transaction, affected: ColumnElement[bool]) -> Iterator[None]:
    """Around a change that may alter the minimums of these ports."""
    ports = tx.table("port")
    consumers = select(ports.c.device_id).where(affected, ports.c.device_id != "", ports.c.work_id.is_(None))
    # A consumer's ports on one provider share one figure there, so its other ports count too.
    candidates = select(*ports.c["id", "network_id", "device_id", PROFILE]).where(ports.c.device_id.in_(consumers))
    booked = [port for port in tx.rows(candidates.order_by(ports.c.id)) if "allocation" in port[PROFILE]]
    before = _minimums_by_port(tx, booked)
    yield
    after = _minimums_by_port(tx, booked)
    totals: dict[tuple[str, str], tuple[Counter[str], Counter[str]]] = {}
    for port in booked:
        old, new = before[port["id"]], after[port["id"]]
        if provider := _provider(port):
            was, will_be = totals.setdefault((port["device_id"], provider), (Counter(), Counter()))
            # With a provider and no minimum so far, whoever named the provider may have booked the new one already.
            was.update(amounts(old or new))
            will_be.update(amounts(new))
        elif new and amounts(new) != amounts(old):
            raise Conflict(
                _REFUSED,
                f"The allocation of port {port['id']} names no provider to book this minimum on. "
                "Detach the port from its server, change it, and attach it again.",
            )
        if provider and old != new:
            allocation = {group_id(port["id"], new): provider} if new else {}
            tx.update(ports, port, {PROFILE: port[PROFILE] | {"allocation": allocation}})
    changed = {(port["device_id"], _provider(port)) for port in booked if _differ(before, after, port["id"])}
    for share in filter(changed.__contains__, totals):
        tx.propose(Rebooking(*share, *totals[share]))


def keep_consumer(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches ports. Under another `device_id`, a port would leave its booking behind, or alter someone else's."""
    is_moved = before and after and before["device_id"] != after["device_id"]
    if after and is_moved and "allocation" in after[PROFILE] and not tx.caller.is_admin:
        raise Conflict(_REFUSED, f"Port {after['id']} has bandwidth booked in Placement under its device_id.")


def _differ(before: Mapping[str, Minimums], after: Mapping[str, Minimums], id: str) -> bool:
    return amounts(before[id]) != amounts(after[id])


def _minimums_by_port(tx: Transaction, ports: list[Row]) -> dict[str, Minimums]:
    bound = policy_ids(tx, [port[key] for port in ports for key in ("id", "network_id")])
    rules = minimums_of(tx, list(bound.values()))
    return {port["id"]: rules.get(bound.get(port["id"]) or bound.get(port["network_id"], ""), []) for port in ports}


def _provider(port: Row) -> str | None:
    """A port has one request group. Schedulers that know of no groups give the provider's id alone."""
    allocation = port[PROFILE]["allocation"]
    named = list(allocation.values()) if isinstance(allocation, dict) else [allocation]
    return named[0] if len(named) == 1 and isinstance(named[0], str) else None
