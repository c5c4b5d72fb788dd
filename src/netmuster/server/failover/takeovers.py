"""Keeps what standbys have done by themselves. The server only learns of it afterwards."""

import time
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.grants import mark_of
from netmuster.model.link import Hello, Taken, Takeover
from netmuster.server.networks.port_binding import tenure_of
from netmuster.server.scheduling import dormant
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.tables import bindings, nsdb_hosts, ports

_STANDBYS = select(bindings.c.standby_host_id).where(bindings.c.host_id == bindparam("host"))
_STANDING = select(*nsdb_hosts.c["id", "server_id", "alive", "verdict"]).where(nsdb_hosts.c.id.in_(_STANDBYS))


def dated(taken: Iterable[Takeover]) -> tuple[Taken, ...]:
    """As soon as a host has told of them."""
    return tuple(Taken(it.work_id, it.marks, time.monotonic() - it.seconds_ago) for it in taken)


def accept_apart(scheduler: Scheduler, tx: Transaction, host_id: str, taken: Sequence[Taken]) -> None:
    """One on a grant that has ended needs no refusal: its host is told of that end, and its token is claimed."""
    name = f"Recording the takeover of {{0.work_id}} by host {host_id}".format
    accept = partial(_accept, scheduler, host_id, tx.now - time.monotonic())
    tx.registry.set_aside.run_batch(tx, taken, accept, name, retry=True)


def _accept(scheduler: Scheduler, host_id: str, clock_zero: float, tx: Transaction, taken: Sequence[Taken]) -> None:
    fleet = Fleet(tx)
    for each in taken:
        binding = tx.first(bindings, resource_id=each.work_id, standby_host_id=host_id)
        if binding and _is_on_its_grant(tx, binding, each) and not dormant.is_dormant(tx, each.work_id):
            scheduler.accept_takeover(tx, binding, clock_zero + each.at, fleet)


def _is_on_its_grant(tx: Transaction, binding: Row, takeover: Taken) -> bool:
    tenures = map(tenure_of, tx.find(ports, work_id=binding["resource_id"], host_id=binding["host_id"]))
    return any(it.standby and it.has_grant and mark_of(it.standby.token) in takeover.marks for it in tenures)


def unheard_standbys(tx: Transaction, hello: Hello, servers: Collection[str]) -> set[str]:
    """For a host that has rebooted: those that may have taken its work, and have yet to link to any of `servers`."""
    host = tx.first(nsdb_hosts, id=hello.host_id)
    # One that has applied anything has waited once since it booted, though a restored database does not know of it.
    if host is None or hello.applied or host["condition"].get("machine") == hello.facts.machine:
        return set()
    hopeful = (row for row in tx.rows(_STANDING, host=hello.host_id) if not row["verdict"].get("failure"))
    return {row["id"] for row in hopeful if not (row["alive"] and row["server_id"] in servers)}
