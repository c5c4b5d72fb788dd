"""One change costs a host only its own work, and leaves the same result as working everything out afresh."""

import cProfile
import pstats
import random
from unittest import mock

from netmuster.agent.linux import devices as devices_module
from netmuster.agent.linux.devices import Devices, read_devices
from netmuster.agent.linux.programs import batch
from netmuster.agent.overlay.forwarding import Entries, forwarding_commands, step_commands
from netmuster.agent.overlay.plan import Segment
from netmuster.extensions import Attachment, FixedIp, Network, Port, Subnet, WantedState
from netmuster.model.link import Delta, Entry, Revision, Snapshot, encode
from netmuster.model.state import Hold
from netmuster.services.dhcp.agent import dnsmasq
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.model import Lease
from tests.support.own_network import in_own_network

NETWORK = Network("net", "vxlan", None, 7, 1450, True)
REVISION = Revision("generation", 1)


def subnet(n):
    return Subnet(
        f"s{n}", "net", f"10.{n // 256}.{n % 256}.0/24", f"10.{n // 256}.{n % 256}.1", True, (), (), None, None
    )


def port(id, mac="fa:16:3e:00:00:01", work_id=None):
    return Port(id, "net", "project", mac, (), True, "", work_id, 1)


def state_with(*values):
    wanted = WantedState("host", [Network, Subnet, Port])
    wanted.apply(Snapshot(REVISION, entries(values)))
    return wanted


def change(wanted, *values, drop=()):
    wanted.apply(Delta(REVISION, REVISION, entries(values), tuple(drop)))


def entries(values):
    return tuple(Entry(each.kind, each.id, encode(each)) for each in values)


def calls(action):
    with cProfile.Profile() as profile:
        action()
    return pstats.Stats(profile).total_calls


def test_a_plan_is_made_again_only_when_what_it_read_has_changed():
    wanted = state_with(NETWORK, port("router's", work_id="router"))
    inner = mock.Mock(side_effect=lambda wanted: (wanted.service_ports(), wanted.holds))
    outer = mock.Mock(side_effect=lambda wanted: (wanted.all(Network), wanted.derived(inner)))

    def made():
        wanted.derived(outer)
        return outer.call_count, inner.call_count

    assert made() == (1, 1)
    change(wanted, subnet(0), port("guest's"))
    assert made() == (1, 1)
    change(wanted, NETWORK)
    assert made() == (2, 1)
    change(wanted, drop=[("port", "router's")])
    assert made() == (3, 2)
    wanted.holds = {"guest's": Hold("", False)}
    assert made() == (4, 3)


def test_one_more_port_is_planned_alone():
    wanted, plan = state_with(NETWORK, *map(port, "abc")), mock.Mock(side_effect=Attachment.of)
    wanted.each(Port, plan)

    change(wanted, port("d"))

    assert (list(wanted.each(Port, plan)), plan.call_count) == (list("abcd"), 4)


def test_what_is_kept_by_difference_is_what_a_fresh_start_gives():
    def by_mac(port):
        return [(port.mac, port.id, port)]

    def views(wanted):
        return wanted.each(Port, Attachment.of), wanted.grouped(Port, by_mac), list(wanted.service_ports())

    chance, wanted = random.Random(1), state_with(NETWORK)
    for _ in range(300):
        id, mtu = chance.choice("abcde"), chance.choice([1400, 1450])
        new = port(id, chance.choice("xyz"), chance.choice([None, "work"]))
        put, drop = chance.choice(
            [([new], []), ([], [("port", id)]), ([Network("net", "vxlan", None, 7, mtu, True)], [])]
        )
        change(wanted, *put, drop=drop)
        if chance.random() < 0.5:
            assert views(wanted) == views(state_with(*wanted.all(Network).values(), *wanted.all(Port).values()))


def test_a_network_s_dhcp_options_cost_in_proportion_to_its_subnets():
    def cost(count):
        replica = Lease("replica", "net", "", tuple(FixedIp(f"s{n}", "10.0.0.2") for n in range(count)), (), True)
        service = Service(None, [subnet(n) for n in range(count)], {replica.id: replica})
        return calls(lambda: dnsmasq.options(service))

    assert cost(200) < 5 * cost(50)


def test_a_roster_that_follows_its_leases_writes_what_a_new_one_would():
    chance, leases, roster = random.Random(2), {}, dnsmasq.Roster([subnet(0)], "domain")
    for _ in range(100):
        id, address = chance.choice("abcde"), FixedIp(chance.choice(["s0", "other"]), f"10.0.0.{chance.randrange(9)}")
        leases = leases | {id: Lease(id, "net", chance.choice("xyz"), (address,), (), chance.random() < 0.5)}
        leases.pop(chance.choice("abcdefgh"), None)
        fresh, service = dnsmasq.Roster([subnet(0)], "domain"), Service(None, [subnet(0)], leases)
        labels = {id: chance.choice(["web", "db"]) for id in chance.sample("abcde", 2)}
        roster.update(leases, labels)
        fresh.update(leases, labels)
        assert roster.files(service) == fresh.files(service)


@in_own_network
def test_only_the_devices_that_changed_are_read_again():
    batch("ip", [f"link add name v{n} type veth peer name w{n}" for n in range(3)] + ["link add name b type bridge"])
    devices = Devices()
    devices.refresh()
    steps = {
        "link add name tap01234567-89 type veth peer name inner": False,
        "link set dev tap01234567-89 master b mtu 1400": False,
        "address add 192.0.2.1/24 dev v1": False,
        "link set dev b name c": True,
        "link del dev c": False,
        "link del dev inner": False,
    }
    for command, reads_all in steps.items():
        batch("ip", [command])
        with mock.patch.object(devices_module, "read_devices", side_effect=read_devices) as reading:
            devices.refresh()
        assert (devices.all, reading.called) == (read_devices(), reads_all), command
        assert list(devices.by_port) == [name[3:] for name in devices.all if name.startswith("tap")]


@in_own_network
def test_steps_leave_the_forwarding_entries_that_a_whole_reading_asks_for():
    batch("ip", ["link add name b type bridge", "link add name vxlan-7 master b type vxlan id 7 dstport 4789"])
    batch("ip", ["link set dev b up", "link set dev vxlan-7 up"])
    chance, devices, sends = random.Random(3), read_devices(), dict.fromkeys(["192.0.2.1", "192.0.2.2"], "vxlan")

    def left_to_do(segment):
        return forwarding_commands(segment, ["vxlan-7"], Entries().of("b", ["vxlan-7"]), devices)

    before = Segment(NETWORK, "192.0.2.9", {}, sends, frozenset(["vxlan"]))
    batch("bridge", left_to_do(before))
    for _ in range(8):
        remote = {f"fa:16:3e:00:00:0{n}": chance.choice(list(sends)) for n in chance.sample(range(6), 3)}
        after = Segment(NETWORK, "192.0.2.9", remote, sends, before.receives)
        batch("bridge", list(step_commands(before, after, devices)))
        assert left_to_do(after) == []
        before = after
