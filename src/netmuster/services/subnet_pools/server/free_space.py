"""A pool's free addresses. Each step is a look-up in an index, however many subnets the pool has."""

from sqlalchemy import bindparam

from netmuster.extensions.server import Row, Transaction
from netmuster.services.subnet_pools.server.spans import blocks, host_bits
from netmuster.services.subnet_pools.server.tables import gaps, stored

_ONE = gaps.select().where(gaps.c.pool_id == bindparam("pool")).limit(1)
_TIGHTEST = _ONE.where(gaps.c.room >= bindparam("bits")).order_by(gaps.c.room, gaps.c.start)
_LAST_FROM = _ONE.where(gaps.c.start <= bindparam("address")).order_by(gaps.c.start.desc())


def find(tx: Transaction, pool_id: str, bits: int) -> range | None:
    """A free block with so many host bits. It comes from a tight place, which keeps large blocks whole."""
    for gap in tx.rows(_TIGHTEST, pool=pool_id, bits=bits):
        start = min((block for block in blocks(_span(gap)) if host_bits(block) >= bits), key=host_bits).start
        return range(start, start + 2**bits)
    return None


def take(tx: Transaction, pool_id: str, span: range) -> bool:
    """False, and nothing is taken, unless all of it is free."""
    for gap in tx.rows(_LAST_FROM, pool=pool_id, address=stored(span.start)):
        if span.stop <= (free := _span(gap)).stop:
            tx.delete(gaps, gap)
            _record(tx, pool_id, range(free.start, span.start))
            _record(tx, pool_id, range(span.stop, free.stop))
            return True
    return False


def give(tx: Transaction, pool_id: str, span: range) -> None:
    """None of it may be free already."""
    for gap in tx.find(gaps, pool_id=pool_id, start=stored(span.stop)):
        span = range(span.start, _span(gap).stop)
        tx.delete(gaps, gap)
    for gap in tx.rows(_LAST_FROM, pool=pool_id, address=stored(span.start)):
        if _span(gap).stop == span.start:
            span = range(_span(gap).start, span.stop)
            tx.delete(gaps, gap)
    _record(tx, pool_id, span)


def _span(gap: Row) -> range:
    return range(int(gap["start"]), int(gap["stop"]))


def _record(tx: Transaction, pool_id: str, span: range) -> None:
    if span:
        room = max(map(host_bits, blocks(span)))
        tx.insert(gaps, {"pool_id": pool_id, "start": stored(span.start), "stop": stored(span.stop), "room": room})
