"""Holds a history to the promises. It goes by what truly happened, and never by what the server believes."""

from itertools import permutations

from tests.simulation.takeover_checker import TakeoverChecker, Violation
from tests.simulation.world import DOWN_SECONDS, PATIENCE_SECONDS, SERVER

_SLACK = 0.25


class Checker:
    def __init__(self, world):
        self.world = world
        self.moves = self.takeovers = 0
        self._heard_at = dict.fromkeys(world.hosts, float("-inf"))
        self._left_out_since = {}  # Of a host that is unheard while the server is in touch with enough others.
        self._could_ping, self._stopped_answering = set(), set()
        self._hosts_alone = TakeoverChecker(world)
        self._shared_since = {}
        self._orphaned_since = {}

    def look(self):
        world = self.world
        self._note_who_is_heard()
        for pair in permutations(world.hosts, 2):
            if world.can_ping(*pair):
                self._could_ping.add(pair)
            elif any(target == pair[1] for _, target in self._could_ping):
                self._stopped_answering.add(pair)
        for port, source, target, is_planned in world.moves:
            self.moves += 1
            self._check_move(port, source, target, is_planned)
        self.takeovers += len(world.takeovers)
        self._hosts_alone.look()
        self._check_one_owner()
        self._check_speed()
        self._check_statuses()

    def look_at_the_end(self):
        """Where most hosts are untouched by any fault, all work must be served by a host that has power."""
        world, cut = self.world, {name for pair in self.world.cuts for name in pair} - {SERVER}
        sound = [
            name for name, host in world.hosts.items() if host.is_working and name not in cut | world.deaf | world.blind
        ]
        free = [name for name in sound if not world.records[name].cordoned and not world.records[name].fenced]
        if 2 * len([name for name in sound if not world.records[name].fenced]) < len(world.hosts):
            return
        for resource, replicas in world.replicas.items():
            served = [
                it for it in world.assignments[resource] if any(h.answers_for(it.id) for h in world.hosts.values())
            ]
            if len(served) < min(replicas, len(free)):
                raise Violation(f"unplaced: {resource} has {len(served)} of {replicas} replicas, with room on {free}")

    def _note_who_is_heard(self):
        world = self.world
        for name, host in world.hosts.items():
            is_excused = world.server == "frozen" and self._heard_at[name] > world.now - DOWN_SECONDS - 0.05
            if world.is_linked(host) or is_excused:
                self._heard_at[name] = world.now
        is_informed = world.server != "down" and self._is_in_touch_with_half()
        unheard = [name for name, at in self._heard_at.items() if at < world.now and is_informed]
        self._left_out_since = {name: self._left_out_since.get(name, world.now) for name in unheard}

    def _is_in_touch(self, name):
        return self._heard_at[name] > self.world.now - DOWN_SECONDS - _SLACK

    def _is_in_touch_with_half(self):
        counted = [name for name, record in self.world.records.items() if not record.fenced]
        return 2 * sum(map(self._is_in_touch, counted)) >= len(counted)

    def _check_move(self, port, source, target, is_planned):
        world = self.world
        if world.records[source].fenced:
            return
        if not self._is_in_touch_with_half():
            raise Violation(f"moved under the brake: {port} left {source}")
        if is_planned:
            if (
                world.hosts[target].is_on
                and self._heard_at[target] == world.now
                and port not in world.hosts[target].tokens
            ):
                self._excuse_reboot(port, target)
            return
        witnesses = sum((name, source) in self._stopped_answering for name in world.hosts)
        others = sum(world.is_linked(host) for name, host in world.hosts.items() if name != source)
        is_left_out = world.now - self._left_out_since.get(source, world.now) > PATIENCE_SECONDS - _SLACK
        if witnesses < max(1, min(2, others)) and not is_left_out:
            raise Violation(f"moved needlessly: {port} left {source}, which {witnesses} hosts had lost")

    def _excuse_reboot(self, port, target):
        if not any(pair[1] == target for pair in self._stopped_answering) and target not in self.world.deaf:
            raise Violation(f"moved to a host that was not prepared: {port} went to {target}")

    def _check_speed(self):
        """Power cuts alone, that leave most hosts and somewhere to go, must be made good in about a second."""
        world, orphans = self.world, {}
        sound = [name for name, host in world.hosts.items() if host.agent == "running" and world.is_linked(host)]
        is_plain = all(name in sound or not host.is_on for name, host in world.hosts.items()) and not (
            world.cuts or world.deaf or world.blind
        )
        is_plain = is_plain and not world.brake and not any(it.cordoned or it.fenced for it in world.records.values())
        for assignments in world.assignments.values() if is_plain and 2 * len(sound) > len(world.hosts) else ():
            for assignment in (
                it for it in assignments if not world.hosts[it.owner].is_on and len(sound) >= len(assignments)
            ):
                orphans[assignment.id, assignment.owner] = since = self._orphaned_since.get(
                    (assignment.id, assignment.owner), world.now
                )
                if world.now - since > 1.5 and world.started_at == 0:
                    raise Violation(f"slow: {assignment.id} is still on {assignment.owner}")
        self._orphaned_since = orphans

    def _check_statuses(self):
        """A host whose agent is merely down still forwards, so only one that has missed a ping counts as off."""
        for name, record in self.world.records.items():
            if record.verdict.is_unreachable and all(target != name for _, target in self._stopped_answering):
                raise Violation(f"taken for off: {name} has answered every ping")

    def _check_one_owner(self):
        world, shared = self.world, {}
        for port in world.tenures:
            owners = [host for host in world.hosts.values() if host.answers_for(port)]
            for old, new in permutations(owners, 2):
                is_later = int(new.tokens[port]) > int(old.tokens[port])
                if is_later and new.is_informed and world.passes(new.name, old.name):
                    shared[port, old.name] = since = self._shared_since.get((port, old.name), world.now)
                    if world.now - since > 1:
                        raise Violation(f"two owners: {old.name} and {new.name} both answer for {port}")
        self._shared_since = shared
