"""What a host works out for its security groups, with no kernel."""

import random
from types import SimpleNamespace

from netmuster.extensions import Bridge, FixedIp, Network, Port, Subnet, TunnelSetup, WantedState
from netmuster.model.link import Delta, Entry, Snapshot
from netmuster.services.security_groups.agent import tracking, zones
from netmuster.services.security_groups.agent.judging import Judging
from netmuster.services.security_groups.agent.plan import LocalPort, Planner, unguarded, with_unknown_groups
from netmuster.services.security_groups.agent.roster import Roster
from netmuster.services.security_groups.agent.tracked import Tracked, TrackedElements
from netmuster.services.security_groups.model import REQUIREMENT, Addresses, Group, PortGroups, Rule
from tests.agent.test_growth import NETWORK, REVISION, change, entries

TYPES = Network, Subnet, Port, PortGroups, Group, Addresses, TunnelSetup
EVERYTHING = tuple(Rule(f"{way}{version}", way, version) for way in ("ingress", "egress") for version in (4, 6))
SSH, FRIENDS = Rule("ssh", "ingress", 4, 6, (22, 22)), Rule("friends", "ingress", 4, remote_id="friends")


def port(id, requires=(REQUIREMENT,)):
    return Port(
        id, NETWORK.id, "project", "fa:16:3e:00:00:01", (FixedIp("s", "10.0.0.2"),), True, "", None, 1, requires
    )


def state_with(*values):
    wanted = WantedState("host", TYPES)
    wanted.apply(Snapshot(REVISION, entries([NETWORK, *values])))
    return wanted


def planner():
    return Planner(lambda network: Bridge("brq", False))


def test_a_table_that_has_followed_changes_is_the_one_that_a_fresh_start_gives():
    def table(wanted, planner, roster, judging):
        roster.follow(plan := planner.plan(wanted), devices)
        return judging.table(plan, roster.ports, ())

    chance, wanted, kept, devices = random.Random(1), state_with(), (planner(), Roster(), Judging()), {}
    for _ in range(400):
        id, some = chance.choice("abc"), lambda items: tuple(it for it in items if chance.random() < 0.6)
        value = chance.choice(
            [
                port(id),
                PortGroups(id, some("xy")),
                Group(chance.choice("xy"), chance.random() < 0.5, some([*EVERYTHING, SSH, FRIENDS])),
                Addresses(id, "friends", some(["10.0.0.1", "10.1.0.0/24", "10.1.0.0/16", "fd00::1"])),
            ]
        )
        change(wanted, *[value] * (stays := chance.random() < 0.8), drop=[(value.kind, value.id)] * (not stays))
        devices = {each: SimpleNamespace(name=f"{chance.choice(['tap', 'vnet'])}{each}") for each in some("abc")}
        if chance.random() < 0.5:
            fresh = state_with(*(each for type in TYPES for each in wanted.all(type).values()))
            assert table(wanted, *kept) == table(fresh, planner(), Roster(), Judging())


def tracked(id, macs, is_open, bridge="brq", project="ab"):
    return Tracked(LocalPort(id, project, bridge, Bridge(bridge, bridge == "lan"), macs, (), True), 7, is_open)


def tracking_tables(elements, ports):
    return tracking.tables(
        tracking.IN_THE_BRIDGE, {id: it.port for id, it in ports.items()}, elements.of(ports), 640, 4789
    )


def test_tracking_that_has_followed_changes_is_what_a_fresh_start_gives():
    chance, kept, ports = random.Random(1), TrackedElements(), {}
    for _ in range(400):
        id, macs = chance.choice("abcd"), tuple(chance.sample(["m1", "m2", "m3", "m4"], chance.randint(1, 2)))
        ports = {other: it for other, it in ports.items() if other != id}
        if chance.random() < 0.7:
            ports[id] = tracked(id, macs, chance.random() < 0.5, chance.choice(["brq", "lan"]), chance.choice("ef"))
        assert tracking_tables(kept, ports) == tracking_tables(TrackedElements(), ports)


def test_a_shared_mac_is_tracked_for_good_while_any_of_its_ports_needs_that():
    ports = {id: tracked(id, ("shared",), is_open=id != "b") for id in "abc"}

    maps = tracking_tables(TrackedElements(), ports)[tracking.IN_THE_BRIDGE.table].maps

    assert (maps["zones"].elements, maps["open-zones"].elements) == ({'"brq" . shared': "7"}, {})


def test_a_port_is_barred_while_any_of_its_groups_is_unknown_or_not_understood():
    memberships = [PortGroups("a", ("known",)), PortGroups("b", ("known", "late")), PortGroups("open", ("late",))]
    wanted = state_with(*map(port, "abc"), port("open", ()), Group("known", True, ()), *memberships)
    assert sorted(with_unknown_groups(wanted)) == ["b", "c"]

    change(wanted, Group("late", True, ()), PortGroups("c", ()))
    assert with_unknown_groups(wanted) == []

    newer = b'{"id":"late","stateful":true,"rules":[{"id":"r","direction":"ingress","version":4,"except":"10.0.0.9"}]}'
    wanted.apply(Delta(REVISION, REVISION, (Entry(Group.kind, "late", newer),), ()))
    assert with_unknown_groups(wanted) == ["b"]


def test_only_a_change_that_takes_something_away_leaves_a_port_unguarded():
    def after(*values):
        change(wanted := state_with(*before), *values)
        return sorted(unguarded(planner().plan(state_with(*before)), planner().plan(wanted)))

    groups = Group("x", True, (SSH,)), Group("y", True, (FRIENDS,))
    before = *map(port, "ab"), *groups, PortGroups("a", ("x",)), PortGroups("b", ("y",))
    before += (Addresses("member", "friends", ("10.0.0.1",)),)

    assert after(Group("x", True, (SSH, FRIENDS)), PortGroups("a", ("x", "y"))) == []
    assert after(Addresses("another", "friends", ("10.0.0.2",))) == []
    assert after(Group("x", True, ())) == after(PortGroups("a", ("y",))) == ["a"]
    assert after(Addresses("member", "friends", ())) == ["b"]
    assert after(port("new"), PortGroups("new", ("x",))) == ["new"]


def test_networks_keep_their_zones_and_never_share_one(monkeypatch):
    def following(earlier, *networks):
        return earlier.following(LocalPort(it, "", it, Bridge(it, it == "lan"), (), (), True) for it in networks)

    monkeypatch.setattr(zones, "crc32", lambda id: 65533)
    first = following(zones.Zones({}, {}), "a", "b", "c", "lan")

    assert first.by_network == {"a": 65534, "b": 65535, "c": 1, "lan": 0}
    assert following(first, "d", "c").by_network == {"d": 2, "c": 1}
