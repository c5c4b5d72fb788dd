"""What a forwarding may not share with others, and how many a router takes."""

from functools import cache
from typing import Any

from sqlalchemy import Select, Table, bindparam, func, select

from netmuster.extensions.server import Conflict, Row, Transaction
from netmuster.services.port_forwarding.server.port_ranges import bad_request
from netmuster.services.port_forwarding.server.tables import forwardings

# On one router. Each is an element of an nftables map, on its host and on its standby's.
MOST_ENTRIES = 4096  # For the router's own project, whatever others have.
MOST_OF_A_GUEST, MOST_OF_ALL_GUESTS = 256, 1024  # For other projects, which reach it through a shared network.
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
    floating_ips = tx.table("floatingip")
    found = tx.rows(_entries_on_router(floating_ips), id=row["id"], router_id=router_id)
    used = {each["project_id"]: each["entries"] for each in found}
    project_id = tx.get(floating_ips, row["floatingip_id"])["project_id"]
    owner = tx.get(tx.table("router"), router_id)["project_id"]
    if project_id == owner:
        budgets = [("its own project", MOST_ENTRIES, used.get(owner, 0))]
    else:
        budgets = [
            ("each other project than its own", MOST_OF_A_GUEST, used.get(project_id, 0)),
            ("all other projects together", MOST_OF_ALL_GUESTS, sum(used.values()) - used.get(owner, 0)),
        ]
    for whom, most, has in budgets:
        if has + row["entries"] > most:
            raise Conflict(
                "PortForwardingsExhausted",
                f"A router forwards at most {most} ports for {whom}, where a range that keeps its numbers counts as "
                f"one. Router {router_id} has {has}, and this forwarding needs {row['entries']}.",
            )


@cache
def _first_overlap(side: str) -> Select[*tuple[Any, ...]]:
    first, last = forwardings.c[f"{side}_first"], forwardings.c[f"{side}_last"]
    same = (forwardings.c[key] == bindparam(key) for key in ("protocol", *_HOLDERS[side]))
    overlaps = first <= bindparam(last.name), last >= bindparam(first.name)
    return select(first).where(*same, *overlaps, _IS_ANOTHER).order_by(first).limit(1)


@cache
def _entries_on_router(floating_ips: Table) -> Select[*tuple[Any, ...]]:
    return (
        select(floating_ips.c.project_id, func.sum(forwardings.c.entries).label("entries"))
        .join_from(floating_ips, forwardings, forwardings.c.floatingip_id == floating_ips.c.id)
        .where(floating_ips.c.router_id == bindparam("router_id"), _IS_ANOTHER)
        .group_by(floating_ips.c.project_id)
    )
