"""Which groups a port is in."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, ClassVar

from pydantic import AfterValidator
from sqlalchemy import ColumnElement, literal_column, select

from netmuster.extensions.server import (
    Conflict,
    ExtraFields,
    Filter,
    InvalidInput,
    Row,
    Transaction,
    grouped,
    is_service_port,
    writable,
)
from netmuster.extensions.server.values import NULL_IS_EMPTY, Uuid, check_unique
from netmuster.services.security_groups.model import REQUIREMENT
from netmuster.services.security_groups.server import new_groups, requirement
from netmuster.services.security_groups.server.tables import filtered_ports, groups, members

MOST_GROUPS = 16
REPEATED = ("fixed_ips", "allowed_address_pairs")

_KEY, _ENABLED = "security_groups", "port_security_enabled"
_GROUP_IDS = select(filtered_ports.c.id, filtered_ports.c.group_ids)


def _few_and_distinct(ids: list[str]) -> list[str]:
    if len(ids) > MOST_GROUPS:
        raise InvalidInput(f"A port may be in at most {MOST_GROUPS} security groups, not {len(ids)}.")
    check_unique(_KEY, ids)
    return ids


def _in_any_of(ids: list[str]) -> ColumnElement[bool]:
    """Or names, which is what `openstack port list --security-group` sends if it is given one."""
    named = select(groups.c.id).where(groups.c.id.in_([id.lower() for id in ids]) | groups.c.name.in_(ids))
    return literal_column("ports.id").in_(select(members.c.port_id).where(members.c.security_group_id.in_(named)))


class PortFields(ExtraFields):
    resource = "port"
    outlasts_deletion = True
    attributes = (writable(_KEY, Annotated[list[Uuid], NULL_IS_EMPTY, AfterValidator(_few_and_distinct)]),)
    filters: ClassVar[dict[str, Filter]] = {_KEY: _in_any_of}

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        held = grouped(tx, _GROUP_IDS, [row["id"] for row in rows if takes_groups(tx, row)])
        for row in rows:
            row[_KEY] = next(iter(held[row["id"]]), [])

    def columns(self, tx: Transaction, row: Row | None, given: Row) -> Row:
        """Left among the port's values for `choose_groups`, which also needs the others."""
        return given


def takes_groups(tx: Transaction, port: Row) -> bool:
    return tx.registry.service_ports.kind_of(port).takes_security_groups if is_service_port(port) else port[_ENABLED]


@contextmanager
def choose_groups(tx: Transaction, before: Row | None, given: Row | None) -> Iterator[None]:
    """Guards ports. The requirement goes into the port's own write, so that the port has one revision for all."""
    if given is None or (before and not given.keys() & {_KEY, _ENABLED}):
        yield
        return
    asked = given.pop(_KEY, None)
    port = before | given if before else _foreseen(tx, given)
    if asked and not takes_groups(tx, port):
        raise _takes_none(port)
    if not (takes_groups(tx, port) or before):
        yield
        return
    held = _held(tx, before) if before else []
    if asked is None and held and not takes_groups(tx, port):
        raise Conflict(
            "PortSecurityPortHasSecurityGroup",
            f"Port {port['id']} is in security groups. Take it out of them to turn port security off.",
        )
    if asked is None and before is None and not is_service_port(port):
        chosen = [new_groups.default_of(tx, port["project_id"])]
    else:
        chosen = _load(tx, held if asked is None else asked, held)
    given["required_extensions"] = requirement.extensions_of(port, _requires_filter(port, chosen))
    yield
    port = tx.get(tx.table("port"), port["id"])
    if before is None:
        enrol(tx, port, chosen)
    elif held != sorted(group["id"] for group in chosen) or takes_groups(tx, port) != takes_groups(tx, before):
        tx.delete(filtered_ports, port)
        if takes_groups(tx, port):
            enrol(tx, port, chosen)
        if port["revision_number"] == before["revision_number"]:
            tx.touch(tx.table("port"), port["id"])


def _foreseen(tx: Transaction, given: Row) -> Row:
    """Enough of a port that is about to be made."""
    given.setdefault("id", str(uuid.uuid4()))
    port = {"work_id": None, _ENABLED: False} | given
    if _ENABLED not in given and not is_service_port(port):
        port[_ENABLED] = tx.load("network", given["network_id"])[_ENABLED]
    return port


def _takes_none(port: Row) -> InvalidInput:
    if is_service_port(port):
        return InvalidInput(f"Security groups are for guests' ports, and this one belongs to {port['device_owner']}.")
    return InvalidInput("PortSecurityAndIPRequiredForSecurityGroups", f"{_KEY} needs {_ENABLED}.")


def _requires_filter(port: Row, chosen: list[Row]) -> bool:
    is_on_bridge = port[_ENABLED] and not is_service_port(port)
    return is_on_bridge and requirement.is_needed(group["open_ways"] for group in chosen)


def _held(tx: Transaction, port: Row) -> list[str]:
    return list((tx.first(filtered_ports, id=port["id"]) or {}).get("group_ids", ()))


def _load(tx: Transaction, ids: list[str], held: list[str]) -> list[Row]:
    """A port may stay in a group that an administrator put it in, and that the caller cannot see."""
    chosen = [tx.get(groups, id) if id in held else tx.load("security_group", id) for id in ids]
    if len({group["stateful"] for group in chosen}) > 1:
        raise Conflict("SecurityGroupConflict", "A port's security groups must be all stateful or all stateless.")
    return chosen


def enrol(tx: Transaction, port: Row, chosen: list[Row]) -> None:
    ids = sorted(group["id"] for group in chosen)
    foreign = sorted(group["id"] for group in chosen if group["project_id"] != port["project_id"])
    own = {key: port[key] for key in ("id", *REPEATED)}
    tx.insert(filtered_ports, own | {"group_ids": ids, "foreign_group_ids": foreign})
    for id in ids:
        tx.insert(members, {"security_group_id": id, "port_id": port["id"]})


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before is None:
        return
    if after is None:
        if _is_enrolled(tx, before):
            tx.delete(filtered_ports, before)
    elif is_service_port(after) != is_service_port(before):
        _change_hands(tx, after)
    elif any(before[key] != after[key] for key in REPEATED) and _is_enrolled(tx, after):
        tx.update(filtered_ports, after, {key: after[key] for key in REPEATED})


def _is_enrolled(tx: Transaction, port: Row) -> bool:
    return bool(tx.find(filtered_ports, id=port["id"]))


def _change_hands(tx: Transaction, port: Row) -> None:
    """It has been adopted by a service, or given back. It keeps its groups if it can have any."""
    chosen = [tx.get(groups, id) for id in _held(tx, port)]
    if _is_enrolled(tx, port):
        tx.delete(filtered_ports, port)
    if takes_groups(tx, port):
        enrol(tx, port, chosen)
    tx.require_extension(port["id"], REQUIREMENT, _requires_filter(port, chosen))
