"""A router knows its neighbours on the host that takes it over, on the real kernel."""

from types import SimpleNamespace

from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from netmuster.services.routers.agent import neighbours
from tests.support.own_network import in_own_network

KNOWN = ["10.0.0.5 dev qr-1 lladdr fa:16:3e:00:00:05", "fd00::5 dev qr-1 lladdr fa:16:3e:00:00:06"]


@in_own_network
def test_those_in_use_are_copied_to_a_standby_and_outlast_its_rise():
    router = SimpleNamespace(run=run)
    batch("ip", ["link add name qr-1 up type veth peer name outer", "link set outer up"])
    batch("ip", [f"neighbour add {it} nud reachable" for it in KNOWN])
    batch("ip", ["neighbour add 10.0.0.9 dev qr-1 lladdr fa:16:3e:00:00:09 nud stale"])
    lines = list(neighbours.dump(router).values())
    batch("ip", ["link del qr-1", "link add name qr-1 up type veth peer name outer"])
    # The kernel takes up to a second to note that a new device has no carrier, and then forgets its neighbours.
    wait_for(lambda: "LOWERLAYERDOWN" in run("ip", "link", "show", "qr-1"), "the standby's device to settle")

    gone, other = "10.0.1.5 dev qr-2 lladdr fa:16:3e:00:00:07", f"{KNOWN[0]}\nlink del qr-1"
    neighbours.load(router, [gone, other, "-A -t 100 -p udp", *lines])
    batch("ip", ["link set outer up"])

    assert sorted(map(str.strip, run("ip", "neighbour").splitlines())) == [f"{it} STALE" for it in KNOWN]
