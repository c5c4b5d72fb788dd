"""A fleet with a fake clock. Every decision is the product's own; only the database, links and kernels are modelled."""

import itertools
import random
from dataclasses import dataclass, field, replace

from msgspec import to_builtins

from netmuster.extensions.server.publishing import Item, host_topic, network_topic
from netmuster.model import grants
from netmuster.model.link import ProbeReport
from netmuster.model.placement import Candidate, Needs
from netmuster.model.probes import ROUND_SECONDS
from netmuster.model.tenure import Tenure
from netmuster.model.wanted import Watch
from netmuster.scheduler import handover, ring, verdicts
from netmuster.scheduler.assignments import assign_owners, assign_standbys
from netmuster.scheduler.handover import Situation, Step
from netmuster.scheduler.moves import Movable, plan_drain
from netmuster.scheduler.placement import Demand
from netmuster.scheduler.rules import refusals
from netmuster.server.link.presence import Presence
from netmuster.server.networks.port_publishing import publish_port
from tests.simulation.hosts import Agent, Host

SERVER = "server"
# Shorter than the defaults, in the same order, so that a history takes few ticks.
DOWN_SECONDS, PATIENCE_SECONDS, CLAIM_TICKS = 0.8, 2.0, 5
NEEDS = Needs()
_TABLES = ("records", "assignments", "tenures", "watches", "panels", "handovers")
_PORT = {"network_id": "net", "project_id": "", "mac_address": "mac", "fixed_ips": (), "admin_state_up": True}
_PORT |= {"device_owner": "network:dhcp", "epoch": 0, "required_extensions": (), "port_security_enabled": False}
_PORT["untrusted"] = False


def _published(port, tenure):
    row = _PORT | {"id": port, "work_id": port, "host_id": tenure.owner.host_id, "tenure": to_builtins(tenure)}
    return [each for each in publish_port(row) if isinstance(each, Item)]


@dataclass
class Record:
    """A host's row."""

    alive: bool = False
    connection: int = 0
    machine: int = 0
    fenced: bool = False
    cordoned: bool = False
    probes: ProbeReport = field(default_factory=ProbeReport)
    verdict: verdicts.Verdict = field(default_factory=verdicts.Verdict)


