"""Keeps one member from writing another's providers. Hosts choose the hypervisors' names, from which the ids follow."""

from sqlalchemy import Text, bindparam, cast, select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.placement.server.providers import provider_id
from netmuster.services.placement.server.tables import placement_syncs

_HOLDERS = select(placement_syncs.c.id).where(
    *(cast(placement_syncs.c[key], Text).contains(bindparam("provider")) for key in ("wanted", "made"))
)
_ADVICE = "See [linux_bridge] resource_provider_hypervisors."


def claim(sync: Row, tx: Transaction) -> str | None:
    """Lists the wanted providers as the agent's, or returns why it may not have them.

    They are listed before they are made, so that a crash cannot leave one behind that nothing knows of.
    """
    made = tx.get(placement_syncs, sync["id"])["made"]
    for root in sorted({each["root"] for each in sync["wanted"] if each["id"] not in made}):
        if refusal := _refusal(tx, sync["id"], root, is_held=provider_id(root) in made):
            return f"It may offer nothing under the hypervisor {root}, {refusal}. {_ADVICE}"
    tx.note(placement_syncs, sync["id"], made=list(dict.fromkeys([*made, *(each["id"] for each in sync["wanted"])])))
    return None


def _refusal(tx: Transaction, agent_id: str, root: str, is_held: bool) -> str | None:
    """A name is its first user's for as long as that offers anything under it. A member's own name is kept for it."""
    agents, members = tx.table("agent"), tx.table("agent_membership")
    if ":" in root or root.startswith("/"):
        return "whose name could be that of another's provider"
    for holder in tx.rows(agents.select().where(agents.c.id.in_(_HOLDERS)), provider=provider_id(root)):
        if holder["id"] != agent_id:
            return f"which {holder['host']} uses"
    own = select(agents.c.host_id).where(agents.c.id == agent_id)
    named = select(members.c.id).where(members.c.host_id.in_(select(agents.c.host_id).where(agents.c.host == root)))
    return (
        "which is another member's name"
        if not is_held and tx.rows(named.where(members.c.host_id.not_in(own)))
        else None
    )
