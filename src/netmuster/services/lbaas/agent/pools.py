"""A pool of LBaaS v1 as a load balancer with one listener, and its statuses. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from msgspec.structs import asdict, replace

from netmuster.extensions import Status, WantedState
from netmuster.services.lbaas.agent.control import Reading
from netmuster.services.lbaas.agent.plan import Balancer, Wiring
from netmuster.services.lbaas.model import (
    Association,
    Backend,
    Check,
    Frontend,
    Handling,
    Http11,
    Member,
    Monitor,
    Pool,
    PoolMember,
    Vip,
)

VALUES = Pool, Vip, PoolMember, Monitor, Http11, Association
FRONTEND, _BACKEND = "vip", "pool"  # Processes that released agents started know them by these names.
_MINUTE, _HOUR = 60_000, 3_600_000
_HTTP, _TCP = Handling(True, 5000, _MINUTE, tunnel_timeout=_HOUR), Handling(False, 5000, _HOUR)


@dataclass(frozen=True, slots=True)
class PoolBalancer(Balancer):
    pool: Pool
    vip: Vip | None
    members: Sequence[PoolMember]
    monitors: Mapping[Association, Monitor]

    def statuses(self, reading: Reading) -> Iterator[Status]:
        pool, traffic = self.pool, reading.traffic.get(FRONTEND)
        yield replace(_status("pool", pool, pool.up), data=asdict(traffic) if traffic else None)
        if vip := self.vip:
            is_plugged = all(each.attachment.port.up and each.attachment.network.up for each in self.interfaces)
            obstacle = None if is_plugged else "One of its ports or networks is disabled."
            yield _status("vip", vip, vip.up, obstacle if pool.up else "Its pool is disabled.")
        is_watched = not self.is_standby and any(monitor.up for monitor in self.monitors.values())
        for member in self.members:
            failure = reading.failures.get(member.id)
            obstacle = None if failure is None else f"Its health check fails: {failure or 'no answer'}."
            if is_watched and not self.is_serving:
                obstacle = "It cannot be checked until the pool and its VIP are enabled."
            yield _status("member", member, member.up, obstacle)
        yield from (_status("pool_monitor", each, monitor.up) for each, monitor in self.monitors.items())
        yield from (each.attachment.status for each in self.interfaces)


def plan(wanted: WantedState, wiring: Wiring) -> dict[str, PoolBalancer]:
    vips = {vip.pool_id: vip for vip in wanted.all(Vip).values()}
    members, monitors = defaultdict[str, list[PoolMember]](list), defaultdict[str, dict[Association, Monitor]](dict)
    for member in wanted.ordered(PoolMember):
        members[member.pool_id].append(member)
    for association in wanted.ordered(Association):
        monitors[association.pool_id][association] = wanted.all(Monitor)[association.monitor_id]
    return {
        id: _balancer(pool, vips.get(id), members[id], monitors[id], wanted.all(Http11), wiring)
        for id, pool in wanted.all(Pool).items()
    }


def _balancer(
    pool: Pool,
    vip: Vip | None,
    members: list[PoolMember],
    monitors: dict[Association, Monitor],
    in_1_1: Mapping[str, Http11],
    wiring: Wiring,
) -> PoolBalancer:
    wires = wiring.of(pool.id, vip.port_id if vip else None, lambda _: (each.address for each in members))
    if not (vip and vip.up and pool.up):
        return PoolBalancer(wires, (), (), (), None, pool, vip, members, monitors)
    handling = _HTTP if pool.protocol == "HTTP" else _TCP
    frontend = Frontend(FRONTEND, vip.protocol_port, _BACKEND, vip.connection_limit, handling.data_timeout, handling)
    backend = Backend(
        _BACKEND,
        cast(Any, pool.method),
        tuple(Member(it.id, it.address, it.protocol_port, it.weight) for it in members if it.up),
        tuple(_check(each, in_1_1.get(each.id)) for each in monitors.values() if each.up),
        cast(Any, vip.persistence),
        vip.cookie_name,
    )
    frontend = replace(frontend, headers=("X-Forwarded-For",) if handling.is_http else ())
    return PoolBalancer(wires, (vip.address,), (frontend,), (backend,), None, pool, vip, members, monitors)


def _check(it: Monitor, version: Http11 | None) -> Check:
    request = it.http_method.upper(), it.url_path, it.expected_codes
    return Check(
        cast(Any, it.type),
        it.delay,
        it.timeout,
        2,
        it.max_retries,
        *request,
        bool(version),
        version.domain_name if version else None,
    )


def _status(kind: str, part: Pool | Vip | PoolMember | Association, up: bool, failure: str | None = None) -> Status:
    reason = "It is disabled." if not up else failure
    return Status(kind, part.id, part.epoch, "DOWN" if reason else "ACTIVE", reason)
