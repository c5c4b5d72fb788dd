"""A port requires the hosts' filter unless its groups together allow everything."""

from collections.abc import Iterable
from functools import partial, reduce
from operator import or_

from sqlalchemy import bindparam, select

from netmuster.extensions.server import Loop, Row, Store, Transaction, grouped
from netmuster.services.security_groups.model import REQUIREMENT
from netmuster.services.security_groups.server.matching import ALL_WAYS
from netmuster.services.security_groups.server.tables import groups, members, reviews

# A request does this many and the leader the rest, or a group with enough ports could never be narrowed.
PORTS_AT_ONCE = 1000

_NEXT_PORTS = (
    select(members.c.port_id)
    .where(members.c.security_group_id == bindparam("group"), members.c.port_id > bindparam("after"))
    .order_by(members.c.port_id)
    .limit(bindparam("most"))
)
_WAYS = select(members.c.port_id, groups.c.open_ways).join_from(members, groups)


def is_needed(open_ways: Iterable[int]) -> bool:
    return reduce(or_, open_ways, 0) != ALL_WAYS


def extensions_of(port: Row, is_required: bool) -> list[str]:
    others = set(port.get("required_extensions", ())) - {REQUIREMENT}
    return sorted(others | {REQUIREMENT} if is_required else others)


def review(tx: Transaction, group_id: str, after: str = "") -> None:
    """For a group that has opened or closed a way."""
    ports, ids = tx.table("port"), tx.values(_NEXT_PORTS, group=group_id, after=after, most=PORTS_AT_ONCE)
    guests = select(ports.c.id, ports.c.required_extensions).where(ports.c.work_id.is_(None))
    ways, required = grouped(tx, _WAYS, ids), grouped(tx, guests, ids)
    for id, (extensions,) in required.items():
        if (REQUIREMENT in extensions) != is_needed(ways[id]):
            tx.require_extension(id, REQUIREMENT, is_needed(ways[id]))
    tx.delete(reviews, {"id": group_id})
    if len(ids) == PORTS_AT_ONCE:
        tx.insert(reviews, {"id": group_id, "last_port_id": ids[-1]})


def _go_on(tx: Transaction, group_id: str) -> None:
    if begun := tx.first(reviews, id=group_id):
        review(tx, group_id, begun["last_port_id"])


def _finish_reviews(store: Store) -> None:
    while waiting := store.read(lambda tx: tx.find(reviews)):
        for begun in waiting:
            store.write(partial(_go_on, group_id=begun["id"]))


LOOP = Loop("security group reviews", _finish_reviews, interval=1)
