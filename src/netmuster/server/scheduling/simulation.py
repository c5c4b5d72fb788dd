"""Simulated hosts build nothing, so they get work only in a fleet that has no real member."""

from sqlalchemy import func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store.tables import bindings, fleet_state, nsdb_hosts, tunnel_zone_hosts

_IS_SIMULATED = func.coalesce(nsdb_hosts.c.condition["is_simulated"].as_boolean(), False)
_REAL_MEMBER = select(nsdb_hosts.c.id).join(tunnel_zone_hosts).where(~_IS_SIMULATED).limit(1)
_SIMULATED = select(nsdb_hosts.c.id).where(_IS_SIMULATED)
WORK_ON_SIMULATED = select(bindings.c.resource_id).where(
    bindings.c.host_id.in_(_SIMULATED) | bindings.c.standby_host_id.in_(_SIMULATED)
)


def is_simulated(host: Row) -> bool:
    return bool(host["condition"].get("is_simulated"))


def recount(tx: Transaction) -> bool:
    """Returns whether the fleet has real members. That is stored, so that a placement need not look for one."""
    (state,), has_real_members = tx.find(fleet_state), bool(tx.rows(_REAL_MEMBER))
    tx.update(fleet_state, state, {"has_real_members": has_real_members})
    return has_real_members
