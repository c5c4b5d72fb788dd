"""Refuses what would take a project past a quota that the core does not count in full."""

from collections.abc import Callable

from netmuster.extensions.server import Conflict, Transaction
from netmuster.services.quotas.server.held_back import held_back


def refuse_excess(tx: Transaction, name: str, project_id: str, in_use: Callable[[], int]) -> int | None:
    """`in_use` counts what the project has, with what was added. Returns its total, or None if it has no limit."""
    if (most := tx.registry.quotas.limit(tx, name, project_id)) < 0:
        return None
    held = held_back(tx, name, project_id)
    if (total := in_use() + held.count) > most:
        message = f"Quota exceeded for resources: ['{name}']. The project may have {most}."
        if held.count:
            message += f" Addresses that it gave up, and that count until their host has confirmed that: {held.count}."
        refusal = Conflict("OverQuota", message)
        refusal.is_passing = total - held.by_live_hosts <= most
        raise refusal
    return total
