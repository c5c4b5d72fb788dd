"""Refuses what would take a project past a quota that the core does not count in full."""

from collections.abc import Callable

from netmuster.extensions.server import Conflict, Transaction
from netmuster.services.quotas.server.held_back import held_back


def refuse_excess(tx: Transaction, name: str, project_id: str, added: int, in_use: Callable[[], int]) -> None:
    """`in_use` counts what the project has, with what was added."""
    if (most := tx.registry.quotas.limit(tx, name, project_id)) < 0:
        return
    # A bulk is counted once, and again only if it seems to have reached the limit.
    at_most, key = tx.memo(_upper_bounds), (name, project_id)
    if key in at_most and at_most[key] + added <= most:
        at_most[key] += added
        return
    held = held_back(tx, name, project_id)
    at_most[key] = in_use() + held.count
    if at_most[key] > most:
        message = f"Quota exceeded for resources: ['{name}']. The project may have {most}."
        if held.count:
            message += f" Addresses that it gave up, and that count until their host has confirmed that: {held.count}."
        refusal = Conflict("OverQuota", message)
        refusal.is_passing = at_most[key] - held.by_live_hosts <= most
        raise refusal


def _upper_bounds(tx: Transaction) -> dict[tuple[str, str], int]:
    return {}
