"""The few steps of a move that packets wait for. They come first in each cycle, for all ports at once."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from netmuster.agent.linux import rtnetlink
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay.forwarding import repointings
from netmuster.agent.overlay.plan import Segment, plan_segments
from netmuster.agent.ports import attachments
from netmuster.agent.takeover.fence import Fence
from netmuster.agent.takeover.herald import Herald
from netmuster.agent.takeover.notices import Notices
from netmuster.agent.takeover.tokens import Holdings, Tokens
from netmuster.extensions.agent.machine import Attachment
from netmuster.extensions.agent.role import Role
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.names import stem
from netmuster.model.state import WantedState
from netmuster.model.wanted import Generation, Handover, Member, Port

# In a planned move both hosts serve while others turn their tunnels: the new one claims late, and the old one waits.
_OVERLAP_SECONDS, _GIVING_WAY_SECONDS = 0.03, 0.1


@dataclass(frozen=True, slots=True)
class FurtherAddresses:
    """A role's, as a contribution: a role that cannot work them out must not stop the switch."""

    by_port: Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Duties:
    holdings: Holdings
    segments: Mapping[str, Segment]
    owned: Sequence[Attachment]  # The service ports that this host does not just stand by for.
    standing_by: Mapping[str, str]  # For the others, by token, the address of the owner.
    moving: frozenset[str] = frozenset()  # By stem, the ports of planned moves from or to this host.
    is_settled: bool = True  # The server knows of each takeover.