class World:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self._numbers = map(str, itertools.count())  # Tokens and nonces, in the order in which they were made.
        self.hosts = {
            f"h{n}": Host(f"h{n}", f"az{n % 2}", self.new_agent(f"h{n}"), is_old=chance.random() < 0.08)
            for n in range(chance.randint(2, 6))
        }
        self.cuts = set()  # Pairs between which nothing passes, in that direction.
        self.deaf = set()  # Hosts that have never answered a ping.
        self.blind = set()  # Hosts that get no answer to their own, though all else passes.
        self.now, self.ticks, self.clock_step = 0.0, 0, 0.0
        self.moves = []  # Of this tick: the port, its old and new hosts, and whether it was planned.
        self.takeovers = []  # Likewise, those that hosts made by themselves.
        self.due = {}  # By tick, a fault that follows from an earlier one.
        self.server = "down"
        self.records = {name: Record() for name in self.hosts}
        self.replicas = {f"r{n}": chance.choice((1, 1, 2)) for n in range(chance.randint(1, 4))}
        self.assignments = {resource: [] for resource in self.replicas}
        self.tenures, self.watches, self.handovers, self.brake = {}, {}, {}, None
        self.panels, self.backup, self.generation = {}, None, 0
        self.version = 0  # Counts the changes to what hosts are told.
        self._recorded, self._published = [], {}
        self.start_server()

    def new_agent(self, name, taken=()):
        return Agent(name, self.new_nonce, taken)

    def new_nonce(self):
        return self._token()

    def back_up(self):
        self.backup = {name: dict(getattr(self, name)) for name in _TABLES}

    def restore(self):
        for name, rows in self.backup.items():
            setattr(self, name, dict(rows))
        for port, tenure in self.tenures.items():
            self._set_tenure(port, tenure.renewed(self._token))
        self.generation, self.version = self.generation + 1, self.version + 1
        self.start_server()

    def start_server(self):
        self.server, self._is_due, self.started_at = "running", True, self.now
        self._ring = None
        self._judge, self._presence = verdicts.Judge(PATIENCE_SECONDS), Presence(DOWN_SECONDS)
        self._awaited = {name: it.connection for name, it in self.records.items() if it.alive}
        self._presence.expect(self._awaited, self.now)
        for host in self.hosts.values():
            host.connection = None

    def change(self, name, **columns):
        self.records[name], self._is_due = replace(self.records[name], **columns), True
        self.version += "alive" in columns

    def passes(self, source, target):
        return (source, target) not in self.cuts

    def can_ping(self, source, target):
        both_ways = self.passes(source, target) and self.passes(target, source)
        return both_ways and self.hosts[target].is_on and target not in self.deaf and source not in self.blind

    def is_linked(self, host):
        both_ways = self.passes(host.name, SERVER) and self.passes(SERVER, host.name)
        return both_ways and host.is_working and self.server == "running" and host.connection is not None

    def tick(self):
        self.now, self.ticks, self.moves, self.takeovers = self.now + ROUND_SECONDS, self.ticks + 1, [], []
        working = [host for host in self.hosts.values() if host.is_working]
        for host in working:
            self._probe(host)
        self._replay()
        for host in working:
            for standby, testimony in host.memory.vigil.answers(self.now):
                self._send(standby, testimony)
        for host in working:
            if host.is_informed:
                self._take_over(host)
            self._talk(host)
        if self.server == "running":
            self._serve()
        elif self.server == "frozen":
            self._presence.excuse(ROUND_SECONDS)

    def _probe(self, host):
        vigil = host.memory.vigil
        pinged, questions = vigil.begin_round(self.now - ROUND_SECONDS)
        for witness, question in questions:
            self._send(witness, question)
        if host.agent == "starved":
            vigil.end_round((), took=5 * ROUND_SECONDS)
        else:
            vigil.end_round([it for it in pinged if self.can_ping(host.name, it)], ROUND_SECONDS)

    def _send(self, target, message):
        if self.passes(message.sender, target):
            self._recorded.append((target, message))
            self.hosts[target].receive(message, self.now)

    def _replay(self):
        """Somebody on the underlay has recorded every message."""
        for target, message in self.random.choices(self._recorded, k=3) if self._recorded else ():
            self.hosts[target].receive(message, self.now)

    def _take_over(self, host):
        taken = host.take_over(self.now)
        self.takeovers += [(port, source, host.name) for port, source in taken]
        if not (taken or self.ticks % CLAIM_TICKS == 0):
            return
        others = [it for it in self.hosts.values() if it is not host and self.passes(host.name, it.name)]
        for port in host.speaks_for():
            for other in (it for it in others if port.id in it.serving):
                if other.tokens[port.id] in port.claims or other.generation in host.memory.ended_generations:
                    other.closed.add(port.id)
        for other in others if (notice := host.notice()) else ():
            self._send(other.name, notice)

    def _talk(self, host):
        name = host.name
        if host.connection is None and (self.ticks == 1 or self.random.random() < 0.3):
            self._connect(host)
        if self.is_linked(host):
            self._presence.heard(name, self.now)
            self._accept_takeovers(host)
            if (probes := host.memory.vigil.tally.probes) != self.records[name].probes:
                self.change(name, probes=probes)
            if self.random.random() < 0.7:  # Otherwise its update is still on the way.
                self._apply(host)

    def _connect(self, host):
        name, record = host.name, self.records[host.name]
        host.connection = record.connection + 1
        if not self.is_linked(host) or (record.machine != host.machine and self.unheard_standbys(name)):
            host.connection = None
            return
        for port, tenure in self.tenures.items() if record.machine != host.machine else ():
            if name in (stay.host_id for stay in (tenure.owner, tenure.standby) if stay):
                self._set_tenure(port, tenure.renewed(self._token, name))
        self.change(name, alive=True, connection=host.connection, fenced=False, machine=host.machine)
        self._awaited.pop(name, None)
        self._presence.connected(name, host.connection, self.now)

    def unheard_standbys(self, name):
        standbys = (it.standby for assignments in self.assignments.values() for it in assignments if it.owner == name)
        return [it for it in standbys if it in self._awaited]

    def _accept_takeovers(self, host):
        for taken in host.memory.takeovers.taken:
            for resource, assignments in self.assignments.items():
                for old in (it for it in assignments if it.id == taken.work_id and it.standby == host.name):
                    if self.is_on_its_grant(self.tenures[old.id], taken):
                        new = replace(old, owner=host.name, standby=None)
                        self._assign(resource, [new if it is old else it for it in assignments], accepted=old.id)

    def is_on_its_grant(self, tenure, taken):
        return grants.mark_of(tenure.standby.token) in taken.marks

    def _apply(self, host):
        if host.memory.version != self.version:
            host.apply(self._values_for(host.name), self.version, self.generation)
            for port, tenure in self.tenures.items():
                self._set_tenure(port, tenure.released(host.name))
        for port, (step, source, target, _) in self.handovers.items():
            if host.name == {
                Step.PACK: source,
                Step.PACK_REST: source,
                Step.UNPACK: target,
                Step.UNPACK_REST: target,
            }.get(step):
                self.handovers[port] = Step(step + 1), source, target, self.now + self.clock_step

    def _values_for(self, name):
        """All hosts share one network."""
        watched, topics = self.watches.get(name, ()), (network_topic("net"), host_topic(name))
        yield from (Watch(name, dict.fromkeys(watched, ""), 0), grants.Panel(name, tuple(self.panels.get(name, ()))))
        for port, tenure in self.tenures.items():
            yield from (it.value for it in self._published[port] if it.topic in topics)
            owner, standby = tenure.owner.host_id, tenure.standby and tenure.standby.host_id
            if standby == name:
                yield from (
                    grants.Witness(f"{id}@{owner}", id, owner) for id, it in self.watches.items() if owner in it
                )
            if standby and owner in watched and self.records[standby].alive:
                yield grants.Standby(standby)

    def _set_tenure(self, port, tenure):
        if tenure != self.tenures.get(port):
            self.tenures[port], self.version = tenure, self.version + 1
            self._published[port] = _published(port, tenure)

    def _serve(self):
        for name, connection in self._presence.lost(self.now).items():
            self.change(name, alive=False)
            self.hosts[name].connection = None
            self._awaited.pop(name, None)
            self._presence.forget(name, connection)
        if self._is_due or self._judge.is_counting:
            members = [
                verdicts.MemberState(id, id, it.alive, it.fenced, it.probes, (), self.hosts[id].zone)
                for id, it in self.records.items()
            ]
            ruling = self._judge.rule(members, len(self._awaited), self.now)
            is_news = self._is_due or any(it.verdict != ruling.verdicts[id] for id, it in self.records.items())
            self._is_due, self.brake = ruling.is_interim, ruling.brake
            self._set_ring(members)
            self.records = {
                id: it if it.verdict == ruling.verdicts[id] else replace(it, verdict=ruling.verdicts[id])
                for id, it in self.records.items()
            }
            for resource in self.assignments if is_news else ():
                self._assign(resource, self.assignments[resource])
        if self.handovers or any(record.cordoned for record in self.records.values()):
            self._drain()

    def _set_ring(self, members):
        if (standing := [(it.alive, it.fenced) for it in members]) != self._ring:
            lists, panels = ring.watch_lists(members), ring.panels(members)
            self.watches, self.panels = self.watches | lists, self.panels | {id: panels[id] for id in lists}
            self._ring, self.version = standing, self.version + 1

    def _fleet(self):
        owners = [assignment.owner for assignments in self.assignments.values() for assignment in assignments]
        return {
            name: Candidate(
                *(
                    name,
                    name,
                    name,
                    self.hosts[name].zone,
                    not it.cordoned,
                    it.alive,
                    True,
                    frozenset(),
                    owners.count(name),
                ),
                failure=it.verdict.failure,
                degradation=it.verdict.degradation,
                fenced=it.fenced,
            )
            for name, it in self.records.items()
        }

    def _assign(self, resource, assignments, is_planned=False, accepted=None):
        fleet, assignments = (
            self._fleet(),
            [replace(assignment, is_moving=assignment.id in self.handovers) for assignment in assignments],
        )
        assignments = assign_owners(assignments, Demand(self.replicas[resource], NEEDS), fleet, True).assignments
        assignments = [replace(assignment, id=assignment.id or self._token()) for assignment in assignments]
        self.assignments[resource] = assignments = assign_standbys(assignments, NEEDS, fleet, (), lambda owner: {})
        for assignment in assignments:
            tenure = self.tenures.get(assignment.id, Tenure())
            handed = tenure.handed_to(assignment.owner, self._token)
            self._set_tenure(assignment.id, handed.backed_by(assignment.standby, self._token))
            if tenure.owner and tenure.owner.host_id != assignment.owner and assignment.id != accepted:
                self.moves.append((assignment.id, tenure.owner.host_id, assignment.owner, is_planned))

    def _drain(self):
        for resource, assignments in list(self.assignments.items()):
            for assignment in assignments:
                if assignment.id in self.handovers:
                    self._push(resource, assignment)
                    break
                if (
                    self.records[assignment.owner].cordoned
                    and not self.brake
                    and not any(it.id in self.handovers for it in assignments)
                ):
                    siblings = frozenset(it.owner for it in assignments if it is not assignment)
                    (move,) = plan_drain([Movable(resource, assignment, NEEDS, siblings)], list(self._fleet().values()))
                    if move.target:
                        self.handovers[assignment.id] = (
                            Step.PREPARE,
                            assignment.owner,
                            move.target.id,
                            self.now + self.clock_step,
                        )
                        others = [replace(it, standby=None) for it in assignments if it is not assignment]
                        self._assign(resource, [replace(assignment, standby=move.target.id), *others])
                        break

    def _push(self, resource, assignment):
        step, source, target, since = self.handovers[assignment.id]
        standby, wall = self.tenures[assignment.id].standby, self.now + self.clock_step
        situation = Situation(
            is_as_planned=(assignment.owner, assignment.standby) == (source, target)
            and not refusals(self._fleet()[target], NEEDS),
            standby_is_built=bool(standby) and self.hosts[target].tokens.get(assignment.id) == standby.token,
            source_is_alive=self.records[source].alive,
            wave_is_ready=True,
            is_braked=bool(self.brake),
            waited=abs(wall - since),
        )
        following = handover.advance(step, situation)
        if following >= Step.DONE:
            del self.handovers[assignment.id]
            self._assign(resource, self.assignments[resource])
        elif following != step:
            self.handovers[assignment.id] = following, source, target, wall
            if following == Step.PACK_REST:
                others = [it for it in self.assignments[resource] if it is not assignment]
                self._assign(resource, [replace(assignment, owner=target, standby=source), *others], is_planned=True)

    def _token(self):
        return next(self._numbers)
