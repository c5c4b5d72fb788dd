"""Holds what hosts do by themselves to the promises. It too goes only by what truly happened."""

from itertools import permutations

from tests.simulation.world import DOWN_SECONDS

_RECENT, _PROMPT, _SETTLED = 0.65, 0.45, 0.5


class Violation(AssertionError):
    pass


class TakeoverChecker:
    def __init__(self, world):
        self.world = world
        self._failed_at = {}  # By pair of hosts, when a ping last could not have passed.
        self._ever_fenced, self._blind_since = set(), {}
        self._unheard_for = dict.fromkeys(world.hosts, 0.0)  # While a server was running.
        self._given_up_at = {}  # By host, the version of the database by which the server must have lost it.
        self._versions = {}  # What each host had been told, by the last tick.
        self._served = set()  # Tokens.
        self._taken = {}  # By port, the host and the token of a takeover that nothing has disturbed.
        self._calm_for, self._due = 0.0, None

    def look(self):
        world = self.world
        self._failed_at.update((pair, world.now) for pair in permutations(world.hosts, 2) if not world.can_ping(*pair))
        self._ever_fenced.update(name for name, record in world.records.items() if record.fenced)
        self._blind_since = {name: self._blind_since.get(name, world.now) for name in world.blind}
        self._served.update(host.tokens[port] for host in world.hosts.values() for port in host.serving)
        for port, source, target in world.takeovers:
            self._check_takeover(port, source, target)
        self._versions = {name: it.memory.version for name, it in world.hosts.items() if it.memory.wanted}
        self._note_who_is_unheard()
        self._check_it_is_kept()
        self._check_forwarding()
        self._check_speed()

    def _note_who_is_unheard(self):
        world = self.world
        for name, host in world.hosts.items():
            if world.is_linked(host):
                self._unheard_for[name] = 0
                self._given_up_at.pop(name, None)
            elif world.server == "running":
                self._unheard_for[name] += 0.1
            if world.now - world.started_at < 0.15:
                self._given_up_at.pop(name, None)
            elif min(self._unheard_for[name], world.now - world.started_at) > 4 * DOWN_SECONDS:
                self._given_up_at.setdefault(name, world.version)

    def _check_takeover(self, port, source, target):
        world = self.world
        lost = {it for it in world.hosts if self._failed_at.get((it, source), -1) > world.now - _RECENT}
        if target not in lost or len(lost) < 2:
            raise Violation(f"taken needlessly: {target} took {port} from {source}, which only {lost} had lost")
        if all(world.now - self._blind_since.get(it, world.now) > _RECENT for it in lost - {target}):
            raise Violation(f"taken on a blind host's word: {target} took {port} from {source}")
        counted = [it for it in world.hosts if it not in self._ever_fenced]
        if 2 * (1 + sum(world.can_ping(target, it) for it in world.hosts if it != target)) < len(counted):
            raise Violation(f"taken by a minority: {target} took {port} from {source}")
        others = [version for name, version in self._versions.items() if name not in (source, target)]
        if target in self._given_up_at and min(others, default=0) >= self._given_up_at[target]:
            raise Violation(f"taken on an old grant: {target} took {port}, long after the server had lost it")
        standby = world.tenures[port].standby if port in world.tenures else None
        if standby and standby.token == world.hosts[target].tokens.get(port):
            self._taken[port] = world.hosts[target], standby.token, world.generation

    def _check_it_is_kept(self):
        """A takeover on a current grant stands, unless something befalls the host that made it."""
        world = self.world
        is_plain = not (world.cuts or world.deaf or world.blind or self._ever_fenced)
        is_plain = is_plain and not any(record.cordoned for record in world.records.values())
        for port, (host, token, generation) in list(self._taken.items()):
            is_sound = world.hosts[host.name] is host and self._unheard_for[host.name] < DOWN_SECONDS - 0.15
            is_sound = is_sound and not any(
                self._failed_at.get((it, host.name), -9) > world.now - 3 for it in world.hosts
            )
            if (
                not (is_plain and is_sound and generation == world.generation)
                or world.tenures[port].owner.host_id == host.name
            ):
                del self._taken[port]
            elif token in (claim.token for claim in world.tenures[port].claims):
                raise Violation(f"moved back: the server took {port} from {host.name}, which had taken it over")

    def _check_forwarding(self):
        """A host that has all the server's news sends to the owner, or to a standby that has truly taken over."""
        world = self.world
        for host in (it for it in world.hosts.values() if it.memory.version == world.version):
            for port, tenure in world.tenures.items():
                taker = tenure.standby.host_id if tenure.standby and tenure.standby.token in self._served else None
                if host.points[port] not in (tenure.owner.host_id, taker):
                    raise Violation(f"misled: {host.name} sends the traffic of {port} to {host.points[port]}")

    def _check_speed(self):
        """One power cut in a calm fleet of three or more is made good at once, whatever becomes of the server."""
        world, hosts = self.world, self.world.hosts.values()
        off = [it.name for it in hosts if not it.is_on]
        is_plain = len(hosts) > 2 and not (
            world.cuts or world.deaf or world.blind or world.handovers or self._ever_fenced
        )
        is_plain = is_plain and all(it.agent == "running" and not it.is_old for it in hosts)
        if is_plain and len(off) == 1 and self._calm_for > _SETTLED:
            backed = [port for port, it in world.tenures.items() if it.standby and it.owner.host_id in off]
            self._due = world.now + _PROMPT, off, backed, world.generation, world.started_at
        is_calm = is_plain and not off and all(it.memory.version == world.version for it in hosts)
        is_calm = is_calm and all(it.alive and not it.cordoned for it in world.records.values())
        is_calm = is_calm and not any(it.memory.takeovers.taken for it in hosts)
        self._calm_for = self._calm_for + 0.1 if is_calm else 0
        if self._due and (not is_plain or (off, world.generation, world.started_at) != (self._due[1], *self._due[3:])):
            self._due = None
        if self._due and world.now > self._due[0]:
            for port in self._due[2]:
                ends = {it.points[port] for it in hosts if it.is_on}
                if len(ends) > 1 or not world.hosts[min(ends)].answers_for(port):
                    raise Violation(f"slow by themselves: hosts send the traffic of {port} to {sorted(ends)}")
            self._due = None