class Switch(Step[Duties]):
    noun = "service ports"
    consumes = (Port, Generation)

    def __init__(self, machine: LinuxMachine, roles: Sequence[Role[Any]]) -> None:
        self._machine = machine
        self.tell_peers: Callable[[Mapping[str, Sequence[str]], bool], None] = lambda marks, is_settled: None
        self._notices = Notices()
        self._silenced: Collection[str] = ()
        kinds = {owner: kind for role in roles for owner, kind in role.ports.items()}
        self._herald = Herald(machine.bridges, kinds)
        self._segments: Mapping[str, Segment] = {}
        self._tokens = Tokens({owner: kind.prefix for owner, kind in kinds.items()})
        self._fence = Fence(machine.tables, machine.bridges)
        self._held: Mapping[str, Collection[str]] = {}
        self._devices: Mapping[str, Device] = {}
        self._seen: Mapping[str, Device] | None = None

    def plan(self, wanted: WantedState) -> Mapping[str, Duties]:
        assert wanted.revision
        self._machine.interlock.set_latest(ports := wanted.derived(attachments.by_stem))
        generation = wanted.revision.generation
        ended = sorted(wanted.all(Generation).keys() - {generation})
        further = {stem(id): it for each in wanted.contributions(FurtherAddresses) for id, it in each.by_port.items()}
        holdings = Holdings(ports, further, generation, ended)
        owned = [ports[stem(port.id)] for port in wanted.service_ports() if not port.standby_for]
        members, backed = wanted.all(Member), [port for port in wanted.service_ports() if port.standby_for]
        standing_by = {port.token: it.address for port in backed if (it := members.get(str(port.standby_for)))}
        is_settled = wanted.told(Port) is wanted.all(Port)
        handed_over = {it.resource_id for it in wanted.all(Handover).values()}
        moving = frozenset(stem(port.id) for port in wanted.service_ports() if port.work_id in handed_over)
        segments = wanted.derived(plan_segments)
        return {WHOLE_HOST: Duties(holdings, segments, owned, standing_by, moving, is_settled)}

    def is_intact(self, id: str, spec: Duties) -> bool:
        if self._seen is not self._machine.devices.all:
            self._herald.greet(self._look(spec.holdings))
        if any(each.port.claims for each in spec.owned) and self._fence.closed() != self._silenced:
            return False
        self._herald.insist(self._devices)
        return self._tokens.held is self._held and self._tokens.claimed is self._herald.claimed

    def ensure(self, id: str, spec: Duties) -> None:
        self._machine.devices.refresh()  # A builder may have raised a port just before the interlock heard of its loss.
        devices, ports = self._look(spec.holdings), spec.holdings.ports
        serving = {key: ports[key].port for key in devices if key in ports and ports[key].is_up}
        self._herald.hush(spec.owned)
        changing = {key for key, device in devices.items() if device.is_up != (key in serving)}
        is_planned = bool(changing) and changing <= spec.moving
        if is_planned and changing.isdisjoint(serving):
            self._await_claims({devices[key].name for key in changing})
        self._turn_tunnels(spec.segments)
        self._lower([device.name for key, device in devices.items() if key not in serving])
        freed = self._fence.hold(self._tokens.held, spec.holdings.generation, self._lower)
        self._held = self._tokens.held

        rising = {key: it for key, it in devices.items() if key in serving and (not it.is_up or it.name in freed)}
        # The bridges may have the MAC behind a tunnel or the uplink.
        way_to = self._machine.bridges.way_to
        forget = [rtnetlink.forget(serving[key].mac, it) for key, device in rising.items() for it in way_to(device)]
        owned = self._unsilenced(spec.owned, devices)
        marks = self._notices.review(spec.standing_by, [it.port for it in owned], spec.segments)
        rise = self._rise_beside_the_owner if is_planned and rising else self._rise_alone
        rise(list(rising.values()), forget, partial(self.tell_peers, marks, spec.is_settled))
        self._herald.speak(owned, devices)
        self._herald.claim_addresses(ports, self._tokens.claimed)
        with suppress(OSError):  # Again, in case the old owner was heard on the uplink before its claim.
            rtnetlink.send(forget)

    @staticmethod
    def _rise_alone(devices: Sequence[Device], forget: Sequence[bytes], tell_peers: Callable[[], None]) -> None:
        """Nobody serves, so the peers may as well turn their tunnels while the links come up."""
        tell_peers()
        rtnetlink.send(forget)
        rtnetlink.raise_links(devices)

    @staticmethod
    def _rise_beside_the_owner(
        devices: Sequence[Device], forget: Sequence[bytes], tell_peers: Callable[[], None]
    ) -> None:
        """Peers turn their tunnels only to what is up, and have time for it before the old owner is silenced."""
        rtnetlink.send(forget)
        rtnetlink.raise_links(devices)
        tell_peers()
        time.sleep(_OVERLAP_SECONDS)

    def _turn_tunnels(self, segments: Mapping[str, Segment]) -> None:
        with suppress(OSError):  # Only a short cut: the network's own builder checks every entry afterwards.
            rtnetlink.send(repointings(self._segments, segments, self._machine.devices.all))
        self._segments = segments

    def _await_claims(self, names: set[str]) -> None:
        deadline = time.monotonic() + _GIVING_WAY_SECONDS
        while not names <= self._fence.closed() and time.monotonic() < deadline:
            time.sleep(0.002)

    def _unsilenced(self, owned: Sequence[Attachment], devices: Mapping[str, Device]) -> Sequence[Attachment]:
        """To go on speaking for a port that has been claimed would draw its traffic away from the successor."""
        self._silenced = self._fence.closed()
        keys = {key for key, device in devices.items() if device.name in self._silenced}
        return [each for each in owned if stem(each.port.id) not in keys]

    def _look(self, holdings: Holdings) -> Mapping[str, Device]:
        """Brings the tokens up to date. Returns the service ports' devices, by port."""
        devices = self._machine.devices
        self._seen, of_services = devices.all, {key: it for it in devices.others.values() if (key := it.port)}
        self._tokens.update(holdings, {**devices.by_port, **of_services})
        self._devices = of_services
        return of_services

    def _lower(self, names: Collection[str]) -> None:
        devices = filter(None, map(self._machine.devices.all.get, names))
        rtnetlink.send(rtnetlink.set_link(it, is_up=False) for it in devices if it.is_ours and it.is_up)
