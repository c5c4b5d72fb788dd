"""What a forwarding may not share with others, and how many a router takes."""

from functools import cache
from typing import Any

from sqlalchemy import Select, Table, bindparam, func, select

from netmuster.extensions.server import Conflict, Row, Transaction
from netmuster.services.port_forwarding.server.port_ranges import bad_request
from netmuster.services.port_forwarding.server.tables import forwardings

MOST_ENTRIES = 4096  # On one router. Each is an element of an nftables map, on its host and on its standby's.
_IS_ANOTHER = forwardings.c.id != bindparam("id")
# By side, the columns that say whose ports they are.
_HOLDERS = {"external": ("floatingip_id",), "internal": ("internal_port_id", "internal_ip_address")}


def check_ports_are_free(tx: Transaction, row: Row) -> None:
    for side, holder in _HOLDERS.items():
        keys = ("id", "protocol", f"{side}_first", f"{side}_last", *holder)
        for taken in tx.values(_first_overlap(side), **{key: row[key] for key in keys}):
            port = max(taken, row[f"{side}_first"])
            raise bad_request(f"Another port forwarding already has the {side} {row['protocol']} port {port}")


def check_room(tx: Transaction, row: Row, router_id: str) -> None:
    (used,) = tx.values(_entries_on_router(tx.table("floatingip")), id=row["id"], router_id=router_id)
    if (used or 0) + row["entries"] > MOST_ENTRIES:
        raise Conflict(
            "PortForwardingsExhausted",
            f"A router forwards at most {MOST_ENTRIES} ports, where a range that keeps its numbers counts as one. "
            f"Router {router_id} has {used or 0}, and this forwarding needs {row['entries']}.",
        )


@cache
def _first_overlap(side: str) -> Select[*tuple[Any, ...]]:
    first, last = forwardings.c[f"{side}_first"], forwardings.c[f"{side}_last"]
    same = (forwardings.c[key] == bindparam(key) for key in ("protocol", *_HOLDERS[side]))
    overlaps = first <= bindparam(last.name), last >= bindparam(first.name)
    return select(first).where(*same, *overlaps, _IS_ANOTHER).order_by(first).limit(1)


@cache
def _entries_on_router(floating_ips: Table) -> Select[*tuple[Any, ...]]:
    on_router = select(floating_ips.c.id).where(floating_ips.c.router_id == bindparam("router_id"))
    return select(func.sum(forwardings.c.entries)).where(forwardings.c.floatingip_id.in_(on_router), _IS_ANOTHER)
