"""Gives a subnet its addresses from a pool, and takes them back."""

from ipaddress import ip_address, ip_network

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server import BadRequest, Conflict, InvalidInput, Row, Transaction
from netmuster.services.subnet_pools.server import free_space
from netmuster.services.subnet_pools.server.spans import BITS, cidr_of, span_of, spell, without
from netmuster.services.subnet_pools.server.tables import allocations

_QUOTA_UNITS = {4: (1, "addresses"), 6: (2**64, "/64 networks")}
_SIZE_ADVICE = (
    " That is its default size. Ask for a smaller subnet with prefixlen (--prefix-length),"
    " or raise the pool's default_prefixlen."
)
_USAGE = (
    select(allocations.c.prefixlen, func.count().label("subnets"))
    .where(allocations.c.pool_id == bindparam("pool"), allocations.c.project_id == bindparam("project"))
    .group_by(allocations.c.prefixlen)
)


def allocate(tx: Transaction, pool: Row, subnet: Row, length: int | None) -> Row:
    """Returns the values that the subnet gets by it."""
    version, named = pool["ip_version"], subnet.get("cidr") or subnet.get("gateway_ip")
    if named and ip_network(named).version != version:
        raise InvalidInput(f"{named} is not IPv{version}, as the subnet pool is.")
    is_sized = bool(length or subnet.get("cidr"))
    length = _checked_length(pool, subnet.get("cidr"), length)
    _check_quota(tx, pool, subnet["project_id"], length)
    bits = BITS[version] - length
    # A CIDR or a gateway says where it must be, unless that is in the block at zero, which stands for any.
    start = span_of(named).start >> bits << bits if named else 0
    block = range(start, start + 2**bits) if start else free_space.find(tx, pool["id"], bits)
    if block is None:
        advice = "" if is_sized else _SIZE_ADVICE
        raise Conflict("SubnetAllocationError", f"Subnet pool {pool['id']} has no free /{length}.{advice}")
    cidr = cidr_of(version, block)
    if not free_space.take(tx, pool["id"], block):
        if any(without([block], map(span_of, pool["prefixes"]))):
            raise BadRequest("SubnetAllocationError", f"{cidr} is not within the prefixes of subnet pool {pool['id']}.")
        raise Conflict("SubnetAllocationError", f"{cidr} overlaps another subnet of subnet pool {pool['id']}.")
    owner = {key: subnet[key] for key in ("id", "project_id", "network_id")}
    tx.insert(allocations, owner | {"pool_id": pool["id"], "prefixlen": length})
    return {"cidr": cidr} | ({} if start else _moved_into(block, subnet))


def on_subnet_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None and (allocation := tx.first(allocations, id=before["id"])):
        tx.delete(allocations, allocation)
        free_space.give(tx, allocation["pool_id"], span_of(before["cidr"]))


def _checked_length(pool: Row, cidr: str | None, asked: int | None) -> int:
    if cidr and asked:
        raise InvalidInput("Give cidr or prefixlen, and not both.")
    length: int = ip_network(cidr).prefixlen if cidr else asked or pool["default_prefixlen"]
    least, most = pool["min_prefixlen"], pool["max_prefixlen"]
    if not least <= length <= most:
        raise BadRequest(
            f"{'Min' if length < least else 'Max'}PrefixSubnetAllocationError",
            f"Subnet pool {pool['id']} gives prefix lengths from {least} to {most}, and not {length}.",
        )
    return length


def _check_quota(tx: Transaction, pool: Row, project_id: str, length: int) -> None:
    if not (quota := pool["default_quota"]):
        return
    bits, (unit, units) = BITS[pool["ip_version"]], _QUOTA_UNITS[pool["ip_version"]]
    usage = tx.rows(_USAGE, pool=pool["id"], project=project_id)
    if 2 ** (bits - length) + sum(each["subnets"] << bits - each["prefixlen"] for each in usage) > quota * unit:
        raise Conflict(
            "SubnetPoolQuotaExceeded",
            f"A project may have {quota} {units} of subnet pool {pool['id']}, and a /{length} would exceed that.",
        )


def _moved_into(block: range, subnet: Row) -> Row:
    """Where the pool chooses the block, the request's addresses count from its start: 0.0.0.1 is the first."""
    version = subnet["ip_version"]

    def moved(text: str) -> str:
        offset = ip_address(text)
        if offset.version != version or block.start + int(offset) not in block:
            raise InvalidInput(f"{text} needs a cidr. Without one, give an offset such as {spell(version, 1)}.")
        return spell(version, block.start + int(offset))

    values: Row = {}
    if subnet.get("gateway_ip"):
        values["gateway_ip"] = moved(subnet["gateway_ip"])
    if "allocation_pools" in subnet:
        values["allocation_pools"] = [{end: moved(each[end]) for end in each} for each in subnet["allocation_pools"]]
    return values
