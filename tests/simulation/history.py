"""Random faults, and their ends."""

from tests.simulation.checker import Checker
from tests.simulation.hosts import Host
from tests.simulation.world import SERVER, World

CALM_TICKS, STORMY_TICKS, SETTLING_TICKS = 15, 55, 55


def run_history(seed):
    """Raises a `Violation`, or returns how many moves the server made, and how many takeovers the hosts made."""
    world = World(seed)
    if world.random.random() < 0.1:
        world.deaf.add(world.random.choice(list(world.hosts)))
    checker, rate = Checker(world), world.random.choice((0.03, 0.1, 0.3))
    events = world.random.choice((EVENTS, EVENTS, OUTAGES, RIFTS, STALE_GRANTS))
    for tick in range(CALM_TICKS + STORMY_TICKS + SETTLING_TICKS):
        if tick == CALM_TICKS:
            world.back_up()
        if CALM_TICKS <= tick < CALM_TICKS + STORMY_TICKS and world.random.random() < rate:
            world.random.choice(events)(world, world.random.choice(list(world.hosts.values())))
        elif tick < CALM_TICKS + STORMY_TICKS and tick in world.due:
            world.due[tick](world, None)
        elif tick == CALM_TICKS + STORMY_TICKS:
            restore_server(world, None)
        world.tick()
        checker.look()
    checker.look_at_the_end()
    return checker.moves, checker.takeovers


def power_off(world, host):
    world.hosts[host.name] = Host(
        host.name, host.zone, world.new_agent(host.name), host.is_old, host.machine + 1, False
    )


def power_off_with_server(world, host):
    power_off(world, host)
    world.server = "down"


def power_on_with_server(world, host):
    heal_all(world, host)
    restore_server(world, host)


def kill(world, host):
    host.agent, host.connection, host.memory = "killed", None, world.new_agent(host.name, host.memory.takeovers.taken)


def freeze(world, host):
    host.agent = "frozen"


def starve(world, host):
    host.agent = "starved"


def heal(world, host):
    host.is_on, host.agent = True, "running"
    world.blind.discard(host.name)
    world.cuts = {pair for pair in world.cuts if host.name not in pair}


def heal_all(world, host):
    for each in world.hosts.values():
        heal(world, each)


def blind(world, host):
    world.blind.add(host.name)


def cut_one_way(world, host):
    pair = [host.name, world.random.choice([SERVER, *(name for name in world.hosts if name != host.name)])]
    world.random.shuffle(pair)
    world.cuts.add(tuple(pair))


def partition(world, host):
    side = {name for name in (SERVER, *world.hosts) if name == host.name or world.random.random() < 0.3}
    _part(world, side, {SERVER, *world.hosts} - side)


def cut_underlay(world, host):
    _part(world, {host.name}, set(world.hosts) - {host.name})


def cut_control(world, host):
    _part(world, {host.name}, {SERVER})


def cut_control_of_a_standby(world, host):
    """And often of a witness. The server has cause to replace it or pass it over, and then its owner is lost."""
    for assignment in (it for it in world.assignments["r0"][:1] if it.standby):
        witnesses = [id for id, it in world.watches.items() if assignment.owner in it and id != assignment.standby]
        stale = witnesses[:1] if world.random.random() < 0.7 else []
        _part(world, {assignment.standby, *stale}, {SERVER})
        if world.random.random() < 0.5:
            drain(world, world.hosts[assignment.standby])
        world.due[world.ticks + world.random.randint(1, 15) + (0 if stale else 30)] = lose_an_owner


def lose_an_owner(world, host):
    for assignment in world.assignments["r0"][:1]:
        world.random.choice((power_off, cut_underlay))(world, world.hosts[assignment.owner])


def mend_underlay(world, host):
    world.cuts = {pair for pair in world.cuts if SERVER in pair}


def cut_off_an_owner_with_no_server(world, host):
    """It comes back and is silenced. Then its successor may reboot or restart, with the server none the wiser."""
    assignment, mishap = next(iter(world.assignments["r0"]), None), world.random.choice((power_off, kill, heal))
    if assignment and assignment.standby:
        world.server = "down"
        cut_underlay(world, world.hosts[assignment.owner])
        world.due[world.ticks + 5] = mend_underlay
        world.due[world.ticks + 12] = lambda world, _: mishap(world, world.hosts[assignment.standby])
        world.due[world.ticks + 13] = heal_all


def isolate_server(world, host):
    _part(world, {SERVER}, world.hosts)


def stop_server(world, host):
    world.server = "down" if world.server == "down" else world.random.choice(("down", "frozen"))


def restore_server(world, host):
    if world.server == "down":
        world.start_server()
    world.server = "running"


def restart_server(world, host):
    world.start_server()


def back_up(world, host):
    world.back_up()


def restore_backup(world, host):
    world.restore()


def step_clock(world, host):
    world.clock_step += world.random.choice((-3600, 3600))


def drain(world, host):
    world.change(host.name, cordoned=True)


def fence(world, host):
    world.change(host.name, fenced=True)


def _part(world, one, other):
    world.cuts |= {pair for a in one for b in other for pair in ((a, b), (b, a))}


EVENTS = (
    *(power_off, kill, freeze, starve, heal, heal, heal_all),
    *(cut_one_way, partition, cut_underlay, cut_control, isolate_server),
    *(stop_server, restore_server, restart_server, step_clock, drain, drain, fence),
    *(power_off_with_server, blind, back_up, restore_backup),
)
OUTAGES = (power_off, power_off_with_server, power_on_with_server, heal, stop_server, restore_server, kill)
RIFTS = (cut_one_way, cut_one_way, partition, cut_underlay, cut_control, blind, heal, heal_all, heal_all, drain)
STALE_GRANTS = (cut_control_of_a_standby, cut_off_an_owner_with_no_server, mend_underlay, heal_all)
