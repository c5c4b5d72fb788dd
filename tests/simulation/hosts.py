"""One host of the simulation. Its agent's decisions are the product's own; its kernel is modelled."""

from collections import defaultdict
from dataclasses import dataclass, field

from netmuster.agent.takeover import vigil
from netmuster.agent.takeover.circle import awaited_heirs, circle_of
from netmuster.agent.takeover.messages import Notice
from netmuster.agent.takeover.takeovers import Takeovers
from netmuster.model import grants
from netmuster.model.wanted import Endpoint, Port


class Wanted:
    """`WantedState` without the decoding."""

    def __init__(self, host_id, values):
        self.host_id, self._told = host_id, defaultdict(dict)
        for value in values:
            self._told[type(value)][value.id] = value
        self._amended = self._told

    def told(self, kind):
        return self._told[kind]

    def all(self, kind):
        return self._amended[kind]

    def service_ports(self):
        return self.all(Port).values()

    def amend(self, values):
        self._amended = defaultdict(dict, {kind: dict(own) for kind, own in self._told.items()})
        for value in values:
            self._amended[type(value)][value.id] = value


class Agent:
    """What one run of the agent remembers."""

    def __init__(self, name, new_nonce, taken=()):
        self.vigil, self.takeovers = vigil.Vigil(name, new_nonce), Takeovers(taken)
        self.wanted = self.version = None
        self.awaited, self.stood_by, self.ended_generations = set(), set(), ()


@dataclass
class Host:
    name: str
    zone: str
    memory: Agent
    is_old: bool = False  # Of the last release, so it has no grants and no word for other hosts.
    machine: int = 0
    is_on: bool = True
    agent: str = "running"  # Or "killed", "frozen", or "starved" of CPU.
    connection: int | None = None
    generation: int = 0  # From here on, its kernel's.
    tokens: dict = field(default_factory=dict)  # By port, as are the next three.
    serving: set = field(default_factory=set)
    closed: set = field(default_factory=set)
    points: dict = field(default_factory=dict)  # Where it sends a port's traffic.

    @property
    def is_working(self):
        return self.is_on and self.agent in ("running", "starved")

    @property
    def is_informed(self):
        return self.is_working and self.memory.wanted is not None

    def answers_for(self, port):
        return self.is_on and port in self.serving and port not in self.closed

    def apply(self, values, version, generation):
        memory = self.memory
        memory.wanted = Wanted(self.name, (it for it in values if not (self.is_old and type(it) in grants.TYPES)))
        memory.version, memory.ended_generations = version, range(generation)
        if generation != self.generation:
            self.generation, self.closed = generation, set()
        memory.takeovers.amend(memory.wanted)
        self._switch()

    def receive(self, message, now):
        memory = self.memory
        if self.is_old or not self.is_informed:
            return
        if not isinstance(message, Notice):
            if memory.vigil.matters(message):
                memory.vigil.take(message, now)
        elif memory.takeovers.hear(memory.awaited & {(message.sender, mark) for mark in message.marks}):
            memory.takeovers.amend(memory.wanted)
            self._switch()

    def take_over(self, now):
        """Returns each port that it took, with its last owner."""
        memory, earlier = self.memory, set(self.serving)
        lost = {id for id, since in memory.vigil.proofs().items() if vigil.is_fresh(since, now)}
        if not (lost and memory.takeovers.take(memory.wanted, lost, lambda port: True, now)):
            return []
        memory.takeovers.amend(memory.wanted)
        self._switch()
        return [(id, memory.wanted.told(Port)[id].standby_for) for id in sorted(self.serving - earlier)]

    def speaks_for(self):
        return [port for port in self.memory.wanted.service_ports() if self.answers_for(port.id)]

    def notice(self):
        promoted = (port for port in self.speaks_for() if port.claims and port.token in self.memory.stood_by)
        marks = () if self.is_old else tuple(grants.mark_of(port.token) for port in promoted)
        return Notice(self.name, marks) if marks else None

    def _switch(self):
        memory, ports = self.memory, self.memory.wanted.all(Port)
        self.closed = {id for id in self.closed if id in ports and ports[id].token == self.tokens[id]}
        self.tokens = {id: port.token for id, port in ports.items()}
        self.serving = {id for id, port in ports.items() if not port.standby_for}
        self.points = {id: it.host_id for id, it in memory.wanted.all(Endpoint).items() if it.mac}
        memory.stood_by.update(port.token for port in ports.values() if port.standby_for)
        memory.vigil.circle, memory.awaited = circle_of(memory.wanted), awaited_heirs(memory.wanted)
