"""A fleet with a fake clock. Every decision is the product's own; only the database, links and kernels are modelled."""

import itertools
import random
from dataclasses import dataclass, field, replace

from netmuster.model.link import ProbeReport
from netmuster.model.placement import Candidate, Needs
from netmuster.model.probes import ROUND_SECONDS, ProbeTally
from netmuster.model.tenure import Tenure
from netmuster.scheduler import handover, ring, verdicts
from netmuster.scheduler.assignments import assign_owners, assign_standbys
from netmuster.scheduler.handover import Situation, Step
from netmuster.scheduler.moves import Movable, plan_drain
from netmuster.scheduler.placement import Demand
from netmuster.scheduler.rules import refusals
from netmuster.server.link.presence import Presence

SERVER = "server"
# Shorter than the defaults, in the same order, so that a history takes few ticks.
DOWN_SECONDS, PATIENCE_SECONDS, CLAIM_TICKS = 0.8, 2.0, 5
NEEDS = Needs()


@dataclass
class Host:
    name: str
    zone: str
    is_on: bool = True
    agent: str = "running"  # Or "killed", "frozen", or "starved" of CPU.
    connection: int | None = None
    tally: ProbeTally = field(default_factory=ProbeTally)
    watching: set = field(default_factory=set)
    tokens: dict = field(default_factory=dict)  # By port, as are the next three.
    serving: set = field(default_factory=set)
    closed: set = field(default_factory=set)
    claims: dict = field(default_factory=dict)

    @property
    def is_working(self):
        return self.is_on and self.agent in ("running", "starved")

    def answers_for(self, port):
        return self.is_on and port in self.serving and port not in self.closed


@dataclass
class Record:
    """A host's row."""

    alive: bool = False
    connection: int = 0
    fenced: bool = False
    cordoned: bool = False
    probes: ProbeReport = field(default_factory=ProbeReport)
    verdict: verdicts.Verdict = field(default_factory=verdicts.Verdict)


class World:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self.hosts = {f"h{n}": Host(f"h{n}", f"az{n % 2}") for n in range(chance.randint(2, 6))}
        self.cuts = set()  # Pairs between which nothing passes, in that direction.
        self.deaf = set()  # Hosts that have never answered a ping.
        self.now, self.ticks, self.clock_step = 0.0, 0, 0.0
        self.moves = []  # Of this tick: the port, its old and new hosts, and whether it was planned.
        self.server = "down"
        self.records = {name: Record() for name in self.hosts}
        self.replicas = {f"r{n}": chance.choice((1, 1, 2)) for n in range(chance.randint(1, 4))}
        self.assignments = {resource: [] for resource in self.replicas}
        self.tenures, self.watches, self.handovers, self.brake = {}, {}, {}, None
        self._numbers = map(str, itertools.count())
        self.start_server()

    def start_server(self):
        self.server, self._is_due, self.started_at = "running", True, self.now
        self._judge, self._presence = verdicts.Judge(PATIENCE_SECONDS), Presence(DOWN_SECONDS)
        self._awaited = {name: it.connection for name, it in self.records.items() if it.alive}
        self._presence.expect(self._awaited, self.now)
        for host in self.hosts.values():
            host.connection = None

    def change(self, name, **columns):
        self.records[name], self._is_due = replace(self.records[name], **columns), True

    def passes(self, source, target):
        return (source, target) not in self.cuts

    def can_ping(self, source, target):
        both_ways = self.passes(source, target) and self.passes(target, source)
        return both_ways and self.hosts[target].is_on and target not in self.deaf

    def is_linked(self, host):
        both_ways = self.passes(host.name, SERVER) and self.passes(SERVER, host.name)
        return both_ways and host.is_working and self.server == "running" and host.connection is not None

    def tick(self):
        self.now, self.ticks, self.moves = self.now + ROUND_SECONDS, self.ticks + 1, []
        for host in self.hosts.values():
            if host.is_working:
                self._probe(host)
                self._talk(host)
                self._claim(host)
        if self.server == "running":
            self._serve()
        elif self.server == "frozen":
            self._presence.excuse(ROUND_SECONDS)

    def _probe(self, host):
        host.tally.watch(host.watching)
        if host.agent == "starved":
            host.tally.record((), took=5 * ROUND_SECONDS)
        else:
            host.tally.record([it for it in host.watching if self.can_ping(host.name, it)], ROUND_SECONDS)

    def _talk(self, host):
        name = host.name
        if host.connection is None and self.random.random() < 0.3:
            host.connection = self.records[name].connection + 1
            if not self.is_linked(host):
                host.connection = None
                return
            self.change(name, alive=True, connection=host.connection, fenced=False)
            self._awaited.pop(name, None)
            self._presence.connected(name, host.connection, self.now)
        if self.is_linked(host):
            self._presence.heard(name, self.now)
            if (probes := host.tally.probes) != self.records[name].probes:
                self.change(name, probes=probes)
            if self.random.random() < 0.7:  # Otherwise its update is still on the way.
                self._apply(host)

    def _apply(self, host):
        tokens, host.serving, host.claims, host.watching = {}, set(), {}, set(self.watches.get(host.name, ()))
        for port, tenure in self.tenures.items():
            if tenure.owner and tenure.owner.host_id == host.name:
                tokens[port], host.claims[port] = tenure.owner.token, [each.token for each in tenure.claims]
                host.serving.add(port)
            elif tenure.owner and tenure.standby and tenure.standby.host_id == host.name:
                tokens[port] = tenure.standby.token
                host.watching.add(tenure.owner.host_id)
            for claim in tenure.claims:
                if claim.host_id == host.name:
                    self.tenures[port] = self.tenures[port].released(host.name, claim.token)
        if tokens != host.tokens:
            host.tokens, host.closed = tokens, set()
        for port, (step, source, target, _) in self.handovers.items():
            if host.name == {
                Step.PACK: source,
                Step.PACK_REST: source,
                Step.UNPACK: target,
                Step.UNPACK_REST: target,
            }.get(step):
                self.handovers[port] = Step(step + 1), source, target, self.now + self.clock_step

    def _claim(self, host):
        for port, tokens in host.claims.items() if self.ticks % CLAIM_TICKS == 0 else ():
            for other in self.hosts.values():
                if other.tokens.get(port) in tokens and self.passes(host.name, other.name):
                    other.closed.add(port)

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
            self._is_due, self.brake = False, ruling.brake
            self.watches |= ring.watch_lists(members)
            for name, record in self.records.items():
                record.verdict = ruling.verdicts[name]
            for resource in self.assignments if is_news else ():
                self._assign(resource, self.assignments[resource])
        if self.handovers or any(record.cordoned for record in self.records.values()):
            self._drain()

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

    def _assign(self, resource, assignments, is_planned=False):
        fleet, assignments = (
            self._fleet(),
            [replace(assignment, is_moving=assignment.id in self.handovers) for assignment in assignments],
        )
        assignments = assign_owners(assignments, Demand(self.replicas[resource], NEEDS), fleet, True).assignments
        assignments = [replace(assignment, id=assignment.id or self._token()) for assignment in assignments]
        self.assignments[resource] = assignments = assign_standbys(assignments, NEEDS, fleet, (), lambda owner: {})
        for assignment in assignments:
            tenure = self.tenures.get(assignment.id, Tenure())
            self.tenures[assignment.id] = tenure.handed_to(assignment.owner, self._token).backed_by(
                assignment.standby, self._token
            )
            if tenure.owner and tenure.owner.host_id != assignment.owner:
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
