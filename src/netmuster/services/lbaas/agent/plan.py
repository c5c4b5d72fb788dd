"""From wanted state to what each pool needs. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netmuster.extensions.agent.machine import Attachment, Interface
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port
from netmuster.services.lbaas.model import Association, Monitor, Pool, PoolMember, Vip


@dataclass(frozen=True, slots=True)
class Balancer:
    pool: Pool
    vip: Vip | None
    interfaces: Sequence[Interface]
    members: Sequence[PoolMember]
    monitors: Mapping[Association, Monitor]

    @property
    def is_serving(self) -> bool:
        return self.pool.up and self.vip is not None and self.vip.up

    @property
    def checks(self) -> list[Monitor]:
        return [monitor for monitor in self.monitors.values() if monitor.up]


def plan_balancers(wanted: WantedState) -> dict[str, Balancer]:
    vips = {vip.pool_id: vip for vip in wanted.all(Vip).values()}
    ports, members = defaultdict[str | None, list[Port]](list), defaultdict[str, list[PoolMember]](list)
    monitors = defaultdict[str, dict[Association, Monitor]](dict)
    for _, port in sorted(wanted.all(Port).items()):
        ports[port.work_id].append(port)
    for _, member in sorted(wanted.all(PoolMember).items()):
        members[member.pool_id].append(member)
    for _, association in sorted(wanted.all(Association).items()):
        monitors[association.pool_id][association] = wanted.all(Monitor)[association.monitor_id]
    return {
        id: Balancer(
            pool, vips.get(id), [_interface(port, vips[id], wanted) for port in ports[id]], members[id], monitors[id]
        )
        for id, pool in wanted.all(Pool).items()
    }


def _interface(port: Port, vip: Vip, wanted: WantedState) -> Interface:
    attachment = Attachment.of(port, wanted)
    routes = {route.destination: route for subnet in attachment.subnets.values() for route in subnet.routes}
    if port.id == vip.port_id:  # Replies to clients must leave the way that they came.
        routes = {route.destination: route for route in attachment.default_routes()} | routes
    else:
        routes = {to: route for to, route in routes.items() if not to.endswith("/0")}
    return Interface("lb-", attachment, tuple(routes.values()))
