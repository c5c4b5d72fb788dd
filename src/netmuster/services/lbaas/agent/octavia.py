"""A load balancer of Octavia's API on its host, and its statuses. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from msgspec import to_builtins

from netmuster.extensions import Attachment, Status, WantedState, stem
from netmuster.services.lbaas.agent.control import Reading
from netmuster.services.lbaas.agent.plan import PORT_KIND, Balancer, Groups, Wiring
from netmuster.services.lbaas.model import Findings, LoadBalancer
from netmuster.services.security_groups.model import Addresses, Group, PortGroups

VALUES = LoadBalancer, PortGroups, Group, Addresses


@dataclass(frozen=True, slots=True)
class OctaviaBalancer(Balancer):
    id: str
    port_id: str
    epoch: int

    def statuses(self, reading: Reading) -> Iterator[Status]:
        failures = {id: f"Its health check fails: {it or 'no answer'}." for id, it in reading.failures.items()}
        ports = (each.attachment for each in self.interfaces)
        disabled = {each.port.id: each for each in ports if not (each.port.up and each.network.up)}
        cut_off = tuple(id for each in disabled.values() for id in each.subnets)
        findings = to_builtins(Findings(failures, reading.unchecked, cut_off, reading.has_earlier_connections))
        reason = "Its VIP's port or network is disabled." if self.port_id in disabled else None
        yield Status(LoadBalancer.kind, self.id, self.epoch, "DOWN" if reason else "ACTIVE", reason, findings)
        for id, traffic in reading.traffic.items():
            yield Status("listener", id, self.epoch, "ACTIVE", data=to_builtins(traffic))
        yield from (each.attachment.status for each in self.interfaces)


def plan(wanted: WantedState, wiring: Wiring) -> dict[str, OctaviaBalancer]:
    balancers = {}
    for id, it in wanted.all(LoadBalancer).items():
        wires, groups = wiring.of(id, it.port_id, partial(_called_from, it)), _groups(wanted, it.port_id)
        balancers[id] = OctaviaBalancer(
            wires, it.addresses, it.frontends, it.backends, groups, id, it.port_id, it.epoch
        )
    return balancers


def _called_from(balancer: LoadBalancer, port: Attachment) -> Iterator[str]:
    for member in (each for backend in balancer.backends for each in backend.members):
        if member.subnet_id in port.subnets:
            yield from filter(None, (member.address, member.check_address))


def _groups(wanted: WantedState, port_id: str) -> Groups | None:
    """A group that this host does not understand allows nothing."""
    membership = wanted.all(PortGroups).get(port_id)
    if membership is None or not membership.group_ids:
        return None
    groups = [group for id in membership.group_ids if (group := wanted.all(Group).get(id))]
    rules = [rule for group in groups for rule in group.rules]
    named, remotes = {rule.remote_id for rule in rules if rule.remote_id}, defaultdict[str, list[str]](list)
    for each in wanted.ordered(Addresses) if named else ():
        if each.remote_id in named:
            remotes[each.remote_id] += each.addresses
    device = PORT_KIND.prefix + stem(port_id)
    return Groups(port_id, device, any(each.stateful for each in groups), rules, dict(remotes))
