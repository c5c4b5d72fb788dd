"""A pool's prefixes: which it may have, and the routes that add and remove some."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from netmuster.extensions.server import Access, BadRequest, Call, InvalidInput, Route, Row, Transaction, check_for_ports
from netmuster.extensions.server.values import Body, Cidr
from netmuster.services.subnet_pools.server import free_space, membership
from netmuster.services.subnet_pools.server.spans import blocks, cidr_of, merged, span_of, without
from netmuster.services.subnet_pools.server.tables import pools

MOST = 256
Prefixes = Annotated[list[Cidr], Field(min_length=1, max_length=MOST)]


class PrefixesRequest(Body):
    prefixes: Prefixes


def version_of(cidr: str) -> int:
    return 6 if ":" in cidr else 4


def spans_of(version: int, prefixes: Iterable[str]) -> list[range]:
    for prefix in prefixes:
        if version_of(prefix) != version:
            raise BadRequest("PrefixVersionMismatch", f"{prefix} is not IPv{version}, as the subnet pool is.")
    return merged(map(span_of, prefixes))


def compact(version: int, spans: Iterable[range]) -> list[str]:
    """The fewest prefixes that hold just these addresses, if a pool may have them."""
    found = [block for span in merged(spans) for block in blocks(span)]
    if len(found) > MOST:
        raise InvalidInput(f"A subnet pool may have at most {MOST} prefixes, and this one would have {len(found)}.")
    for block in found:  # Or the pool would keep offering what no subnet may have.
        check_for_ports(cidr_of(version, block), version, block)
    return [cidr_of(version, block) for block in found]


def on_pool_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Keeps the free space, and the claims on a scope, in step with a pool."""
    pool = after or before
    assert pool
    old, new = ([span_of(prefix) for prefix in row["prefixes"]] if row else [] for row in (before, after))
    for span in without(old, new):
        if not free_space.take(tx, pool["id"], span):
            first = cidr_of(pool["ip_version"], next(blocks(span)))
            raise BadRequest(
                "IllegalSubnetPoolPrefixUpdate", f"Subnets still use some of the addresses to remove, from {first} on."
            )
    for span in without(new, old):
        free_space.give(tx, pool["id"], span)
    if not (before and after) or old != new or before["address_scope_id"] != after["address_scope_id"]:
        membership.claim(tx, pool, new)


def prefix_routes() -> list[Route]:
    return [
        Route("PUT", f"/subnetpools/{{id}}/{action}", handler, Access.MEMBER, summary, body=PrefixesRequest)
        for action, handler, summary in (
            ("add_prefixes", _add, "Add prefixes to a subnet pool"),
            ("remove_prefixes", _remove, "Remove unused prefixes from a subnet pool"),
        )
    ]


def _add(call: Call) -> Row:
    pool = call.load_to_change("subnetpool")
    pool = call.tx.change("subnetpool", pool["id"], {"prefixes": pool["prefixes"] + call.body.prefixes})
    return {"prefixes": pool["prefixes"]}


def _remove(call: Call) -> Row:
    pool = call.load_to_change("subnetpool")
    version = pool["ip_version"]
    kept = compact(version, without(spans_of(version, pool["prefixes"]), spans_of(version, call.body.prefixes)))
    call.tx.update(pools, pool, {"prefixes": kept})
    return {"prefixes": kept}
