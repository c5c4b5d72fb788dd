"""A host answers for its failures, but for those of work that fails everywhere."""

from collections.abc import Container

from sqlalchemy import select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store.tables import troubles

_BROKEN = select(troubles.c.id, troubles.c.blame).where(troubles.c.blame.is_not(None)).order_by(troubles.c.id)


def broken_work(tx: Transaction) -> dict[str, str]:
    """By id, how it fails."""
    return {row["id"]: row["blame"] for row in tx.rows(_BROKEN)}


def answered_for(condition: Row, broken: Container[str]) -> Row:
    """A host's condition, with the failures that are its own counted in, and the others left out."""
    own = [each for each in condition.get("failures", ()) if each["work_id"] not in broken]
    extensions = {*condition.get("failing_extensions", ()), *(each["extension"] for each in own if each["extension"])}
    has_faults = bool(condition.get("has_faults")) or any(not each["extension"] for each in own)
    return condition | {"failures": own, "has_faults": has_faults, "failing_extensions": sorted(extensions)}
